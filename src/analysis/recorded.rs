//! Time that was not recorded is nobody's idle time.

use crate::model::*;

/// Work starts well within this of its launch call if the device is free.
const PROMPT_NS: Ns = 100_000;

/// When each process began to be recorded again.
pub struct Resumptions<'a> {
    layer: &'a Layer,
    /// In order.
    times: Vec<(Pid, Ns)>,
}

/// Since when the device is known to have been idle before the first work that was recorded: since the start of
/// its step, if the host was seen at work in that step. Starting the profiler holds the first launch up, and work
/// that waited in the queue stood behind some that the trace lacks.
pub fn idle_before_first(layer: &Layer, first: &Work) -> Option<Ns> {
    let start = layer.derived.segments.list[first.segment?].start;
    let started_promptly = first.start - first.call_end() < PROMPT_NS;
    (start < first.call && started_promptly).then_some(start)
}

/// Whether the first recorded work of a stream waited in its queue while the device seemed free from `free` on. It then
/// stood behind work that was launched before the trace began.
fn stood_behind_unrecorded(first: &Work, free: Ns) -> bool {
    first.thread.is_some() && first.start - first.call_end().max(free) >= PROMPT_NS
}

/// The longest such wait in a steady step, where it is a tenth of the step or more.
pub fn unrecorded_wait_ns(layer: &Layer) -> Option<Ns> {
    let mut opened = layer.lanes.map(|_| false);
    let mut ends = layer.devices.map(|_| None);
    let mut longest_ns = None;
    for work in &layer.events.work {
        let end = &mut ends[layer.device_of(work)];
        if !std::mem::replace(&mut opened[work.lane], true)
            && let Some(free) = *end
            && stood_behind_unrecorded(work, free)
            && is_much_of_step(layer, work, work.start - free)
        {
            longest_ns = longest_ns.max(Some(work.start - free));
        }
        *end = (*end).max(Some(work.end()));
    }
    longest_ns
}

/// The work that ends last before a gap.
pub struct Before<'a> {
    pub work: &'a Work,
    /// Whether it is in one of the steps that are asked about.
    pub is_selected: bool,
}

/// From when the gap before `after` belongs to `step`, which is that work's. The gaps and the replay both go by this.
pub fn idle_in_step_from(step: &Segment, before: Before, after: &Work, opens_stream: bool) -> Ns {
    let free = before.work.end();
    if opens_stream && stood_behind_unrecorded(after, free) {
        after.start
    } else if before.is_selected {
        free
    } else {
        free.max(step.start)
    }
}

fn is_much_of_step(layer: &Layer, work: &Work, ns: Ns) -> bool {
    let step = work.segment.map(|id| &layer.derived.segments.list[id]);
    step.is_some_and(|step| step.is_steady() && 10 * ns >= step.wall_ns())
}

/// The idle time of a steady step before the first work of all, where that is a tenth of the step or more.
pub fn lead_in_ns(layer: &Layer) -> Option<Ns> {
    let first = layer.events.work.first()?;
    let ns = first.start - idle_before_first(layer, first)?;
    is_much_of_step(layer, first, ns).then_some(ns)
}

impl<'a> Resumptions<'a> {
    pub fn of(layer: &'a Layer) -> Self {
        let pauses = layer.events.pauses.iter().filter(|pause| pause.kind == PauseKind::NotRecorded);
        let mut times: Vec<_> = pauses.map(|pause| (layer.threads[pause.thread].pid, pause.end)).collect();
        times.sort_unstable();
        Self { layer, times }
    }

    /// Of the time from `start` until `next` starts, the beginning of the part that is known to be idle.
    pub fn idle_from(&self, start: Ns, next: &Work) -> Ns {
        let pid = self.layer.lanes[next.lane].pid;
        let after = self.times.partition_point(|time| *time <= (pid, next.start));
        match self.times[..after].last() {
            Some(&(own, time)) if own == pid && time > start => {
                idle_before_first(self.layer, next).unwrap_or(next.start).max(time)
            }
            _ => start,
        }
    }
}
