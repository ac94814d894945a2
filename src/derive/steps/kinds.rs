//! Names the kind of each step by what it does: training, evaluating, a prefill or a decode.

use super::candidate::Evidence;
use super::parts::Part;
use crate::model::*;

/// A prefill of even 8 tokens has grids this many times those of a decode; two decodes differ by a few percent.
const PREFILL_FACTOR: f64 = 1.5;
const SAME_SIZE_FACTOR: f64 = 1.15;

/// What a step launched.
#[derive(Clone, Copy, Default)]
struct Doings {
    trains: bool,
    has_layers: bool,
    looks_up: bool,
    /// PyTorch has a kernel of its own for a lookup of 16 tokens or fewer.
    looks_up_few: bool,
    picks: bool,
    light_launches: u32,
    log_blocks: f64,
}

impl Doings {
    /// The geometric mean of its light grids, which grow with the tokens.
    fn size(&self) -> f64 {
        (self.log_blocks / f64::from(self.light_launches.max(1))).exp()
    }
}

fn doings(evidence: &Evidence, steps: &Segments) -> Vec<Doings> {
    let layer = evidence.layer;
    let log_blocks = layer.variants.map(|variant| Some((variant.activity.shape()?.blocks()? as f64).ln()));
    let mut doings = vec![Doings::default(); steps.list.len()];
    evidence.visit(steps, |work, step| {
        let Some(own) = step.map(|step| &mut doings[step.index()]) else { return };
        own.trains |= evidence.parts.trains(work);
        match evidence.parts.part(work) {
            Part::Product | Part::Attention => own.has_layers = true,
            Part::Lookup => {
                own.looks_up = true;
                own.looks_up_few |= layer.short_name(work.variant).contains("SmallIndex");
            }
            Part::Pick | Part::TopK => own.picks = true,
            Part::Light | Part::Other => {
                own.light_launches += u32::from(log_blocks[work.variant].is_some());
                own.log_blocks += log_blocks[work.variant].unwrap_or(0.0);
            }
            _ => {}
        }
    });
    doings
}

fn holds_for_most<T>(items: &[T], holds: impl Fn(&T) -> bool) -> bool {
    4 * items.iter().filter(|item| holds(item)).count() > 3 * items.len()
}

/// Which steps are prefills, if the steps generate: a large pass now and then, and small ones of one size after it.
fn prefills(steps: &[Doings]) -> Option<Vec<bool>> {
    if steps.len() < 3 || steps.iter().any(|step| step.trains) {
        return None;
    }
    let sizes: Vec<f64> = steps.iter().map(Doings::size).collect();
    let is_prefill = |at: usize| {
        let towers_over =
            |other: usize| sizes.get(other).is_some_and(|size| sizes[at] >= PREFILL_FACTOR * size);
        towers_over(at + 1) && (at == 0 || towers_over(at - 1) || steps[at - 1].looks_up_few)
    };
    let prefills: Vec<bool> = (0..steps.len()).map(is_prefill).collect();
    let decodes: Vec<usize> = (1..steps.len()).filter(|at| !prefills[at - 1] && !prefills[*at]).collect();
    let is_even =
        |at: &usize| sizes[*at].max(sizes[at - 1]) <= SAME_SIZE_FACTOR * sizes[*at].min(sizes[at - 1]);
    // A diffusion model looks up few rows too, for its time step, but picks no token.
    let only_decodes = holds_for_most(steps, |step| step.looks_up_few && step.picks);
    let generates = holds_for_most(steps, |step| step.looks_up && step.has_layers)
        && holds_for_most(&decodes, is_even)
        && (prefills.contains(&true) || only_decodes);
    generates.then_some(prefills)
}

pub fn generates(evidence: &Evidence, steps: &Segments) -> bool {
    prefills(&doings(evidence, steps)).is_some()
}

/// The names of the steps of the first kind, or `None` for those that keep theirs.
fn names(steps: &[Doings]) -> Vec<Option<&'static str>> {
    if let Some(prefills) = prefills(steps) {
        return prefills.iter().map(|is| Some(if *is { Kind::PREFILL } else { Kind::DECODE })).collect();
    }
    if !steps.iter().any(|step| step.trains) {
        return vec![None; steps.len()];
    }
    // A recording may end before a step's backward pass.
    let evaluates = |step: &Doings| step.has_layers && !step.trains;
    let has_evaluations = steps[..steps.len() - 1].iter().any(evaluates);
    steps
        .iter()
        .map(|step| Some(if has_evaluations && evaluates(step) { Kind::EVAL } else { Kind::TRAIN }))
        .collect()
}

/// Renames the steps that a detector looked for.
pub fn name(evidence: &Evidence, segments: &mut Segments) {
    let Some(first) = segments.main_kind() else { return };
    let marked = segments.kinds[first].clone();
    let is_an_engine_s = |region| [Kind::PREFILL, Kind::DECODE, Kind::MIXED].contains(&region);
    if marked.region.as_deref().is_some_and(is_an_engine_s) {
        return;
    }
    let own: Vec<SegmentId> =
        segments.steps().filter(|(_, step)| step.kind == Some(first)).map(|(id, _)| id).collect();
    let all = doings(evidence, segments);
    let own_doings: Vec<Doings> = own.iter().map(|id| all[id.index()]).collect();
    for (id, name) in own.into_iter().zip(names(&own_doings)) {
        if let Some(name) = name {
            let known = segments.kind_named(name);
            let kind = known
                .unwrap_or_else(|| segments.kinds.push(Kind { name: name.to_owned(), ..marked.clone() }));
            segments.list[id].kind = Some(kind);
        }
    }
}
