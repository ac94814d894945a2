//! The call tree of regions and operators, with GPU work as its leaves. `trace` shows it beneath one
//! range, and `hotpath` follows the most GPU time down from the top.

use crate::model::*;
use crate::query::lookup::labels_named;
use crate::query::piece::{Name, Names};
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Beside the hot path, `hotpath` shows the branches with this share of all GPU work.
const BRANCH_PCT: f64 = 5.0;

#[derive(Serialize)]
pub struct Trace {
    pub name: String,
    pub total_ns: Ns,
    pub launches: u64,
    pub tree: Listing<Node>,
}

#[derive(Serialize)]
pub struct HotPath {
    /// From the outermost range to a kernel.
    pub path: Vec<Name>,
    /// The GPU time at its end.
    pub path_ns: Ns,
    pub path_pct: f64,
    pub tree: Listing<Node>,
}

/// Rows are in depth-first order, the larger branch first.
#[derive(Clone, Serialize)]
pub struct Node {
    pub depth: usize,
    /// `region` or `operator`, or the kind of work.
    pub kind: &'static str,
    pub total_ns: Ns,
    /// Of the whole tree.
    pub share_pct: f64,
    pub host_ns: Option<Ns>,
    pub calls: Option<u64>,
    pub launches: u64,
    /// Whether it is on the path of the most GPU time.
    pub hot: bool,
    pub name: Name,
}

/// Parents come before their children, and node 0 is the root.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    parents: Vec<usize>,
    known: FxHashMap<(usize, &'static str, Name), usize>,
}

impl Tree {
    fn child(&mut self, parent: usize, kind: &'static str, name: &Name) -> usize {
        *self.known.entry((parent, kind, name.clone())).or_insert_with(|| {
            let depth = if parent == 0 { 0 } else { self.nodes[parent].depth + 1 };
            let name = name.clone();
            let node = Node {
                depth,
                kind,
                total_ns: 0,
                share_pct: 0.0,
                host_ns: None,
                calls: None,
                launches: 0,
                hot: false,
                name,
            };
            self.nodes.push(node);
            self.parents.push(parent);
            self.nodes.len() - 1
        })
    }

    /// With `top`, the tree holds only those ranges and what is inside them.
    fn of(data: &Data, top: Option<&Table<LabelId, bool>>) -> Self {
        let layer = &data.layer;
        let names = Names::grouped(&data.layer);
        let contexts = &data.layer.derived.contexts;
        let mut tree = Self::default();
        let root = tree.child(0, "root", &"".into());
        let node_of = contexts.inherit(top.is_none().then_some(root), |outer, label| {
            let parent = outer.or(top.is_some_and(|top| top[label]).then_some(root))?;
            Some(match layer.labels[label].kind {
                kind @ (RangeKind::Region | RangeKind::Operator) => {
                    tree.child(parent, kind.word(), &names.labels[label])
                }
                _ => parent,
            })
        });
        for visit in data.mask.visits(layer) {
            let Some(at) = node_of[visit.context] else { continue };
            if node_of[contexts[visit.context].parent] != Some(at) {
                let node = &mut tree.nodes[at];
                node.host_ns = Some(node.host_ns.unwrap_or(0).saturating_add(visit.host_ns));
                *node.calls.get_or_insert(0) += visit.calls;
            }
        }
        for tally in data.mask.tallies(layer) {
            let Some(parent) = node_of[tally.context] else { continue };
            let leaf = tree.child(parent, layer.activity(tally.variant).kind(), &names.work[tally.variant]);
            let node = &mut tree.nodes[leaf];
            node.total_ns += tally.total_ns;
            *node.calls.get_or_insert(0) += tally.count;
            if layer.kernel_of(tally.variant).is_some() {
                node.launches += tally.count;
            }
        }
        for at in (1..tree.nodes.len()).rev() {
            let Node { total_ns, launches, .. } = tree.nodes[at];
            let parent = &mut tree.nodes[tree.parents[at]];
            parent.total_ns += total_ns;
            parent.launches += launches;
        }
        tree
    }

    /// The nodes with GPU work that are hot or have `least_pct` of it.
    fn rows(&self, least_pct: f64) -> Vec<Node> {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for at in (1..self.nodes.len()).filter(|at| self.nodes[*at].total_ns > 0) {
            children[self.parents[at]].push(at);
        }
        let mut rows = Vec::new();
        let mut pending = vec![(0, true)];
        while let Some((at, hot)) = pending.pop() {
            let share_pct = share(self.nodes[at].total_ns, self.nodes[0].total_ns);
            if !hot && share_pct < least_pct {
                continue;
            }
            if at > 0 {
                rows.push(Node { share_pct, hot, ..self.nodes[at].clone() });
            }
            children[at].sort_by_key(|child| std::cmp::Reverse(self.nodes[*child].total_ns));
            for (place, child) in children[at].iter().enumerate().rev() {
                pending.push((*child, hot && place == 0));
            }
        }
        rows
    }
}

pub fn trace(inquiry: &Inquiry, text: &str) -> Result<Trace> {
    let (data, name) = inquiry.find_range(text, Need::Totals, Depth::Sums)?;
    let tree = Tree::of(&data, Some(&labels_named(&data.layer, &name)));
    let Node { total_ns, launches, .. } = tree.nodes[0];
    Ok(Trace { name, total_ns, launches, tree: inquiry.list(tree.rows(0.0)) })
}

pub fn hotpath(inquiry: &Inquiry) -> Result<HotPath> {
    let has_operators = inquiry.sources(Need::Operators).is_ok() || !inquiry.has(Need::Regions);
    let data = inquiry.data(if has_operators { Need::Operators } else { Need::Regions }, Depth::Sums)?;
    let rows = Tree::of(&data, None).rows(BRANCH_PCT);
    let hot = || rows.iter().filter(|node| node.hot);
    let end = hot().next_back();
    Ok(HotPath {
        path: hot().map(|node| node.name.clone()).collect(),
        path_ns: end.map_or(0, |node| node.total_ns),
        path_pct: end.map_or(0.0, |node| node.share_pct),
        tree: inquiry.list(rows),
    })
}
