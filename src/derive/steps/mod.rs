//! Cuts each process's time into segments. Detectors propose ways to count steps, and [`choose`] takes
//! the one with the best score: how far its evidence is trusted, times the share of the work in its steps.

mod between;
mod candidate;
mod coverage;
mod evaluations;
mod families;
mod kinds;
mod named;
mod optimizer;
mod parts;
mod passes;
mod period;
mod regions;
mod sequence;
mod states;

use crate::error::problem;
use crate::model::*;
use anyhow::Result;
use candidate::{Candidate, Evidence};
use coverage::Coverage;
use parts::Parts;
use serde::{Deserialize, Serialize};

/// Steps must hold more than this share of the GPU's work.
const LEAST_SHARE: f64 = 0.5;

/// What stands for a detector's name where the user named the steps.
const NAMED: &str = "--step";

struct Detector {
    name: &'static str,
    /// The most trust that it gives.
    trust: f64,
    propose: fn(&Evidence) -> Option<Candidate>,
}

/// The most trusted first.
const DETECTORS: [Detector; 7] = [
    Detector { name: "engine", trust: regions::ENGINE_TRUST, propose: regions::propose_engine },
    Detector { name: "single step", trust: regions::STEP_TRUST, propose: regions::propose_single },
    Detector { name: "regions", trust: regions::STEP_TRUST, propose: regions::propose_repeating },
    Detector { name: "tokens", trust: passes::TOKEN_TRUST, propose: passes::propose_tokens },
    Detector { name: "optimizer", trust: optimizer::TRUST, propose: optimizer::propose },
    Detector { name: "passes", trust: passes::PASS_TRUST, propose: passes::propose_passes },
    Detector { name: "launches", trust: period::TRUST, propose: period::propose },
];

/// Overrides of the detection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepChoice {
    pub region: Option<String>,
    /// How many steps are warm-up.
    pub skip: Option<usize>,
}

/// What one detector proposed, and what became of that.
#[derive(Clone, Debug, Serialize)]
pub struct Considered {
    pub detector: &'static str,
    pub rule: String,
    /// "12 train, 9 eval"
    pub steps: String,
    pub trust: f64,
    /// Of the GPU's work, without loading and compiling.
    pub share_pct: f64,
    pub score: f64,
    pub chosen: bool,
    pub reason: &'static str,
}

struct Scored {
    candidate: Candidate,
    considered: Considered,
}

/// Gives a candidate its evaluations and the work between its steps, and scores it.
fn complete(evidence: &Evidence, detector: &'static str, mut candidate: Candidate) -> Scored {
    let is_named = detector == NAMED;
    let mut coverage = Coverage::of(evidence, &candidate.segments);
    if coverage.leaves_out_layers || !candidate.is_marked() {
        evaluations::add(evidence, &mut candidate);
        coverage = Coverage::of(evidence, &candidate.segments);
    }
    // What a region leaves out speaks against it, also where its steps then take that in.
    let share = coverage.share();
    if candidate.is_marked() && !is_named && coverage.has_regular_work_between() {
        between::close_up(&mut candidate.segments);
    }
    between::leave_out_unrecorded(evidence, &mut candidate.segments);
    kinds::name(evidence, &mut candidate.segments);
    let (score, reason) = if is_named {
        (1.0, "")
    } else if !coverage.are_most_steps_working() {
        (0.0, "most of its steps launch nothing")
    } else if share <= LEAST_SHARE {
        (0.0, "most of the work is outside its steps")
    } else {
        (candidate.trust * share, "another has a better score")
    };
    let counts: Vec<String> =
        candidate.counts().iter().map(|(kind, count)| format!("{count} x {kind}")).collect();
    let considered = Considered {
        detector,
        rule: candidate.rule.clone(),
        steps: counts.join(", "),
        trust: candidate.trust,
        share_pct: 100.0 * share,
        score,
        chosen: false,
        reason,
    };
    Scored { candidate, considered }
}

/// A region that counts the same steps as the best candidate knows their names and edges, and so takes its place.
fn choose(scored: &[Scored]) -> Option<(usize, &'static str)> {
    let valid = scored.iter().enumerate().filter(|(_, own)| own.considered.score > 0.0);
    let (at, best) =
        valid.clone().rev().max_by(|(_, a), (_, b)| a.considered.score.total_cmp(&b.considered.score))?;
    let agrees = |own: &Scored| own.candidate.is_marked() && own.candidate.counts_like(&best.candidate);
    match valid.clone().find(|(_, own)| agrees(own)) {
        Some((marked, _)) if !best.candidate.is_marked() => Some((marked, "it agrees with the best score")),
        _ => Some((at, "it has the best score")),
    }
}

fn detect(evidence: &Evidence, choice: &StepChoice, hears_all: bool) -> Result<(Segments, Vec<Considered>)> {
    let mut scored = Vec::new();
    if let Some(name) = &choice.region {
        scored.push(complete(evidence, NAMED, named::propose(evidence, name)?));
    }
    for Detector { name, trust, propose } in DETECTORS {
        let can_win = scored.iter().all(|known: &Scored| known.considered.score < trust);
        if (can_win || hears_all)
            && let Some(candidate) = propose(evidence)
        {
            scored.push(complete(evidence, name, candidate));
        }
    }
    let mut segments = Segments::default();
    if let Some((at, reason)) = choose(&scored) {
        segments = std::mem::take(&mut scored[at].candidate.segments);
        let score = scored[at].considered.score;
        for better in scored.iter_mut().filter(|own| own.considered.score > score) {
            better.considered.reason =
                "a region marks steps that agree with the best score, and knows their edges";
        }
        scored[at].considered.chosen = true;
        scored[at].considered.reason = reason;
    }
    between::fill(evidence, &mut segments);
    Ok((segments, scored.into_iter().map(|own| own.considered).collect()))
}

fn check_skip(segments: &Segments, skip: usize) -> Result<()> {
    let Some(main) = segments.main_kind() else {
        let message = "--skip needs steps, and none were found";
        return Err(problem(Diagnostic::NoSteps, message, "Name their region with --step."));
    };
    let own = || segments.steps().filter(|(_, step)| step.kind == Some(main));
    if !own().any(|(_, step)| step.is_steady()) {
        let message = format!("--skip {skip} leaves none of the {} steps", own().count());
        return Err(problem(Diagnostic::NoSteps, message, "Skip fewer."));
    }
    Ok(())
}

/// Gives the layer its segments, and the work its place in them.
pub fn find(layer: &mut Layer, choice: &StepChoice, hears_all: bool) -> Result<Vec<Considered>> {
    let parts = Parts::of(layer);
    let (segments, considered) = detect(&Evidence::new(layer, &parts), choice, hears_all)?;
    layer.derived.segments = segments;
    layer.place_work(&parts.backlog);
    states::settle(layer, choice.skip);
    if let Some(skip) = choice.skip {
        check_skip(&layer.derived.segments, skip)?;
    }
    Ok(considered)
}
