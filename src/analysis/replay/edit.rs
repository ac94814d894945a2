//! What a fix would change in a recording.

use super::host::Waiter;
use crate::analysis::gaps::STALL_NS;
use crate::analysis::mask::Mask;
use crate::model::*;
use rustc_hash::FxHashSet;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Change {
    /// Its duration is multiplied by this.
    pub factor: f32,
    /// It is neither launched nor run.
    pub is_removed: bool,
    /// In a CUDA graph, it needs no launch of its own.
    pub is_in_graph: bool,
    /// It starts as soon as it can, however late it was in the recording.
    pub is_prompt: bool,
}

impl Change {
    const NONE: Self = Self { factor: 1.0, is_removed: false, is_in_graph: false, is_prompt: false };

    /// What remains of the host's time before a launch. A launch that is not made saves what one usually takes.
    /// A graph saves all of it, but for a stall, which has a cause of its own.
    pub(super) fn host_ns(self, recorded_ns: Ns, usual_ns: Ns) -> Ns {
        if self.is_in_graph && recorded_ns < STALL_NS {
            0
        } else if self.is_removed {
            (recorded_ns - usual_ns).max(0)
        } else {
            recorded_ns
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    pid: Pid,
    start: Ns,
    end: Ns,
}

/// Work and calls go by their positions in a layer's events.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// `None` removes the work.
    factors: Vec<(u32, Option<f32>)>,
    in_graph: Vec<u32>,
    /// With the time that each was late.
    prompt: Vec<(u32, Ns)>,
    cuts: Vec<Cut>,
    skipped_calls: FxHashSet<Waiter>,
}

impl Edit {
    pub fn scale(&mut self, work: usize, factor: f64) {
        self.factors.push((work as u32, Some(factor as f32)));
    }

    pub fn remove(&mut self, work: usize) {
        self.factors.push((work as u32, None));
    }

    /// The work that is made faster or removed.
    pub fn changed_work(&self) -> impl Iterator<Item = usize> {
        self.factors.iter().map(|(work, _)| *work as usize)
    }

    pub fn put_in_graph(&mut self, work: usize) {
        self.in_graph.push(work as u32);
    }

    /// Nothing holds this work up, which was `late_ns` late.
    pub fn make_prompt(&mut self, work: usize, late_ns: Ns) {
        self.prompt.push((work as u32, late_ns));
    }

    /// Code that is not run takes its work, its syncs and the host's time in it along. `mask` selects it.
    pub fn without_code(layer: &Layer, mask: &Mask) -> Self {
        let mut edit = Self::default();
        for (at, _) in mask.numbered_work(layer) {
            edit.remove(at);
            edit.unblock(at);
        }
        mask.numbered_calls(layer).for_each(|(at, _)| edit.skip_call(layer, at));
        let ranges = layer.events.ranges.iter().map(|own| (own.context, own.thread, own.start, own.end));
        let samples = layer.events.samples.iter().map(|own| (own.context, own.thread, own.start, own.end));
        for (context, thread, start, end) in ranges.chain(samples) {
            // A stretch of samples can begin a little before its step does.
            if mask.holds_host(layer, context, thread, start.midpoint(end)) {
                edit.cut(layer.threads[thread].pid, start, end);
            }
        }
        edit
    }

    /// The host needs no time for what it did in this stretch.
    pub fn cut(&mut self, pid: Pid, start: Ns, end: Ns) {
        self.cuts.push(Cut { pid, start, end });
    }

    /// The call is not made, so it neither takes time nor waits.
    pub fn skip_call(&mut self, layer: &Layer, at: usize) {
        let call = &layer.events.calls[at];
        self.cut(layer.threads[call.thread].pid, call.start, call.end);
        self.skipped_calls.insert(Waiter::Sync(at as u32));
    }

    /// The call that launches this work returns at once.
    pub fn unblock(&mut self, work: usize) {
        self.skipped_calls.insert(Waiter::Launch(work as u32));
    }

    pub fn extend(&mut self, other: &Self) {
        self.factors.extend(&other.factors);
        self.in_graph.extend(&other.in_graph);
        self.prompt.extend(&other.prompt);
        self.cuts.extend(&other.cuts);
        self.skipped_calls.extend(&other.skipped_calls);
    }

    pub(super) fn skips(&self, call: Waiter) -> bool {
        self.skipped_calls.contains(&call)
    }

    /// For each of the first `count` pieces of work. Of two factors for one, the later holds.
    pub(super) fn changes(&self, count: usize) -> Vec<Change> {
        let mut changes = vec![Change::NONE; count];
        for (at, factor) in self.factors.iter().filter(|(at, _)| (*at as usize) < count) {
            changes[*at as usize].factor = factor.unwrap_or(1.0);
            changes[*at as usize].is_removed = factor.is_none();
        }
        for at in self.in_graph.iter().filter(|at| (**at as usize) < count) {
            changes[*at as usize].is_in_graph = true;
        }
        for (at, _) in self.prompt.iter().filter(|(at, _)| (*at as usize) < count) {
            changes[*at as usize].is_prompt = true;
        }
        changes
    }

    /// The time that it takes away from the first `count` pieces of work and from the host until then, whether
    /// that is won or not. A launch takes the host `launch_ns`.
    pub(super) fn size_ns(&self, layer: &Layer, count: usize, launch_ns: Ns) -> f64 {
        let all = &layer.events.work;
        let until = all.get(count).map_or(Ns::MAX, |next| next.call);
        let mut size_ns = 0.0;
        for (at, factor) in self.factors.iter().filter(|(at, _)| (*at as usize) < count) {
            let duration = all[*at as usize].duration as f64;
            size_ns +=
                factor.map_or(duration + launch_ns as f64, |factor| duration * f64::from(1.0 - factor));
        }
        let in_graph = self.in_graph.iter().filter(|at| (**at as usize) < count).map(|_| launch_ns);
        let late = self.prompt.iter().filter(|(at, _)| (*at as usize) < count).map(|(_, ns)| *ns);
        let cut = self.cuts.iter().filter(|cut| cut.end <= until).map(|cut| cut.end - cut.start);
        size_ns + in_graph.chain(late).chain(cut).map(|ns| ns as f64).sum::<f64>()
    }

    /// Those of one process, with its pauses of these kinds.
    pub(super) fn cuts(&self, layer: &Layer, pid: Pid, foreign: &[PauseKind]) -> Cuts {
        let cut =
            |pause: &Pause| Cut { pid: layer.threads[pause.thread].pid, start: pause.start, end: pause.end };
        let pauses = layer.events.pauses.iter().filter(|pause| foreign.contains(&pause.kind)).map(cut);
        let mut list: Vec<Cut> =
            pauses.chain(self.cuts.iter().copied()).filter(|cut| cut.pid == pid).collect();
        list.sort_by_key(|cut| cut.start);
        list.dedup_by(|later, earlier| {
            let joins = later.start <= earlier.end;
            if joins {
                earlier.end = earlier.end.max(later.end);
            }
            joins
        });
        Cuts { list, passed: 0 }
    }
}

/// In order, and without overlap.
pub(super) struct Cuts {
    list: Vec<Cut>,
    passed: usize,
}

impl Cuts {
    /// How much of a stretch is cut. `from` must not go back between uses.
    pub(super) fn within(&mut self, from: Ns, to: Ns) -> Ns {
        self.passed += self.list[self.passed..].iter().take_while(|cut| cut.end <= from).count();
        let near = self.list[self.passed..].iter().take_while(|cut| cut.start < to);
        near.map(|cut| (cut.end.min(to) - cut.start.max(from)).max(0)).sum()
    }
}
