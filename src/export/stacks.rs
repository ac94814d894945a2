//! GPU time as a tree of regions, the user's lines, modules, operators and the work beneath them.
//! Numbered calls of one region (`ProfilerStep#3`, `ProfilerStep#4`) are one node, and so are numbered modules.

use crate::analysis::phases::group_names;
use crate::model::*;
use crate::query::{Data, Inquiry, Need};
use crate::store::Depth;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::borrow::Cow;

/// Ranges nested deeper than this count as their ancestor. Real programs stay under 30.
const MOST_DEPTH: usize = 128;

pub struct Node<'a> {
    /// Parents come before their children. The first node is the root, and its own parent.
    pub parent: usize,
    pub depth: usize,
    pub name: Cow<'a, str>,
    /// A kind of range, a kernel's class, or the kind of other work.
    pub kind: &'static str,
    /// Whether it is GPU work, and so a leaf.
    pub is_work: bool,
    /// Executions, and their time, in and beneath it.
    pub count: u64,
    pub total_ns: Ns,
}

/// The source that knows most about where work came from.
pub fn richest(inquiry: &Inquiry) -> Result<Data> {
    let need = [Need::Stacks, Need::Operators, Need::Regions]
        .into_iter()
        .find(|need| inquiry.sources(*need).is_ok());
    inquiry.data(need.unwrap_or(Need::Totals), Depth::Sums)
}

/// A kernel's class, or else the kind of work.
pub fn work_kind(layer: &Layer, variant: VariantId) -> &'static str {
    layer.class_of(variant).map_or(layer.activity(variant).kind(), Class::word)
}

/// A node, as a parent.
#[derive(Clone, Copy)]
struct Place {
    at: usize,
    depth: usize,
}

pub fn tree(Data { layer, mask }: &Data) -> Vec<Node<'_>> {
    let root =
        Node { parent: 0, depth: 0, name: "all".into(), kind: "all", is_work: false, count: 0, total_ns: 0 };
    let mut nodes = vec![root];
    let mut known = FxHashMap::default();
    let mut child = |parent: Place, name, kind, is_work| {
        let depth = parent.depth + 1;
        let at = *known.entry((parent.at, kind, name)).or_insert_with_key(|(_, _, name)| {
            let name = Cow::clone(name);
            nodes.push(Node { parent: parent.at, depth, name, kind, is_work, count: 0, total_ns: 0 });
            nodes.len() - 1
        });
        Place { at, depth }
    };
    let names = group_names(layer);
    let places = layer.derived.contexts.inherit(Place { at: 0, depth: 0 }, |outer, id| {
        let label = &layer.labels[id];
        let name = match label.kind {
            _ if outer.depth >= MOST_DEPTH => return *outer,
            RangeKind::Frame if owner(&label.name) != Owner::User => return *outer,
            RangeKind::Frame => Line::link(&label.name).into(),
            RangeKind::Module => label.pattern().into(),
            RangeKind::Backward => return *outer,
            RangeKind::Region | RangeKind::Operator => names[id].into(),
        };
        child(*outer, name, label.kind.word(), false)
    });
    let leaf = |tally: &Tally| {
        child(places[tally.context], layer.short_name(tally.variant), work_kind(layer, tally.variant), true)
            .at
    };
    let leaves: Vec<usize> = mask.tallies(layer).map(leaf).collect();
    for (at, tally) in leaves.into_iter().zip(mask.tallies(layer)) {
        nodes[at].count += tally.count;
        nodes[at].total_ns += tally.total_ns;
    }
    for at in (1..nodes.len()).rev() {
        let Node { parent, count, total_ns, .. } = nodes[at];
        nodes[parent].count += count;
        nodes[parent].total_ns += total_ns;
    }
    nodes
}
