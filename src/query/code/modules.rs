//! `modules`: costs as a tree of PyTorch modules, in which numbered siblings are one row.

use super::cost::{Cost, Costs};
use crate::analysis::mask::Mask;
use crate::analysis::sampled::{self, Share};
use crate::error::problem;
use crate::model::*;
use crate::query::rates::{Achieved, Rates};
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub struct Modules {
    /// The share of the selected GPU time that is in a module.
    pub attributed_pct: f64,
    pub gpu_ns: Ns,
    /// Of lines that run in no module, such as an optimizer's step.
    pub outside_ns: Ns,
    /// The one of those with the most.
    pub outside_line: Option<String>,
    /// Of work without a stack.
    pub unplaced_ns: Ns,
    pub modules: Listing<ModuleRow>,
    /// The one that launches most itself, whether the limit keeps it or not.
    #[serde(skip)]
    pub busiest: Option<ModuleRow>,
    #[serde(skip)]
    pub unsteady_idle_ns: Ns,
}

/// All but `self_ns` include the modules beneath it.
#[derive(Serialize)]
pub struct ModuleRow {
    pub path: String,
    pub class: String,
    /// 0 for an outermost module.
    pub depth: usize,
    /// How many modules the row stands for.
    pub instances: usize,
    pub forward_ns: Ns,
    pub backward_ns: Ns,
    pub total_ns: Ns,
    pub self_ns: Ns,
    pub share_pct: f64,
    pub idle_ns: Ns,
    pub launches: u64,
    pub syncs: u64,
    #[serde(flatten)]
    pub rates: Rates,
    /// Sampled while its work ran. Only in a session with samples.
    #[serde(flatten)]
    pub loads: Option<Loads>,
}

#[derive(Default)]
struct Node<'a> {
    parent: usize,
    /// 0 for the root, which is no module.
    depth: usize,
    name: String,
    /// Stands for the members. `None` at the root.
    first: Option<&'a Label>,
    members: BTreeSet<LabelId>,
    self_ns: Ns,
    cost: Cost,
    achieved: Achieved,
    sampled: Share,
}

/// Parents come before their children.
struct Tree<'a> {
    nodes: Vec<Node<'a>>,
    node_of: Table<ContextId, usize>,
    has_samples: bool,
}

impl<'a> Tree<'a> {
    /// Modules that `is_apart` accepts keep their number.
    fn of(
        layer: &'a Layer,
        costs: &Costs,
        achieved: &Table<ContextId, Achieved>,
        is_apart: impl Fn(&Label) -> bool,
    ) -> Self {
        let mut nodes = vec![Node::default()];
        let mut known = FxHashMap::default();
        let node_of = layer.derived.contexts.inherit(0, |&parent: &usize, id| {
            let label = &layer.labels[id];
            if label.kind != RangeKind::Module || nodes[parent].members.contains(&id) {
                return parent;
            }
            let name = if is_apart(label) { label.name.clone() } else { label.pattern() };
            let at = *known.entry((parent, name.clone(), label.class())).or_insert_with(|| {
                nodes.push(Node {
                    parent,
                    depth: nodes[parent].depth + 1,
                    name,
                    first: Some(label),
                    ..Node::default()
                });
                nodes.len() - 1
            });
            nodes[at].members.insert(id);
            at
        });
        for (context, cost) in costs.by_context.iter() {
            let node = &mut nodes[node_of[context]];
            node.self_ns += cost.gpu_ns;
            node.cost.add(cost);
            node.achieved.add(&achieved[context]);
        }
        for at in (1..nodes.len()).rev() {
            let Node { parent, cost, achieved, .. } = nodes[at];
            nodes[parent].cost.add(&cost);
            nodes[parent].achieved.add(&achieved);
        }
        Self { nodes, node_of, has_samples: !layer.events.counter_samples.is_empty() }
    }

    /// The innermost module that holds both.
    fn common(&self, mut one: usize, mut other: usize) -> usize {
        while one != other {
            let later = if one > other { &mut one } else { &mut other };
            *later = self.nodes[*later].parent;
        }
        one
    }

    /// A sample goes to the module that holds all the work in it, so kernels too short for one of their own count there.
    fn add_samples(&mut self, layer: &Layer, mask: &Mask) {
        sampled::for_each(layer, |slice| {
            let mut holder = None;
            for work in slice.work() {
                let at = if mask.holds(layer, work) { self.node_of[work.context] } else { 0 };
                self.nodes[at].sampled.note(slice, work);
                holder = Some(holder.map_or(at, |known| self.common(known, at)));
            }
            self.nodes[holder.unwrap_or(0)].sampled.own.add(slice);
        });
        for at in (1..self.nodes.len()).rev() {
            let Node { parent, sampled, .. } = self.nodes[at];
            self.nodes[parent].sampled.absorb(&sampled);
        }
    }

