//! Some work is done on behalf of code that ran earlier: a backward node's for its forward operator, and a
//! graph's kernel for the launch that was captured. In a trace of ranges, such work gets the ranges that were
//! open then as its site.

use crate::model::*;
use rustc_hash::FxHashMap;

/// A time on a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Moment {
    pub time: Ns,
    pub thread: ThreadId,
}

/// A number that is distinct within a process: an autograd sequence number, or a graph node's id.
pub type Key = (Pid, i64);

/// One node of a backward pass at work.
struct BackwardNode {
    start: Moment,
    end: Ns,
    /// `None` for a node that no operator made, such as one that sums up a parameter's gradient.
    sequence: Option<i64>,
}

#[derive(Default)]
pub struct Origins {
    /// Where each sequence number was shown.
    forward: Vec<(Key, Moment)>,
    backward: Vec<BackwardNode>,
    /// The forward site of each of those, once it is known.
    node_origins: Vec<Option<SiteId>>,
    captures: Vec<Moment>,
    captured: FxHashMap<Key, Moment>,
    clones: FxHashMap<Key, i64>,
}

/// Makes sites of a layer's ranges.
pub struct Sites<'a> {
    pub sites: &'a mut Interner<SiteId, Site>,
    pub labels: &'a Table<LabelId, Label>,
    pub threads: &'a Table<ThreadId, Thread>,
    /// In order of their start, the outer first.
    pub ranges: &'a [Range],
}

impl Sites<'_> {
    /// Visits each moment, in order of time, with the ranges that are open at it, outermost first.
    pub fn open_at(&self, mut moments: Vec<Moment>, mut visit: impl FnMut(Moment, &[Range])) {
        moments.sort_unstable();
        moments.dedup();
        let mut open = self.threads.map(|_| Vec::<Range>::new());
        let mut ranges = self.ranges.iter().peekable();
        for moment in moments {
            while let Some(range) = ranges.next_if(|range| range.start <= moment.time) {
                let stack = &mut open[range.thread];
                while stack.pop_if(|inner| inner.end <= range.start).is_some() {}
                stack.push(*range);
            }
            open[moment.thread].retain(|range| range.end > moment.time);
            visit(moment, &open[moment.thread]);
        }
    }

    /// The site of the ranges that `keeps` accepts, at each moment.
    fn at(
        &mut self,
        moments: Vec<Moment>,
        keeps: impl Fn(Moment, &Range) -> bool,
    ) -> FxHashMap<Moment, SiteId> {
        let mut sites = std::mem::take(self.sites);
        let mut found = FxHashMap::default();
        self.open_at(moments, |moment, open| {
            let kept = open.iter().filter(|range| keeps(moment, range));
            let site =
                kept.fold(None, |parent, range| Some(sites.intern(Site { parent, label: range.label })));
            found.extend(site.map(|site| (moment, site)));
        });
        *self.sites = sites;
        found
    }
}

impl Origins {
    /// Operators that make no node show the next number too, so the last one to show it is the one that used it.
    pub fn forward(&mut self, key: Key, moment: Moment) {
        match self.forward.last_mut() {
            Some((last, known)) if *last == key => *known = moment.max(*known),
            _ => self.forward.push((key, moment)),
        }
    }

    pub fn backward(&mut self, start: Moment, end: Ns, sequence: Option<i64>) {
        self.backward.push(BackwardNode { start, end, sequence });
    }

    pub fn has_backward(&self) -> bool {
        !self.backward.is_empty()
    }

    /// A thread begins to capture a graph.
    pub fn capture(&mut self, moment: Moment) {
        self.captures.push(moment);
    }

    /// A graph gets a node. One with an `original` is the copy that will run.
    pub fn node(&mut self, key: Key, moment: Moment, original: Option<i64>) {
        match original {
            Some(original) => drop(self.clones.insert(key, original)),
            None => drop(self.captured.insert(key, moment)),
        }
    }

    /// For each piece of work, the site of the earlier code that it is done for. Empty if none has one.
    /// `marker` labels backward work, and `nodes` has the position and the node of the work that graphs ran.
    pub(super) fn sites_of_work(
        &mut self,
        layer: &Layer,
        nodes: &[(usize, i64)],
        marker: Option<LabelId>,
        sites: &mut Sites,
    ) -> Vec<Option<SiteId>> {
        let work = &layer.events.work;
        let calls = work.iter().map(|work| Some(Moment { time: work.call, thread: work.thread? }));
        let mut found = self.backward_sites(calls, marker, sites);
        let by_node = self.node_sites(sites);
        if !by_node.is_empty() {
            found.resize(work.len(), None);
            for &(at, node) in nodes {
                found[at] = by_node.get(&(layer.lanes[work[at].lane].pid, node)).copied();
            }
        }
        found
    }

