//! `critical-path`: the chain of waits that ends in the last work. From there it walks the replay's graph back to
//! whatever let each piece start: its stream's previous work, work on another stream, or its launch
//! call; and from a launch call along the host to the last call that waited for the GPU.

use crate::analysis::host_index::HostIndex;
use crate::analysis::queue::issued;
use crate::analysis::replay::{Graph, Wait};
use crate::analysis::split::{Role, roles};
use crate::model::*;
use crate::query::piece::{Name, Names};
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

worded_enum! {
    Link {
        Compute = "compute", Comm = "communication", Copy = "copy",
        /// The host's own work, launch calls included.
        Host = "host",
        /// From a launch call to the start of its work.
        Launch = "launch",
        /// From one piece of work to the next that was queued behind it.
        Handover = "handover",
        /// From the end of work to the return of the call that waited for it.
        Sync = "sync",
    }
}

#[derive(Serialize)]
pub struct CriticalPath {
    /// Of the process that ends last. The path stays within it.
    pub rank: Option<u32>,
    pub length_ns: Ns,
    /// Selected work that is not on the path, and so could take longer without delaying the end.
    pub off_path_ns: Ns,
    pub kinds: Vec<Part>,
    pub path: Listing<Part>,
}

#[derive(Serialize)]
pub struct Part {
    pub kind: Link,
    pub total_ns: Ns,
    pub share_pct: f64,
    pub region: Option<Name>,
    pub short_name: Option<Name>,
}

/// Walks back through one process. Work goes by its position in the layer.
struct Walk<'a> {
    data: &'a Data,
    graph: &'a Graph<'a>,
    pid: Pid,
    /// When the process made its first launch.
    first_launch: Ns,
    /// Those that it has not yet passed.
    launches: &'a [u32],
    waits: &'a [Wait],
    /// The times at which a region or a segment opens or closes, in order.
    edges: Vec<Ns>,
    host: HostIndex<'a>,
    /// Everything after this is accounted for.
    now: Ns,
    sums: FxHashMap<(Link, ContextId, Option<VariantId>), Ns>,
}

impl<'a> Walk<'a> {
    fn new(data: &'a Data, graph: &'a Graph<'a>, last: &Work) -> Option<Self> {
        let layer = &data.layer;
        let pid = layer.lanes[last.lane].pid;
        let process = graph.processes.iter().find(|process| process.pid == pid)?;
        let regions =
            layer.events.ranges.iter().filter(|range| layer.labels[range.label].kind == RangeKind::Region);
        let mut edges: Vec<Ns> = regions.flat_map(|range| [range.start, range.end]).collect();
        edges.extend(
            layer.derived.segments.list.rows().iter().flat_map(|segment| [segment.start, segment.end]),
        );
        edges.sort_unstable();
        Some(Self {
            data,
            graph,
            pid,
            first_launch: graph.nodes(process).next()?.to,
            launches: &process.launches,
            waits: &process.waits,
            edges,
            host: HostIndex::new(layer),
            now: last.end(),
            sums: FxHashMap::default(),
        })
    }

    /// Accounts for the time back to `from`, on behalf of `work`.
    fn spend(&mut self, link: Link, from: Ns, work: &Work) {
        let is_work = matches!(link, Link::Compute | Link::Comm | Link::Copy);
        if from < self.now && self.data.mask.holds(&self.data.layer, work) {
            *self.sums.entry((link, work.context, is_work.then_some(work.variant))).or_default() +=
                self.now - from;
        }
        self.now = self.now.min(from);
    }

    /// Accounts for the host's time back to `from`, region by region.
    fn spend_on_host(&mut self, from: Ns, thread: Option<ThreadId>) {
        let layer = &self.data.layer;
        let mask = &self.data.mask;
        while from < self.now {
            while self.edges.pop_if(|edge| *edge >= self.now).is_some() {}
            let start = self.edges.last().map_or(from, |edge| from.max(*edge));
            let context = self.host.region(thread, start, self.now);
            let segment = layer.derived.segments.at(self.pid, start);
            let is_unrecorded =
                segment.is_some_and(|id| layer.derived.segments.list[id].standing() == Standing::UNRECORDED);
            if mask.contexts[context] && mask.admits_segment(layer, segment) && !is_unrecorded {
                *self.sums.entry((Link::Host, context, None)).or_default() += self.now - start;
            }
            self.now = start;
        }
    }

