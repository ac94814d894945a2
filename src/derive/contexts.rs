//! Work belongs to the ranges that were open on the calling thread at its launch call, beneath the
//! regions that were then open on its process's main thread. Its site follows those.
//!
//! One sweep through time keeps a stack of open ranges per thread.

use super::sites;
use crate::model::*;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
struct Open {
    label: LabelId,
    end: Ns,
    /// The earliest end of this range and those around it. Ranges may overlap without nesting.
    first_end: Ns,
    context: ContextId,
}

#[derive(Clone)]
struct Stack {
    base: ContextId,
    open: Vec<Open>,
}

struct Tree<'a> {
    contexts: &'a mut Contexts,
    labels: &'a Table<LabelId, Label>,
    sites: &'a Table<SiteId, Site>,
    beneath: FxHashMap<(ContextId, SiteId), ContextId>,
}

impl Tree<'_> {
    fn child(&mut self, parent: ContextId, label: LabelId) -> ContextId {
        self.contexts.child(parent, label, self.labels)
    }

    /// `base`, and then the whole of `site`.
    fn with_site(&mut self, base: ContextId, site: Option<SiteId>) -> ContextId {
        let Some(site) = site else { return base };
        *self.beneath.entry((base, site)).or_insert_with(|| {
            let path = sites::labels_of(site, self.sites, self.labels);
            path.into_iter().fold(base, |context, label| self.contexts.child(context, label, self.labels))
        })
    }
}

impl Stack {
    fn top(&self) -> ContextId {
        self.open.last().map_or(self.base, |open| open.context)
    }

    fn push(&mut self, label: LabelId, end: Ns, tree: &mut Tree) -> ContextId {
        let first_end = self.open.last().map_or(end, |outer| outer.first_end.min(end));
        let context = tree.child(self.top(), label);
        self.open.push(Open { label, end, first_end, context });
        context
    }

    /// Closes what has ended by `time`, and sets what remains on `base`.
    fn advance(&mut self, time: Ns, base: ContextId, tree: &mut Tree) -> ContextId {
        while self.open.last().is_some_and(|open| open.end <= time) {
            self.open.pop();
        }
        let has_moved = base != self.base;
        if has_moved || self.open.last().is_some_and(|open| open.first_end <= time) {
            let intact = if has_moved { 0 } else { self.open.partition_point(|open| open.first_end > time) };
            self.base = base;
            for open in self.open.split_off(intact) {
                if open.end > time {
                    self.push(open.label, open.end, tree);
                }
            }
        }
        self.top()
    }
}

struct Sweep<'a> {
    tree: Tree<'a>,
    stand_ins: &'a Table<LabelId, LabelId>,
    main: Table<ThreadId, ThreadId>,
    stacks: Table<ThreadId, Stack>,
    /// Of main threads, the regions alone.
    regions: Table<ThreadId, Stack>,
    ranges: std::iter::Peekable<std::slice::IterMut<'a, Range>>,
}

impl Sweep<'_> {
    fn advance(&mut self, thread: ThreadId, time: Ns) -> ContextId {
        let main = self.main[thread];
        let base = if main == thread {
            ContextId::ROOT
        } else {
            self.regions[main].advance(time, ContextId::ROOT, &mut self.tree)
        };
        self.stacks[thread].advance(time, base, &mut self.tree)
    }

    fn open_ranges_until(&mut self, time: Ns) {
        while let Some(range) = self.ranges.next_if(|range| range.start <= time) {
            let label = self.stand_ins[range.label];
            self.advance(range.thread, range.start);
            range.context = self.stacks[range.thread].push(label, range.end, &mut self.tree);
            if self.main[range.thread] == range.thread && self.tree.labels[label].kind == RangeKind::Region {
                let regions = &mut self.regions[range.thread];
                regions.advance(range.start, ContextId::ROOT, &mut self.tree);
                regions.push(label, range.end, &mut self.tree);
            }
        }
    }

    /// `time` must not go back between uses.
    fn context_at(&mut self, thread: Option<ThreadId>, time: Ns, site: Option<SiteId>) -> ContextId {
        self.open_ranges_until(time);
        let open = thread.map_or(ContextId::ROOT, |thread| self.advance(thread, time));
        self.tree.with_site(open, site)
    }
}

