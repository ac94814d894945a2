//! The device's side of the replay: what each piece of work had to wait for.

use super::launches::Launches;
use crate::analysis::queue::{LAUNCH_LATENCY_NS, USUAL_HANDOVER_NS, issued, was_queued};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::num::NonZeroU32;

/// From a launch call to its work, where the recording hides that behind a queue: the median on an H100.
const USUAL_LATENCY_NS: Ns = 6_000;

/// What a piece of work comes after. The positions count from 1, so that `None` takes no room.
#[derive(Clone, Copy, Default)]
pub struct After {
    previous: Option<NonZeroU32>,
    awaited: Option<NonZeroU32>,
}

impl After {
    fn new(previous: Option<u32>, awaited: Option<u32>) -> Self {
        let from_one = |at| NonZeroU32::MIN.saturating_add(at);
        Self { previous: previous.map(from_one), awaited: awaited.map(from_one) }
    }

    /// On its own stream.
    fn previous(self) -> Option<u32> {
        self.previous.map(|number| number.get() - 1)
    }

    /// On another.
    fn awaited(self) -> Option<u32> {
        self.awaited.map(|number| number.get() - 1)
    }
}

fn end(layer: &Layer, at: Option<u32>) -> Option<Ns> {
    at.map(|at| layer.events.work[at as usize].end())
}

/// Work starts when its launch has reached the device and what comes before it has ended.
#[derive(Clone, Copy)]
pub struct Link {
    /// The previous work on its stream, and work on another that it waits for.
    pub after: [Option<u32>; 2],
    pub handover_ns: Ns,
    /// `None` where the trace lacks the launch.
    pub latency_ns: Option<Ns>,
    /// Which of `after` it waited for in the recording. `None` if it waited for its launch.
    pub behind: Option<u32>,
}

impl Link {
    /// Whichever came last keeps its recorded delay, so that an unchanged replay gives the recording.
    #[inline]
    pub(super) fn of(layer: &Layer, work: &Work, launched: Ns, after: After) -> Self {
        let previous = after.previous();
        let awaited = after.awaited();
        let before = if end(layer, awaited) > end(layer, previous) { awaited } else { previous };
        let is_behind =
            |at: &u32| work.thread.is_none() || was_queued(layer, work, &layer.events.work[*at as usize]);
        let behind = before.filter(is_behind);
        let handover_ns = end(layer, before).map_or(0, |free| work.start - free);
        let latency_ns = work.start - launched;
        let after = [previous, awaited];
        if behind.is_some() {
            let latency_ns = work.thread.map(|_| latency_ns.min(USUAL_LATENCY_NS));
            Self { after, handover_ns, latency_ns, behind }
        } else {
            let handover_ns = handover_ns.min(USUAL_HANDOVER_NS);
            Self { after, handover_ns, latency_ns: Some(latency_ns), behind }
        }
    }

    /// With no more than the usual delays.
    pub fn prompt(self) -> Self {
        let latency_ns = self.latency_ns.map(|ns| ns.min(USUAL_LATENCY_NS));
        Self { handover_ns: self.handover_ns.min(USUAL_HANDOVER_NS), latency_ns, ..self }
    }
}

/// Follows the calls that record events and wait for them.
struct EventWaits<'a> {
    layer: &'a Layer,
    calls: std::iter::Peekable<std::slice::Iter<'a, EventCall>>,
    /// By process and stream: the last work, and the work that the next must wait for.
    last: FxHashMap<(Pid, i64), u32>,
    awaited: FxHashMap<(Pid, i64), u32>,
    /// By process and event: the work that sets it.
    setters: FxHashMap<(Pid, u64), Option<u32>>,
}

impl EventWaits<'_> {
    fn later(&self, one: Option<u32>, other: Option<u32>) -> Option<u32> {
        one.into_iter().chain(other).max_by_key(|at| self.layer.events.work[*at as usize].end())
    }

    /// What the work at this position waits for, if it is launched at `time`.
    fn before(&mut self, at: u32, time: Ns) -> Option<u32> {
        while let Some(call) = self.calls.next_if(|call| call.time <= time) {
            let Some(stream) = call.stream else { continue };
            let pid = self.layer.threads[call.thread].pid;
            let awaited = self.awaited.get(&(pid, stream)).copied();
            if call.action == EventAction::Record {
                let setter = self.later(self.last.get(&(pid, stream)).copied(), awaited);
                self.setters.insert((pid, call.event), setter);
            } else if let Some(work) =
                self.later(self.setters.get(&(pid, call.event)).copied().flatten(), awaited)
            {
                self.awaited.insert((pid, stream), work);
            }
        }
        let lane = self.layer.lanes[self.layer.events.work[at as usize].lane];
        self.last.insert((lane.pid, lane.stream), at);
        self.awaited.remove(&(lane.pid, lane.stream))
    }
}

/// The work of another stream that ended just before `work` started, for traces that lack the event calls.
fn likely_awaited(
    layer: &Layer,
    last: &Table<LaneId, Option<u32>>,
    after: &[After],
    work: &Work,
) -> Option<u32> {
    /// A stream's queue is seldom longer.
    const MOST_BACK: usize = 1024;
    let all = &layer.events.work;
    let pid = layer.lanes[work.lane].pid;
    let others = last.iter().filter(|(lane, _)| *lane != work.lane && layer.lanes[*lane].pid == pid);
    let done = others.filter_map(|(_, last)| {
        let earlier = std::iter::successors(*last, |at| after[*at as usize].previous());
        earlier.take(MOST_BACK).find(|at| all[*at as usize].end() <= work.start)
    });
    let latest = done.max_by_key(|at| all[*at as usize].end())?;
    (work.start - all[latest as usize].end() <= LAUNCH_LATENCY_NS).then_some(latest)
}

/// Work that starts more than `late_ns` after it was ready has waited for another stream.
pub fn dependencies(layer: &Layer, launches: &Launches, order: &[u32], late_ns: Ns) -> Vec<After> {
    let all = &layer.events.work;
    let mut after = vec![After::default(); order.len()];
    let mut last = layer.lanes.map(|_| None);
    let has_events = !layer.events.event_calls.is_empty();
    let mut waits = EventWaits {
        layer,
        calls: layer.events.event_calls.iter().peekable(),
        last: FxHashMap::default(),
        awaited: FxHashMap::default(),
        setters: FxHashMap::default(),
    };
    for &at in order {
        let work = &all[at as usize];
        let previous = last[work.lane].replace(at);
        let mut awaited = if has_events { waits.before(at, launches.time(at)) } else { None };
        awaited.take_if(|other| all[*other as usize].end() > work.start);
        let ready = end(layer, previous).max(end(layer, awaited)).max(issued(work));
        if ready.is_none_or(|ready| work.start - ready > late_ns) {
            awaited = likely_awaited(layer, &last, &after, work).or(awaited);
        }
        after[at as usize] = After::new(previous, awaited);
    }
    after
}
