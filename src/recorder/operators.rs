//! The PyTorch operators that a thread has open, and their place in the site of a call.

use crate::api::Fingerprint;
use crate::hash::{mix, mix_bytes};
use crate::locked;
use crate::os::c_text;
use crate::recall::Seen;
use crate::sites::Site;
use crate::thread::Thread;
use crate::torch::{self, Functions, Record, Started};
use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

/// The engine opens this around a node, and also around the sums and hooks that follow it.
const ENGINE: &[u8] = b"autograd::engine::evaluate_function";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// One of PyTorch's own. Its name is never freed, and it runs no Python.
    Builtin,
    Engine,
    Node,
    Other,
}

struct Open {
    record: Record,
    kind: Kind,
    name: *const c_char,
    /// Where its inputs begin in `Operators::inputs`.
    inputs: usize,
    lacks_inputs: bool,
    /// The Python frame that called it, unless it is built in.
    frame: Option<usize>,
    /// The outermost operator that belongs to its site. Those around a backward pass do not.
    first_shown: usize,
}

#[derive(Default)]
pub struct Operators {
    open: Vec<Open>,
    inputs: Vec<u64>,
}

impl Open {
    fn name(&self) -> &[u8] {
        // SAFETY: the operator is open, so its name is alive.
        unsafe { c_text(self.name) }
    }

    fn mix_into(&self, key: u64) -> u64 {
        if self.kind == Kind::Builtin { mix(key, self.name as u64) } else { mix_bytes(key, self.name()) }
    }
}

impl Operators {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    fn first_shown(&self) -> usize {
        self.open.last().map_or(0, |open| open.first_shown)
    }

    fn shown(&self) -> &[Open] {
        self.open.get(self.first_shown()..).unwrap_or_default()
    }

    fn inputs_of(&self, depth: usize) -> &[u64] {
        let start = |depth| self.open.get(depth).map_or(self.inputs.len(), |open: &Open| open.inputs);
        self.inputs.get(start(depth)..start(depth + 1)).unwrap_or_default()
    }
}

impl Thread {
    pub fn with_operators(&mut self, stack: Site, with_inputs: bool) -> Site {
        let operators = &self.operators;
        let Some(first) = operators.shown().first() else { return stack };
        let mut key = operators.shown().iter().fold(stack, |key, open| open.mix_into(key));
        if with_inputs {
            let inputs = operators.inputs.get(first.inputs..).unwrap_or_default();
            key = inputs.iter().fold(key, |key, word| mix(key, *word));
        }
        if let Some(site) = self.known.get(key) {
            return site;
        }
        let mut sites = locked(&self.recorder.sites);
        let mut site = stack;
        for (open, depth) in operators.shown().iter().zip(operators.first_shown()..) {
            site =
                sites.operator(site, open.name(), if with_inputs { operators.inputs_of(depth) } else { &[] });
        }
        if operators.open.iter().all(|open| open.kind == Kind::Builtin) {
            sites.note_callee(stack, first.name());
        }
        self.known.insert(key, site);
        site
    }

    /// The site of the innermost operator that is open, or 0 if none is.
    pub fn site_of_innermost(&mut self) -> Site {
        let Some(open) = self.operators.open.last() else { return 0 };
        if open.kind == Kind::Node && !self.recorder.pace.is_learning() {
            return 0;
        }
        let stack = self.stack_from(open.frame.unwrap_or_else(|| self.frame()));
        self.with_operators(stack, false)
    }

    /// What is open now, if all of it was reported.
    fn seen(&mut self, stack: Site) -> Option<Seen> {
        let shown = self.operators.shown();
        let depth = shown.len() as u32;
        let lacks_inputs = self.recorder.settings.wants_shapes && shown.iter().any(|open| open.lacks_inputs);
        if lacks_inputs || !self.recorder.pace.is_learning() {
            return None;
        }
        Some(Seen { site: self.with_operators(stack, true), plain: self.with_operators(stack, false), depth })
    }