    /// The site of each graph node. Ranges that were open before its capture began are not part of the graph.
    fn node_sites(&mut self, sites: &mut Sites) -> FxHashMap<Key, SiteId> {
        self.captures.sort_unstable_by_key(|capture| (capture.thread, capture.time));
        let began = |node: Moment| {
            let after =
                self.captures.partition_point(|own| (own.thread, own.time) <= (node.thread, node.time));
            self.captures[..after].last().filter(|own| own.thread == node.thread).map(|own| own.time)
        };
        let moments = self.captured.values().copied().collect();
        let by_moment = sites.at(moments, |node, range| began(node).is_some_and(|time| range.start > time));
        let site_of = |&(pid, node): &Key| {
            let originals = std::iter::successors(Some(node), |node| self.clones.get(&(pid, *node)).copied());
            // A graph within a graph is copied once more for each level. The limit ends a damaged file's circle.
            let moment = self.captured.get(&(pid, originals.take(16).last()?))?;
            Some(((pid, node), *by_moment.get(moment)?))
        };
        self.captured.keys().chain(self.clones.keys()).filter_map(site_of).collect()
    }

    /// For each backward node, the frames and modules of its forward operator. `backward` must be sorted.
    fn forward_sites(&mut self, sites: &mut Sites) -> Vec<Option<SiteId>> {
        let labels = sites.labels;
        let is_code = |label: &Label| matches!(label.kind, RangeKind::Frame | RangeKind::Module);
        let mut forward = std::mem::take(&mut self.forward);
        if !labels.rows().iter().any(is_code) {
            return vec![None; self.backward.len()];
        }
        forward.sort_unstable();
        // Of the moments of one number, the last stays.
        let used_at: FxHashMap<Key, Moment> = forward.into_iter().collect();
        let by_moment =
            sites.at(used_at.values().copied().collect(), |_, range| is_code(&labels[range.label]));

        // A node without a number, such as AccumulateGrad, carries on the work of the one before it.
        let mut origins: Vec<Option<SiteId>> = Vec::new();
        for node in &self.backward {
            origins.push(match node.sequence {
                Some(sequence) => {
                    let moment = used_at.get(&(sites.threads[node.start.thread].pid, sequence));
                    moment.and_then(|moment| by_moment.get(moment)).copied()
                }
                None => origins.last().copied().flatten(),
            });
        }
        origins
    }

    /// The site of each call that a backward node made: the forward frames and modules, and `marker`.
    /// It is empty where there are no backward nodes, and so no marker.
    pub(super) fn backward_sites(
        &mut self,
        calls: impl Iterator<Item = Option<Moment>> + Clone,
        marker: Option<LabelId>,
        sites: &mut Sites,
    ) -> Vec<Option<SiteId>> {
        let Some(marker) = marker else { return Vec::new() };
        if calls.clone().next().is_none() {
            return Vec::new();
        }
        if self.node_origins.is_empty() {
            self.backward.sort_unstable_by_key(|node| (node.start.thread, node.start.time));
            self.node_origins = self.forward_sites(sites);
        }

        // Recomputed work runs its own modules again, and needs no others.
        let is_module = |label: &Label| label.kind == RangeKind::Module;
        let mut module_starts = FxHashMap::default();
        if sites.labels.rows().iter().any(is_module) {
            sites.open_at(calls.clone().flatten().collect(), |call, open| {
                let module = open.iter().rfind(|range| is_module(&sites.labels[range.label]));
                module_starts.extend(module.map(|range| (call, range.start)));
            });
        }
        let mut site_of = |call: Moment| {
            let at = self.node_around(call)?;
            let started = self.backward[at].start.time;
            let is_recomputed = module_starts.get(&call).is_some_and(|start| *start >= started);
            let parent = if is_recomputed { None } else { self.node_origins[at] };
            Some(sites.sites.intern(Site { parent, label: marker }))
        };
        calls.map(|call| site_of(call?)).collect()
    }

    /// The innermost backward node that is open. `backward` must be sorted.
    fn node_around(&self, call: Moment) -> Option<usize> {
        let key = |moment: Moment| (moment.thread, moment.time);
        let after = self.backward.partition_point(|node| key(node.start) <= key(call));
        let at = after.checked_sub(1)?;
        let node = &self.backward[at];
        (node.start.thread == call.thread && call.time < node.end).then_some(at)
    }
}
