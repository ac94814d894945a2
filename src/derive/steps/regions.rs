//! Steps from annotations: a serving engine's, or else the outermost region that repeats.
//!
//! Where several outermost regions take turns (`forward`, `backward`, `optimizer`), a step is one
//! round of them. One that repeats on a beat of its own is another kind of step.

use super::candidate::{Candidate, Evidence};
use super::families::{Families, Family};
use crate::derive::family::{PROFILER_STEP, engine_kind, family};
use crate::model::*;
use rustc_hash::FxHashSet;

pub const ENGINE_TRUST: f64 = 0.95;
/// Of a region that says that it is a step.
pub const STEP_TRUST: f64 = 0.9;
/// Of any other, which may be an epoch, a micro-batch or a request.
const REGION_TRUST: f64 = 0.7;
/// Numbered regions are steps only if they do the same thing. `layer1` to `layer4` of one pass do not.
const SAME_WORK_SHARE: f64 = 0.5;
/// A region with less of the kernel time than this, such as logging, is a part of the steps around it.
const OWN_KIND_SHARE: f64 = 0.05;

fn says_step(name: &str) -> bool {
    let name = name.to_lowercase();
    let last_word = name.rsplit(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty());
    matches!(last_word, Some("step" | "profilerstep" | "iter" | "iteration")) && !name.contains("optim")
}

pub fn propose_engine(evidence: &Evidence) -> Option<Candidate> {
    let layer = evidence.layer;
    let kinds = layer.labels.map(|label| engine_kind(&label.name));
    let mut candidate = Candidate::new(ENGINE_TRUST, "a serving engine marks its steps".to_owned());
    let mut steps = Vec::new();
    for range in &layer.events.ranges {
        if let Some(name) = kinds[range.label] {
            let kind = candidate.segments.add_kind(Family { name, ..Family::default() }.kind(true));
            steps.push(Segment::step(layer.threads[range.thread].pid, range.start, range.end, kind));
        }
    }
    steps.sort_by_key(|step| step.pid);
    steps.dedup_by(|later, earlier| later.pid == earlier.pid && later.end <= earlier.end);
    candidate.set_steps(steps);
    (candidate.segments.list.len() > 0).then_some(candidate)
}

/// A recording of a single step that says so. What repeats inside it are its layers.
pub fn propose_single(evidence: &Evidence) -> Option<Candidate> {
    let is_step = |name: &&str| *name == PROFILER_STEP || name.eq_ignore_ascii_case("step");
    let families = Families::of(evidence.layer, &|label| label.user_region().map(family).filter(is_step));
    let only = families.list.first()?;
    if families.list.iter().any(|family| family.count() != 1) {
        return None;
    }
    let mut candidate = Candidate::new(STEP_TRUST, format!("the region {:?} is the one step", only.name));
    let kind = candidate.segments.add_kind(only.kind(true));
    candidate.set_steps(only.calls.iter().map(|call| call.as_step(kind)).collect());
    Some(candidate)
}

/// Whether the steps launch much the same kernels.
fn do_same_work(evidence: &Evidence, steps: &Segments) -> bool {
    let mut last_step = evidence.layer.kernels.map(|_| None);
    let mut seen = FxHashSet::default();
    evidence.visit(steps, |work, step| {
        let Some(kernel) = evidence.layer.activity(work.variant).kernel() else { return };
        if step.is_some() && std::mem::replace(&mut last_step[kernel], step) != step {
            seen.insert((kernel, step));
        }
    });
    let kernels = last_step.rows().iter().flatten().count();
    seen.len() as f64 > SAME_WORK_SHARE * (kernels * steps.list.len()) as f64
}

/// The work for which a family is the outermost region that repeats.
#[derive(Clone, Copy, Default)]
struct Held {
    gpu_ns: Ns,
    kernel_ns: Ns,
    trains: bool,
    has_layers: bool,
}

fn held_work(evidence: &Evidence, families: &Families) -> Vec<Held> {
    let layer = evidence.layer;
    let repeats: Vec<bool> = families.list.iter().map(|own| own.count() > 1 && !own.is_concurrent).collect();
    let repeating = |label| families.of_label[label].filter(|at| repeats[*at]);
    let outermost = layer.derived.contexts.inherit(None, |outer, label| outer.or(repeating(label)));
    let mut held = vec![Held::default(); families.list.len()];
    for work in layer.events.work.iter().filter(|work| evidence.parts.is_evidence(work)) {
        let Some(at) = outermost[work.context] else { continue };
        held[at].gpu_ns += work.duration;
        held[at].kernel_ns += if layer.activity(work.variant).moves_data() { 0 } else { work.duration };
        held[at].has_layers |= evidence.parts.part(work).is_heavy();
        held[at].trains |= evidence.parts.trains(work);
    }
    held
}

pub fn propose_repeating(evidence: &Evidence) -> Option<Candidate> {
    let families = Families::of(evidence.layer, &|label| label.user_region().map(family));
    if families.list.is_empty() {
        return None;
    }
    let held = held_work(evidence, &families);
    let working = families.list.iter().zip(&held).filter(|(_, held)| held.gpu_ns > 0);
    let (heaviest, Held { trains, .. }) =
        working.clone().max_by_key(|(own, held)| (says_step(own.name) && held.trains, held.gpu_ns))?;
    let (round, others): (Vec<_>, Vec<_>) = working.partition(|(own, _)| own.alternates_with(heaviest));
    let (first, _) = round.iter().min_by_key(|(own, _)| own.calls[0].start)?;

    let mut candidate = match round.len() {
        1 if says_step(first.name) => {
            Candidate::new(STEP_TRUST, format!("the region {:?} is a step", first.name))
        }
        1 => {
            Candidate::new(REGION_TRUST, format!("the region {:?} is the outermost that repeats", first.name))
        }
        count => {
            Candidate::new(REGION_TRUST, format!("{count} regions take turns, from {:?} on", first.name))
        }
    };
    let kind = candidate.segments.add_kind(first.kind(round.len() == 1));
    let mut steps: Vec<Segment> = first.calls.iter().map(|call| call.as_step(kind)).collect();
    for (own, _) in &round {
        for (step, call) in steps.iter_mut().zip(&own.calls) {
            step.end = step.end.max(call.end);
        }
    }
    candidate.set_steps(steps);
    if heaviest.members > 1 && heaviest.name != PROFILER_STEP && !do_same_work(evidence, &candidate.segments)
    {
        return None;
    }

    let least_ns = OWN_KIND_SHARE * held.iter().map(|held| held.kernel_ns).sum::<Ns>() as f64;
    let mut steps = candidate.segments.list.rows().to_vec();
    for (own, held) in others {
        let is_apart = own.calls.iter().all(|call| candidate.segments.at(call.pid, call.start).is_none());
        let is_of_training = held.trains || contains_text(own.name, "optim");
        // An evaluation is cut into its batches later.
        let evaluates = *trains && held.has_layers;
        if is_apart && held.kernel_ns as f64 >= least_ns && !is_of_training && !evaluates {
            let kind = candidate.segments.add_kind(own.kind(true));
            steps.extend(own.calls.iter().map(|call| call.as_step(kind)));
        }
    }
    candidate.set_steps(steps);
    Some(candidate)
}
