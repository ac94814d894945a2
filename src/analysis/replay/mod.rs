//! A recording as a graph: the host's own stretches, its launches and waits, the order of each stream, and the
//! waits between streams. Run unchanged, it gives the recorded times. Edited, it gives a forecast.
//!
//! The threads of a process count as one, since Python's take turns.

mod edit;
mod graph;
mod host;
mod launches;
mod streams;
mod tolls;

pub use edit::Edit;
pub use graph::Graph;
pub use host::Wait;
pub use tolls::has_known_cost;

use super::mask::Mask;
use super::queue::LAUNCH_LATENCY_NS;
use super::recorded::{Before, idle_in_step_from};
use crate::model::*;
use crate::stats::median_ns;
use edit::Change;
use host::{Action, SLOW_CALL_NS};
use streams::Link;

/// From one kernel of a CUDA graph to the next. An H100 took 0.3 to 1 us.
const GRAPH_HANDOVER_NS: Ns = 700;

/// Dozens of steps of a large model, and a tenth of the time and memory that a million launches would take.
const SAMPLED_WORK: usize = 100_000;
/// Enough for a median.
const MEDIAN_OF: usize = 10_000;

/// What a run leaves out of the time that recording took. Each leaves out more than the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum Without {
    Nothing,
    /// Those that a profiler marks as its own.
    Pauses,
    /// Those, and what our recorder adds to each launch.
    Recording,
}

pub struct Replay<'a> {
    layer: &'a Layer,
    graph: Graph<'a>,
    /// For each piece of work, or empty.
    tolls_ns: Vec<Ns>,
    /// Whether the time until a segment's work is done counts.
    counts: Table<SegmentId, bool>,
    counts_all: bool,
    /// How many steps count, or else processes.
    units: f64,
    /// The host's median time for a launch.
    usual_launch_ns: Ns,
}

impl<'a> Replay<'a> {
    /// Times the steps that `mask` selects, or else the run. `None` for a trace without launch calls.
    pub fn new(layer: &'a Layer, mask: &Mask) -> Option<Self> {
        Self::of_first(layer, mask, layer.events.work.len())
    }

    /// Of a long recording, only the beginning. It serves `win`, and not `run`.
    pub fn sample(layer: &'a Layer, mask: &Mask) -> Option<Self> {
        let (first, _) = mask.numbered_work(layer).next()?;
        Self::of_first(layer, mask, layer.events.work.len().min(first + SAMPLED_WORK))
    }

    fn of_first(layer: &'a Layer, mask: &Mask, count: usize) -> Option<Self> {
        if layer.events.work.iter().all(|work| work.thread.is_none()) {
            return None;
        }
        let graph = Graph::of(layer, count, LAUNCH_LATENCY_NS);
        let nodes = graph.processes.iter().flat_map(|process| graph.nodes(process));
        let stretches = nodes.step_by(count / MEDIAN_OF + 1).map(|node| node.to - node.from);
        let usual_launch_ns = median_ns(stretches).unwrap_or(0);
        let counts_all = !mask.selects_steps();
        let units = if counts_all { graph.processes.len() } else { mask.steps(layer).count() };
        Some(Self {
            layer,
            tolls_ns: tolls::of_launches(layer, count),
            counts: layer.derived.segments.list.map(|segment| mask.admits(Some(segment.standing()))),
            counts_all,
            usual_launch_ns,
            units: units.max(1) as f64,
            graph,
        })
    }

    /// The length of a mean step, or of the run, after `edit`.
    pub fn run(&self, edit: &Edit, without: Without) -> Ns {
        let mut total_ns: Ns = 0;
        self.play(edit, without, |_, ns| total_ns = total_ns.saturating_add(ns));
        self.mean(total_ns)
    }

    /// Whether it knows what the recorder added to each launch.
    pub fn has_tolls(&self) -> bool {
        !self.tolls_ns.is_empty()
    }

    /// The share of a median step that would remain without the recording.
    pub fn bare_share(&self) -> Option<f64> {
        let median = |without| {
            let mut steps = self.counts.map(|_| None);
            self.play(&Edit::default(), without, |work, ns| {
                if let Some(segment) = work.segment {
                    *steps[segment].get_or_insert(0) += ns;
                }
            });
            Some(median_ns(steps.rows().iter().flatten().copied())?.max(1) as f64)
        };
        Some((median(Without::Recording)? / median(Without::Nothing)?).min(1.0))
    }

    pub fn is_whole(&self) -> bool {
        self.graph.work().len() == self.layer.events.work.len()
    }