    fn functions(&self) -> Option<&'static Functions> {
        let functions = torch::functions()?;
        if self.shared.torch_number.load(Relaxed) == 0 {
            self.shared.torch_number.store((functions.thread_number)(), Relaxed);
        }
        Some(functions)
    }

    /// The site of a call that gives the GPU work.
    pub fn launch_site(&mut self, launch: Fingerprint) -> Site {
        let stack = self.stack();
        let Some(functions) = self.functions() else { return stack };
        self.recall.advance(stack, launch);
        let seen = self.seen(stack);
        let plain = |thread: &Self| thread.recall.plain(stack, launch.kernel);
        let fallback = |thread: &Self| seen.map(|seen| seen.plain).or(plain(thread)).unwrap_or(stack);
        self.settle_nodes((functions.next_node)(), seen.is_some(), fallback);
        let (site, was_known) = match (seen, self.recall.launch()) {
            (Some(seen), _) => {
                let answer = self.recall.learn(stack, launch, seen);
                (answer.site, answer.was_known)
            }
            (None, Some(site)) => (site, true),
            (None, None) => (plain(self).unwrap_or_else(|| self.with_operators(stack, false)), false),
        };
        if self.recorder.pace.count_launch(was_known) {
            self.recorder.watch_operators();
        }
        site
    }

    /// The site of a sync or an allocation. These do not come in every step, so they are kept out of the launches'
    /// history, and their operators go without inputs.
    pub fn call_site(&mut self, call: u64) -> Site {
        let stack = self.stack();
        let plain = self.with_operators(stack, false);
        if self.operators.open.last().is_some_and(|open| open.kind != Kind::Node) {
            self.recall.learn_plain(stack, call, plain);
            return plain;
        }
        self.recall.plain(stack, call).unwrap_or(plain)
    }

    fn show_operators(&self) {
        self.shared.first_shown.store(self.operators.first_shown(), Relaxed);
        self.shared.depth.store(self.operators.open.len(), Relaxed);
    }

    #[inline]
    pub fn start_operator(&mut self, functions: &Functions, started: Started) {
        if self.operators.open.last().is_some_and(|open| open.record == started.record) {
            return;
        }
        self.shared.operators_started.store(self.shared.operators_started.load(Relaxed) + 1, Relaxed);
        self.file_nodes((functions.next_node)());
        // SAFETY: the operator is open, so its name is alive.
        let name = unsafe { c_text(started.name) };
        let kind = match started.node {
            Some(_) => Kind::Node,
            None if name.starts_with(b"aten::") => Kind::Builtin,
            None if name.starts_with(ENGINE) => Kind::Engine,
            None => Kind::Other,
        };
        let frame = (kind != Kind::Builtin).then(|| self.frame());
        if let Some(node) = started.node
            && let Some(frame) = frame
        {
            self.start_node(node, frame);
        }
        let operators = &mut self.operators;
        let depth = operators.open.len();
        let is_in_engine = operators.open.last().is_some_and(|outer| outer.kind == Kind::Engine);
        let begins_site = kind == Kind::Engine || kind == Kind::Node && !is_in_engine;
        let open = Open {
            record: started.record,
            kind,
            name: started.name,
            inputs: operators.inputs.len(),
            lacks_inputs: started.inputs.is_none() && kind != Kind::Node,
            frame,
            first_shown: if begins_site { depth } else { operators.first_shown() },
        };
        if started.inputs.is_some_and(|own| own.append_to(name, &mut operators.inputs).is_none()) {
            operators.inputs.truncate(open.inputs);
        }
        if let Some(shown) = self.shared.names.get(depth) {
            shown.store(started.name as usize, Relaxed);
        }
        operators.open.push(open);
        self.show_operators();
    }

    /// Returns whether this is a good moment to name modules: some need it, and the thread is back in Python's hands.
    #[inline]
    pub fn end_operator(&mut self, functions: &Functions, record: Record) -> bool {
        let Some(depth) = self.operators.open.iter().rposition(|open| open.record == record) else {
            return false;
        };
        self.file_nodes((functions.next_node)());
        while self.operators.open.len() > depth
            && let Some(open) = self.operators.open.pop()
        {
            self.operators.inputs.truncate(open.inputs);
            if open.kind == Kind::Node {
                self.end_node();
            }
        }
        self.show_operators();
        let is_outermost = self.operators.open.last().is_none_or(|outer| outer.kind != Kind::Builtin);
        is_outermost && std::mem::take(&mut self.has_unnamed_modules)
    }
}