    /// Each module before those beneath it, and siblings by their GPU time.
    fn in_order(&self) -> Vec<usize> {
        let mut children = vec![Vec::new(); self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().skip(1) {
            children[node.parent].push(at);
        }
        let mut order = Vec::new();
        let mut pending = vec![0];
        while let Some(at) = pending.pop() {
            order.push(at);
            children[at].sort_by_key(|child| Reverse(self.nodes[*child].cost.gpu_ns));
            pending.extend(children[at].iter().rev());
        }
        order.split_off(1)
    }

    /// Without paths, the classes from the outermost module down stand in for one.
    fn path(&self, at: usize) -> String {
        let node = &self.nodes[at];
        if let Some(first) = node.first.filter(|first| first.has_path()) {
            return if node.members.len() == 1 { first.name.clone() } else { node.name.clone() };
        }
        let outward = std::iter::successors(Some(node), |node| Some(&self.nodes[node.parent]));
        let mut names: Vec<&str> = outward.take(node.depth).map(|node| node.name.as_str()).collect();
        names.reverse();
        names.join(".")
    }

    fn row(&self, at: usize) -> ModuleRow {
        let node = &self.nodes[at];
        let cost = node.cost;
        ModuleRow {
            path: self.path(at),
            class: node.first.map(Label::class).unwrap_or_default().to_owned(),
            depth: node.depth - 1,
            instances: node.members.len(),
            forward_ns: cost.gpu_ns - cost.backward_ns,
            backward_ns: cost.backward_ns,
            total_ns: cost.gpu_ns,
            self_ns: node.self_ns,
            share_pct: share(cost.gpu_ns, self.nodes[0].cost.gpu_ns),
            idle_ns: cost.idle_ns,
            launches: cost.launches,
            syncs: cost.syncs,
            rates: node.achieved.rates(cost.gpu_ns),
            loads: self.has_samples.then(|| node.sampled.loads().unwrap_or_default()),
        }
    }
}

/// The GPU time of each line that runs in no module.
fn outside(layer: &Layer, costs: &Costs) -> BTreeMap<LabelId, Ns> {
    let mut by_line = BTreeMap::new();
    for (context, node) in layer.derived.contexts.table.iter() {
        if let (None, Some(line)) = (node.module, node.source()) {
            *by_line.entry(line).or_default() += costs.by_context[context].gpu_ns;
        }
    }
    by_line.retain(|_, ns| *ns > 0);
    by_line
}

pub fn has_modules(layer: &Layer) -> bool {
    layer.labels.rows().iter().any(|label| label.kind == RangeKind::Module)
}

pub fn modules(inquiry: &Inquiry, text: Option<&str>) -> Result<Modules> {
    let Data { layer, mask } = &inquiry.data(Need::Stacks, Depth::Events)?;
    if !has_modules(layer) {
        let message = "nothing was launched from a PyTorch module";
        return Err(problem(Diagnostic::NoData, message, "`dbg gpu lines` has the lines of code."));
    }
    by_module(inquiry, layer, mask, &Costs::of(layer, mask), text)
}

/// `costs` are those of `mask`.
pub fn by_module(
    inquiry: &Inquiry,
    layer: &Layer,
    mask: &Mask,
    costs: &Costs,
    text: Option<&str>,
) -> Result<Modules> {
    let is_named = |label: &Label| text.is_none_or(|text| label.is_place(text));
    let names_a_number =
        text.is_some_and(|text| text.split(['.', '_']).any(|part| part.parse::<u32>().is_ok()));
    let achieved = Achieved::by_context(layer, &inquiry.rated_operators(layer, mask)?);
    let mut tree = Tree::of(layer, costs, &achieved, |label| names_a_number && is_named(label));
    tree.add_samples(layer, mask);

    let mut shown = tree.in_order();
    shown.retain(|at| {
        let node = &tree.nodes[*at];
        node.cost != Cost::default() && node.members.iter().all(|member| is_named(&layer.labels[*member]))
    });
    let busiest = shown.iter().max_by_key(|at| tree.nodes[**at].self_ns).map(|at| tree.row(*at));
    // The limit keeps the heaviest, and so each one's parent too.
    let mut heaviest = shown.clone();
    heaviest.sort_by_key(|at| Reverse(tree.nodes[*at].cost.gpu_ns));
    let kept = inquiry.list(heaviest);
    let is_kept: BTreeSet<usize> = kept.iter().copied().collect();
    let rows = shown.into_iter().filter(|at| is_kept.contains(at)).map(|at| tree.row(at));

    let outside = outside(layer, costs);
    let outside_ns = outside.values().sum();
    let largest = outside.iter().max_by_key(|(_, ns)| **ns);
    let in_none_ns = tree.nodes[0].self_ns;
    Ok(Modules {
        attributed_pct: share(costs.all.gpu_ns - in_none_ns, costs.all.gpu_ns),
        gpu_ns: costs.all.gpu_ns,
        outside_ns,
        outside_line: largest.map(|(line, _)| layer.labels[*line].name.clone()),
        unplaced_ns: in_none_ns - outside_ns,
        modules: Listing { rows: rows.collect(), more: kept.more },
        busiest,
        unsteady_idle_ns: costs.unsteady_idle_ns,
    })
}