    /// Accounts for the host's time before the launch of some work, back to the last call that the GPU held up.
    /// Returns the work that this call waited for.
    fn follow_host(&mut self, launched: usize) -> Option<usize> {
        let all = &self.data.layer.events.work;
        let thread = all[launched].thread;
        let launches_before = self.launches.iter().rposition(|at| *at as usize == launched)?;
        while let Some(wait) = self.waits.split_off_last() {
            let awaited = &all[wait.work as usize];
            if wait.launches_before <= launches_before && awaited.end() >= wait.to {
                self.launches = &self.launches[..wait.launches_before];
                self.spend_on_host(wait.returned, thread);
                self.spend(Link::Sync, awaited.end(), awaited);
                return Some(wait.work as usize);
            }
        }
        self.spend_on_host(self.first_launch, thread);
        None
    }

    /// Accounts for the wait before a piece of work, and returns the work that the wait began with.
    fn step_back(&mut self, at: usize, late_ns: Ns) -> Option<usize> {
        let all = &self.data.layer.events.work;
        let work = &all[at];
        let Some(before) = self.graph.link(at).behind else {
            self.spend(Link::Launch, issued(work)?, work);
            return self.follow_host(at);
        };
        let free = all[before as usize].end();
        if work.thread.is_none() && work.start - free > late_ns {
            self.spend_on_host(free, None)
        } else {
            self.spend(Link::Handover, free, work)
        }
        Some(before as usize)
    }
}

/// Work that starts more than `late_ns` after it was ready has waited for another stream.
pub fn critical_path(inquiry: &Inquiry, late_ns: Ns) -> Result<CriticalPath> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let roles = roles(&data.layer);
    let names = Names::grouped(&data.layer);
    if layer.info.coverage.with_call == 0 {
        inquiry.warn_partial(Need::HostCalls);
    }
    inquiry.note_start_of_trace(layer, &data.mask);
    let mut parts: BTreeMap<_, Ns> = BTreeMap::new();
    let mut kinds = BTreeMap::<Link, Ns>::new();
    let mut off_path_ns = 0;
    let last = data.mask.numbered_work(layer).max_by_key(|(_, work)| work.end());
    let graph = Graph::of(layer, layer.events.work.len(), late_ns);
    if let Some((last_at, last)) = last
        && let Some(mut walk) = Walk::new(&data, &graph, last)
    {
        let own = data.mask.work(layer).filter(|work| layer.lanes[work.lane].pid == walk.pid);
        off_path_ns = own.map(|work| work.duration).sum();
        let mut next = Some(last_at);
        while let Some(at) = next {
            let work = &layer.events.work[at];
            let link = match roles[work.variant] {
                Role::Compute => Link::Compute,
                Role::Comm => Link::Comm,
                Role::Copy => Link::Copy,
            };
            walk.spend(link, work.start, work);
            next = walk.step_back(at, late_ns);
        }
        for ((link, context, variant), ns) in walk.sums {
            let short_name = variant.map(|id| names.work[id].clone());
            *parts.entry((link, names.region(context), short_name)).or_default() += ns;
            *kinds.entry(link).or_default() += ns;
            if variant.is_some() {
                off_path_ns -= ns;
            }
        }
    }
    let length_ns = kinds.values().sum();
    let sorted = |sums: BTreeMap<_, Ns>| {
        let part = |((kind, region, short_name), total_ns)| Part {
            kind,
            total_ns,
            share_pct: share(total_ns, length_ns),
            region,
            short_name,
        };
        let mut parts: Vec<_> = sums.into_iter().map(part).collect();
        parts.sort_by_key(|part| Reverse(part.total_ns));
        parts
    };
    let kinds = sorted(kinds.into_iter().map(|(kind, ns)| ((kind, None, None), ns)).collect());
    let rank = last.and_then(|(_, last)| layer.devices[layer.device_of(last)].rank);
    Ok(CriticalPath { rank, length_ns, off_path_ns, kinds, path: inquiry.list(sorted(parts)) })
}