    /// What `edit` wins of a mean step or of the run, which takes `bare_ns` without the recording. A sample tells
    /// what share of an edit is won, and so nothing of an edit that lies outside it.
    pub fn win(&self, edit: &Edit, bare_ns: Ns) -> Option<Ns> {
        let win_ns = (bare_ns - self.run(edit, Without::Recording)).max(0);
        if self.is_whole() {
            return Some(win_ns);
        }
        let size_ns = |count| edit.size_ns(self.layer, count, self.usual_launch_ns.max(1));
        let sampled_ns = size_ns(self.graph.work().len());
        (sampled_ns > 0.0).then(|| (win_ns as f64 * size_ns(self.layer.events.work.len()) / sampled_ns) as Ns)
    }

    /// A sum over all that counts, as a mean per step or per process.
    pub fn mean(&self, total_ns: Ns) -> Ns {
        (total_ns as f64 / self.units) as Ns
    }

    fn counts(&self, work: &Work) -> bool {
        self.counts_all || work.segment.is_some_and(|segment| self.counts[segment])
    }

    /// The recorded time from the end of `latest` to `work` that is no part of its step.
    fn outside_step_ns(&self, latest: &Work, work: &Work, link: &Link) -> Ns {
        if self.counts_all {
            return 0;
        }
        let Some(segment) = work.segment else { return 0 };
        let step = &self.layer.derived.segments.list[segment];
        let before = Before { work: latest, is_selected: self.counts(latest) };
        let [previous, _] = link.after;
        idle_in_step_from(step, before, work, previous.is_none()) - latest.end()
    }

    /// Visits the work that counts, with the time by which it moves the end of all work so far.
    fn play(&self, edit: &Edit, without: Without, mut visit: impl FnMut(&Work, Ns)) {
        let all = self.graph.work();
        let changes = edit.changes(all.len());
        let mut ends: Vec<Ns> = all.iter().map(Work::end).collect();
        let tolls_ns = if without == Without::Recording { &self.tolls_ns[..] } else { &[] };
        let foreign: &[PauseKind] = match without {
            Without::Nothing => &[PauseKind::NotRecorded],
            _ => &[PauseKind::NotRecorded, PauseKind::Profiler],
        };
        for process in &self.graph.processes {
            let Some(first) = self.graph.nodes(process).next() else { continue };
            let mut cuts = edit.cuts(self.layer, process.pid, foreign);
            let mut host = first.from;
            // Time counts from the first work, unless the host was seen before its launch.
            let mut horizon = (first.from < first.to).then_some(first.from);
            // What ended last in the recording.
            let mut latest: Option<&Work> = None;
            for node in self.graph.nodes(process) {
                let own_ns = node.to - node.from - cuts.within(node.from, node.to);
                let at = match node.action {
                    Action::Launch { work } => work as usize,
                    Action::Wait { work, call } => {
                        host += own_ns;
                        if !edit.skips(call) {
                            host = host.max(ends[work as usize]);
                        }
                        continue;
                    }
                };
                let work = &all[at];
                let toll_ns = tolls_ns.get(at).map_or(0, |ns| own_ns.min(*ns));
                host += changes[at].host_ns(own_ns - toll_ns, (self.usual_launch_ns - toll_ns).max(0));
                let mut link = self.graph.link(at);
                if changes[at].is_prompt {
                    link = link.prompt();
                }
                // What held a call up held its work up too.
                if link.behind.is_none() && Ns::from(work.call_ns) >= SLOW_CALL_NS {
                    let cut_ns = cuts.within(node.to, work.call_end().min(work.start));
                    link.latency_ns = link.latency_ns.map(|ns| ns - cut_ns);
                }
                let std::ops::Range { start, end } = place(work, &link, host, changes[at], &ends);
                ends[at] = end;
                let before: Ns = horizon.unwrap_or(start);
                if self.counts(work) {
                    let outside_ns = latest.map_or(0, |latest| self.outside_step_ns(latest, work, &link));
                    visit(work, (end - before - outside_ns).max(0));
                }
                if latest.is_none_or(|latest| latest.end() <= work.end()) {
                    latest = Some(work);
                }
                horizon = Some(before.max(end));
            }
        }
    }
}

/// When a piece of work runs, if the host launches it at `call`.
fn place(work: &Work, link: &Link, call: Ns, change: Change, ends: &[Ns]) -> std::ops::Range<Ns> {
    let free = link.after.iter().flatten().map(|earlier| ends[*earlier as usize]).max();
    if change.is_removed {
        let start = free.unwrap_or(call);
        return start..start;
    }
    let duration = (work.duration as f64 * f64::from(change.factor)) as Ns;
    let handover_ns =
        if change.is_in_graph { link.handover_ns.min(GRAPH_HANDOVER_NS) } else { link.handover_ns };
    let ready = free.map(|free| free + handover_ns);
    let launched = link.latency_ns.map(|latency_ns| call + latency_ns);
    let start = ready.max(launched).unwrap_or(call);
    start..start.saturating_add(duration)
}
