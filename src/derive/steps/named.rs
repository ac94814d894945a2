//! Steps from the region that the user named. One that holds most of the work is the step. A shorter one
//! is a marker, and a step runs from one to the next.

use super::candidate::{Candidate, Evidence};
use super::families::{Call, Families, Family};
use super::parts::Part;
use super::sequence::Sequence;
use crate::derive::family::family;
use crate::error::problem;
use crate::model::*;
use anyhow::Result;

const MOST_SUGGESTIONS: usize = 10;

fn find<'a>(layer: &'a Layer, wanted: &str) -> Result<Family<'a>> {
    let is_exact = |name: &str| name.eq_ignore_ascii_case(wanted);
    let is_named = |label: &Label| label.kind == RangeKind::Region && contains_text(&label.name, wanted);
    // With --ops, PyTorch's own regions come as operators.
    let kind = if layer.labels.rows().iter().any(is_named) { RangeKind::Region } else { RangeKind::Operator };
    let name_of = |label: &'a Label| {
        let name = if is_exact(&label.name) { &label.name } else { family(&label.name) };
        (label.kind == RangeKind::Region || label.kind == kind && contains_text(name, wanted)).then_some(name)
    };
    let mut families = Families::of(layer, &name_of).list;
    families.retain(|family| !family.calls.is_empty());
    if families.iter().any(|family| contains_text(family.name, wanted)) {
        families.retain(|family| contains_text(family.name, wanted));
        let only = (families.len() == 1).then_some(0);
        if let Some(at) = families.iter().position(|family| is_exact(family.name)).or(only) {
            return Ok(families.swap_remove(at));
        }
    }
    let names: Vec<&str> = families.iter().take(MOST_SUGGESTIONS).map(|family| family.name).collect();
    let hint = if names.is_empty() {
        "This recording has no regions. Leave out --step to find the steps in the launches.".to_owned()
    } else {
        format!("Choose one of: {}.", names.join(", "))
    };
    Err(problem(
        Diagnostic::UnknownName,
        format!("--step {wanted:?} names no single region with a timeline"),
        hint,
    ))
}

/// Whether most of the kernel time from the first call to the last lies between them.
fn is_marker(evidence: &Evidence, steps: &Segments) -> bool {
    let first = steps.list.rows().iter().map(|step| step.start).min().unwrap_or(0);
    let last = steps.list.rows().iter().map(|step| step.end).max().unwrap_or(0);
    let mut surplus_ns = 0;
    evidence.visit(steps, |work, step| {
        if (first..last).contains(&work.call) && !evidence.layer.activity(work.variant).moves_data() {
            surplus_ns += if step.is_some() { -work.duration } else { work.duration };
        }
    });
    surplus_ns > 0
}

/// Markers end their steps if little follows the last one, and else begin them.
fn between_markers(sequence: &Sequence, calls: &[Call], kind: KindId) -> Vec<Segment> {
    let [first, .., last] = calls else { return calls.iter().map(|call| call.as_step(kind)).collect() };
    let ends: Vec<usize> = calls.iter().map(|call| sequence.position(call.end)).collect();
    let usual = (sequence.position(last.start) - sequence.position(first.start)) / (calls.len() - 1);
    let after_last = sequence.len() - sequence.position(last.end);
    let ends_steps = 2 * after_last < usual || contains_optimizer(sequence, last);
    let mut times: Vec<Ns> =
        calls.iter().map(|call| if ends_steps { call.end } else { call.start }).collect();
    if ends_steps {
        let start = sequence.first_start(&ends).max(ends[0].saturating_sub(usual)).min(sequence.len() - 1);
        times.insert(0, sequence.work(start).call.min(first.start));
    } else {
        let end = (sequence.position(last.start) + usual).min(sequence.len());
        times.push(sequence.time_of(end).max(last.end));
    }
    times.windows(2).map(|step| Segment::step(sequence.pid, step[0], step[1], kind)).collect()
}

fn contains_optimizer(sequence: &Sequence, call: &Call) -> bool {
    let inside = sequence.position(call.start)..sequence.position(call.end);
    inside.into_iter().any(|at| sequence.part(at) == Part::Optimizer)
}

pub fn propose(evidence: &Evidence, wanted: &str) -> Result<Candidate> {
    let family = find(evidence.layer, wanted)?;
    let rule = format!("--step names the region {:?}", family.name);
    let mut candidate = Candidate::new(1.0, rule);
    let kind = candidate.segments.add_kind(family.kind(true));
    candidate.set_steps(family.calls.iter().map(|call| call.as_step(kind)).collect());
    if is_marker(evidence, &candidate.segments) {
        let mut steps = Vec::new();
        for calls in family.calls.chunk_by(|a, b| a.pid == b.pid) {
            if let Some(sequence) = evidence.sequence(calls[0].pid) {
                steps.extend(between_markers(sequence, calls, kind));
            }
        }
        candidate.rule += ", and a step runs from one to the next";
        candidate.segments.kinds[kind].region_encloses = false;
        candidate.set_steps(steps);
    }
    Ok(candidate)
}