/// A host event that wants its context.
struct Asker<'a> {
    time: Ns,
    thread: ThreadId,
    site: Option<SiteId>,
    context: &'a mut ContextId,
}

fn askers<'a>(
    calls: &'a mut [HostCall],
    memory: &'a mut [MemoryEvent],
    samples: &'a mut [HostSample],
    pauses: &'a mut [Pause],
    pools: &'a mut [Pool],
) -> Vec<Asker<'a>> {
    let mut askers = Vec::with_capacity(calls.len() + memory.len() + samples.len());
    for HostCall { start, thread, site, context, .. } in calls {
        askers.push(Asker { time: *start, thread: *thread, site: *site, context });
    }
    for MemoryEvent { time, thread, site, context, .. } in memory {
        askers.push(Asker { time: *time, thread: *thread, site: *site, context });
    }
    for HostSample { start, thread, site, context, .. } in samples {
        askers.push(Asker { time: *start, thread: *thread, site: *site, context });
    }
    for Pause { start, thread, site, context, .. } in pauses {
        askers.push(Asker { time: *start, thread: *thread, site: *site, context });
    }
    for Request { time, thread, site, context } in pools.iter_mut().flat_map(Pool::requests_mut) {
        askers.push(Asker { time: *time, thread: *thread, site: *site, context });
    }
    askers.sort_by_key(|asker| asker.time);
    askers
}

/// For each thread, the main thread of its process: the one whose id is the process's, else the one with most regions.
pub fn main_threads(layer: &Layer) -> Table<ThreadId, ThreadId> {
    let mut regions = layer.threads.map(|_| 0_u64);
    for range in &layer.events.ranges {
        regions[range.thread] += u64::from(layer.labels[range.label].kind == RangeKind::Region);
    }
    let mut mains: FxHashMap<Pid, ThreadId> = FxHashMap::default();
    let claim = |id: ThreadId| {
        let thread = layer.threads[id];
        (regions[id] > 0, thread.tid == thread.pid & Pid::from(u32::MAX), regions[id])
    };
    for (id, thread) in layer.threads.iter() {
        let main = mains.entry(thread.pid).or_insert(id);
        if claim(id) > claim(*main) {
            *main = id;
        }
    }
    layer.threads.map(|thread| mains[&thread.pid])
}

/// `stand_ins` has the label that stands for each.
pub fn assign(layer: &mut Layer, stand_ins: &Table<LabelId, LabelId>) {
    let by_call = layer.events.work_by_call();
    let main = main_threads(layer);
    // A source with ranges but no launch calls at all leaves only the time at which the work ran.
    let has_calls = layer.events.work.iter().any(|work| work.thread.is_some());
    let assumed_thread = if has_calls { None } else { main.rows().first().copied() };
    let Layer { events, labels, sites, derived, variants, .. } = layer;
    let stacks = main.map(|_| Stack { base: ContextId::ROOT, open: Vec::new() });
    let mut sweep = Sweep {
        tree: Tree { contexts: &mut derived.contexts, labels, sites, beneath: FxHashMap::default() },
        stand_ins,
        main,
        regions: stacks.clone(),
        stacks,
        ranges: events.ranges.iter_mut().peekable(),
    };
    let mut askers = askers(
        &mut events.calls,
        &mut events.memory,
        &mut events.samples,
        &mut events.pauses,
        &mut events.pools,
    )
    .into_iter()
    .peekable();
    let mut answer_until = |sweep: &mut Sweep, until: Ns| {
        while let Some(asker) = askers.next_if(|asker| asker.time <= until) {
            *asker.context = sweep.context_at(Some(asker.thread), asker.time, asker.site);
        }
    };
    for at in by_call {
        let work = &mut events.work[at as usize];
        let variant = &variants[work.variant];
        answer_until(&mut sweep, work.call);
        work.context = sweep.context_at(work.thread.or(assumed_thread), work.call, variant.site);
        for label in &variant.scope {
            work.context = sweep.tree.child(work.context, *label);
        }
    }
    answer_until(&mut sweep, Ns::MAX);
    sweep.open_ranges_until(Ns::MAX);
}
