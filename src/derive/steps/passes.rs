//! Steps of inference, from what a model does once in a pass: it looks its tokens up, and picks the next.
//! Neither depends on the lengths, nor on which experts run.

use super::candidate::{Candidate, Evidence};
use super::kinds;
use super::parts::Part;
use super::sequence::Sequence;
use std::ops::Range;

/// Above a region of any name, which in a program that generates is mostly a request.
pub const TOKEN_TRUST: f64 = 0.85;
pub const PASS_TRUST: f64 = 0.65;
/// A pass has several layers with attention. One would be a layer that looks its experts up, and more
/// than the deepest models have would be a loop after a single lookup.
const ATTENTIONS: std::ops::RangeInclusive<usize> = 2..=300;

fn with_first_start(sequence: &Sequence, mut ends: Vec<usize>) -> Option<Vec<usize>> {
    ends.retain(|end| (0..*end).any(|at| sequence.is_forward(at)));
    if ends.is_empty() || sequence.trains(0..sequence.len()) {
        return None;
    }
    ends.insert(0, sequence.first_start(&ends));
    Some(ends)
}

fn cuts_after(sequence: &Sequence, part: Part) -> Option<Vec<usize>> {
    let ends = sequence.bursts(part).iter().map(|last| sequence.cut_after(*last)).collect();
    with_first_start(sequence, ends)
}

fn has_layers(sequence: &Sequence, step: Range<usize>) -> bool {
    let count = |part| step.clone().filter(|at| sequence.part(*at) == part).count();
    // Without a fused kernel, attention has a softmax. So may the head.
    ATTENTIONS.contains(&count(Part::Attention).max(count(Part::Softmax).saturating_sub(1)))
}

fn most_have_layers(sequence: &Sequence, cuts: &[usize]) -> bool {
    let holding = cuts.windows(2).filter(|step| has_layers(sequence, step[0]..step[1])).count();
    4 * holding > 3 * (cuts.len() - 1)
}

fn cuts_at_picks(sequence: &Sequence) -> Option<Vec<usize>> {
    cuts_after(sequence, Part::Pick)
}

fn cuts_at_beams(sequence: &Sequence) -> Option<Vec<usize>> {
    cuts_after(sequence, Part::TopK).filter(|cuts| most_have_layers(sequence, cuts))
}

fn cuts_at_lookups(sequence: &Sequence) -> Option<Vec<usize>> {
    let lookups = sequence.bursts(Part::Lookup);
    let is_heavy = |at: &usize| sequence.part(*at).is_heavy();
    let attends = |at: usize| matches!(sequence.part(at), Part::Attention | Part::Softmax);
    let mut ends = Vec::new();
    for (lookup, next) in lookups.iter().zip(lookups.iter().skip(1).chain([&sequence.len()])) {
        // A lookup before the first attention, as of T5's position bias, begins no new pass.
        if (*lookup..*next).any(attends) {
            ends.extend((*lookup..*next).rfind(is_heavy).map(|last| sequence.cut_after(last)));
        }
    }
    with_first_start(sequence, ends).filter(|cuts| most_have_layers(sequence, cuts))
}

/// Only a program that generates has tokens: a classifier or a router takes an argmax too.
pub fn propose_tokens(evidence: &Evidence) -> Option<Candidate> {
    let by = |part, rule, cuts: fn(&Sequence) -> Option<Vec<usize>>| {
        if !evidence.parts.has(part) {
            return None;
        }
        let candidate = Candidate::from_cuts(evidence, TOKEN_TRUST, rule, cuts)?;
        kinds::generates(evidence, &candidate.segments).then_some(candidate)
    };
    by(Part::Pick, "a step ends with the choice of a token", cuts_at_picks)
        .or_else(|| by(Part::TopK, "a step ends with the choice of the best beams", cuts_at_beams))
        .or_else(|| by(Part::Lookup, "a step begins with the lookup of its tokens", cuts_at_lookups))
}

pub fn propose_passes(evidence: &Evidence) -> Option<Candidate> {
    if !evidence.parts.has(Part::Lookup) {
        return None;
    }
    Candidate::from_cuts(
        evidence,
        PASS_TRUST,
        "a step is one pass from a lookup through the layers",
        cuts_at_lookups,
    )
}
