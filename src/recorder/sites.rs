//! The tree of this process's call stacks. Each node is written to the spool once, and named by an id from then on.

use crate::format::{entry, put_record, tag};
use crate::hash::Map;

/// A node's id. 0 is the empty stack.
pub type Site = u64;

/// Past these the tables start anew. What is seen again then gets a second id, which `collect` merges with the first.
const MOST_NODES: usize = 200_000;
const MOST_TEXT_BYTES: usize = 8 << 20;

/// One level of a stack. `format::entry` says what the numbers mean for each kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Entry {
    pub kind: u64,
    pub what: u64,
    pub at: u64,
}

impl Entry {
    pub const BACKWARD: Self = Self::of(entry::BACKWARD, 0);

    pub const fn of(kind: u64, what: u64) -> Self {
        Self { kind, what, at: 0 }
    }
}

/// A live `torch.nn.Module`.
pub struct Module {
    pub id: u64,
    pub class: usize,
    /// Empty for a root, and `None` until it is looked up.
    pub path: Option<String>,
    pub is_watched: bool,
}

#[derive(Default)]
pub struct Sites {
    /// Records that are not written yet.
    pub out: Vec<u8>,
    /// The ids of live Python code objects, by address.
    pub codes: Map<usize, u64>,
    pub modules: Map<usize, Module>,
    /// For a stack that was seen to call an operator, the site of that operator.
    pub callees: Map<Site, Site>,
    nodes: Map<(Site, Entry), Site>,
    texts: Map<Vec<u8>, u64>,
    text_bytes: usize,
    last_id: u64,
}

impl Sites {
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn child(&mut self, parent: Site, entry: Entry) -> Site {
        if let Some(site) = self.nodes.get(&(parent, entry)) {
            return *site;
        }
        if self.nodes.len() >= MOST_NODES {
            self.nodes.clear();
            self.callees.clear();
        }
        let site = self.new_id();
        self.nodes.insert((parent, entry), site);
        put_record(&mut self.out, tag::SITE, &[site, parent, entry.kind, entry.what, entry.at], b"");
        site
    }

    /// The id of a `TEXT`. Equal ones share it.
    pub fn text(&mut self, text: &[u8]) -> u64 {
        if let Some(id) = self.texts.get(text) {
            return *id;
        }
        if self.text_bytes > MOST_TEXT_BYTES {
            self.texts.clear();
            self.text_bytes = 0;
        }
        let id = self.new_id();
        self.text_bytes += text.len() + 64;
        self.texts.insert(text.to_owned(), id);
        put_record(&mut self.out, tag::TEXT, &[id], text);
        id
    }

    /// `inputs` is empty where they were not read.
    pub fn operator(&mut self, parent: Site, name: &[u8], inputs: &[u64]) -> Site {
        let mut packed = Vec::new();
        inputs.iter().for_each(|word| crate::format::put_number(&mut packed, *word));
        let what = self.text(name);
        let at = if inputs.is_empty() { 0 } else { self.text(&packed) };
        self.child(parent, Entry { kind: entry::OPERATOR, what, at })
    }

    pub fn note_callee(&mut self, stack: Site, name: &[u8]) {
        let callee = self.operator(stack, name, &[]);
        self.callees.insert(stack, callee);
    }

    /// The module at this address. One of another class has taken the place of one that died.
    pub fn module(
        &mut self,
        address: usize,
        class: usize,
        class_name: impl FnOnce() -> Vec<u8>,
    ) -> &mut Module {
        if self.modules.get(&address).is_some_and(|known| known.class != class) {
            self.modules.remove(&address);
        }
        self.modules.entry(address).or_insert_with(|| {
            self.last_id += 1;
            put_record(&mut self.out, tag::MODULE, &[self.last_id], &class_name());
            Module { id: self.last_id, class, path: None, is_watched: false }
        })
    }
}
