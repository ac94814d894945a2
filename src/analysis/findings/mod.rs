//! Why a program is slow. Each rule prices its finding with times measured in the trace, and no
//! nanosecond of idle time is claimed by two of them. It also says what its fix would change, and a replay
//! with that change gives the forecast.

mod activities;
mod casts;
mod chains;
mod checkpoints;
mod comm;
mod copies;
mod counters;
mod finding;
mod grids;
mod idle;
mod idle_sums;
mod launches;
mod loads;
mod memory;
mod overlap;
mod patterns;
mod place;
mod precision;
mod ranks;
mod slow_kernels;
mod stalls;
mod sync_reasons;
mod syncs;
mod target;
mod throttled;

pub use chains::{chain_text, chains};
pub use counters::{Diagnosis, diagnose};
pub use finding::{Code, Finding};
pub use idle_sums::Idle;
pub use patterns::Patterns;
pub use ranks::straggler;

use super::judged::Judged;
use super::mask::Mask;
use super::replay::{Edit, Replay, Without};
use crate::model::*;
use crate::threads::beside;
use crate::units;
use finding::{Case, Proposal};
use std::cmp::Reverse;

/// A finding about time must be worth this share of what was judged.
const LEAST_SHARE_PCT: f64 = 0.5;

/// A replay takes a pass over all work, so only the largest savings get a forecast.
const MOST_FORECASTS: usize = 12;

/// A forecast this many times what its rule measured needs a word.
const FAR_MORE: f64 = 1.5;

fn matters(finding: &Finding) -> bool {
    finding.code.is_about_memory() || finding.share_pct >= LEAST_SHARE_PCT
}

/// What ended the run comes first, and then memory that grows with the steps, which will. Then comes what should win most.
fn urgency(finding: &Finding) -> f64 {
    match finding.code {
        Code::OutOfMemory => f64::INFINITY,
        Code::Leak if finding.per_step => f64::MAX,
        Code::Leak | Code::Fragmentation => f64::NEG_INFINITY,
        _ => finding.forecast_pct.unwrap_or(finding.share_pct),
    }
}

/// Drops what is too small to matter, and puts the most urgent first.
pub fn ranked(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain(matters);
    findings.sort_by(|a, b| {
        let otherwise =
            (b.saving_ns, a.code, &a.region, &a.message).cmp(&(a.saving_ns, b.code, &b.region, &b.message));
        urgency(b).total_cmp(&urgency(a)).then(otherwise)
    });
    findings
}

/// What a forecast is a share of: the selected part of a mean step, or of the run after its start-up. Like the forecast
/// it is a process's time, which is longer than its mean GPU's where they take turns. `bare_ns` is the unedited replay's.
fn whole_ns(mask: &Mask, judged: &Judged, replay: &Replay, bare_ns: Ns) -> Ns {
    if mask.is_partial() {
        judged.total_ns()
    } else if !judged.per_step {
        // The replay of a long run has only its beginning.
        (bare_ns - judged.start_up_ns).max(judged.total_ns())
    } else if replay.is_whole() {
        bare_ns
    } else {
        (judged.total_ns() as f64 * replay.bare_share().unwrap_or(1.0)) as Ns
    }
}

fn forecast(mask: &Mask, judged: &Judged, replay: &Replay, proposals: &mut [Proposal]) {
    let bare_ns = replay.run(&Edit::default(), Without::Recording);
    let whole_ns = whole_ns(mask, judged, replay, bare_ns);
    for Proposal { finding, edit } in proposals.iter_mut().take(MOST_FORECASTS) {
        let Some(forecast_ns) = edit.as_ref().and_then(|edit| replay.win(edit, bare_ns)) else { continue };
        // A fix to a selected part can win time beyond it.
        let whole_ns = whole_ns.max(forecast_ns);
        finding.forecast_ns = Some(forecast_ns);
        finding.forecast_pct = Some(units::share(forecast_ns, whole_ns));
        // It can also win time that its rule does not see, as when fewer launches relieve the host.
        if forecast_ns > finding.saving_ns {
            if forecast_ns as f64 > FAR_MORE * finding.saving_ns as f64 {
                finding.evidence += " The forecast counts other waits too, which the fix shortens.";
            }
            let recorded_ns = whole_ns.max(judged.total_ns());
            finding.saving_ns = forecast_ns;
            finding.share_pct = finding.share_pct.max(units::share(forecast_ns, recorded_ns));
        }
    }
}

fn with_forecasts(
    mask: &Mask,
    judged: &Judged,
    replay: Option<&Replay>,
    mut proposals: Vec<Proposal>,
) -> Vec<Finding> {
    proposals.retain(|proposal| matters(&proposal.finding));
    proposals.sort_by_key(|proposal| Reverse(proposal.finding.saving_ns));
    if proposals.iter().any(|proposal| proposal.edit.is_some())
        && let Some(replay) = replay
    {
        forecast(mask, judged, replay, &mut proposals);
    }
    proposals.into_iter().map(|proposal| proposal.finding).collect()
}

/// `counters` gives, for each kernel of `layer`, the counters of a profiled launch. Forecasts need the layer's events.
pub fn from_counters(
    layer: &Layer,
    mask: &Mask,
    judged: &Judged,
    counters: &Table<KernelId, Option<Counters>>,
) -> Vec<Finding> {
    let case = Case { layer, mask, judged, patterns: &Patterns::default(), loop_idle_ns: 0 };
    with_forecasts(mask, judged, Replay::sample(layer, mask).as_ref(), counters::proposals(&case, counters))
}

fn about_idle_time(case: &Case, idle: Idle) -> Vec<Proposal> {
    let mut proposals = copies::pageable(case, &idle.staging_ns());
    // Pinning comes first, and claims the same time.
    let pageable_ns = proposals.iter().map(|proposal| proposal.finding.saving_ns).sum();
    proposals.extend(copies::exposed(case, pageable_ns));
    proposals.extend(stalls::garbage_collection(case, &idle.collecting));
    proposals.extend(idle.planned.and_then(|kernel| stalls::new_shapes(case, &idle.planning, kernel)));
    proposals.extend(stalls::graph_break(case, &idle.at_breaks));
    proposals.extend(throttled::throttled(case, &idle.held));
    proposals.extend(idle::findings(case, idle));
    proposals
}

fn about_work(case: &Case) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    for rule in [grids::underfilled, chains::fusible, memory::findings] {
        proposals.extend(rule(case));
    }
    for rule in [
        comm::exposed_comm,
        precision::fp32_matmul,
        slow_kernels::slow_layout,
        slow_kernels::unfused_attention,
        slow_kernels::misaligned_matmul,
        slow_kernels::unfused_optimizer,
        casts::dtype_casts,
        stalls::recompilation,
        throttled::held_clock,
    ] {
        proposals.extend(rule(case));
    }
    if !case.layer.events.counter_samples.is_empty() {
        proposals.retain(|proposal| matters(&proposal.finding));
        proposals.iter_mut().for_each(|proposal| loads::add_evidence(case.layer, proposal));
    }
    proposals
}

/// The gaps in `idle` are of what is judged.
pub(super) fn from_timeline(
    layer: &Layer,
    mask: &Mask,
    judged: &Judged,
    idle: Idle,
    replay: Option<&Replay>,
) -> Vec<Finding> {
    let case = Case { layer, mask, judged, patterns: idle.patterns, loop_idle_ns: idle.in_loops_ns };
    let checkpoint = checkpoints::checkpoint(&case, &idle);
    // A checkpoint's copies and syncs are no findings of their own.
    let rest = idle.checkpoints.as_ref().map(|inside| mask.narrowed(|context| !inside[context]));
    let case = Case { mask: rest.as_ref().unwrap_or(mask), ..case };
    let (of_work, mut proposals) = beside(|| about_work(&case), || about_idle_time(&case, idle));
    proposals.extend(checkpoint);
    proposals.extend(of_work);
    ranked(with_forecasts(mask, judged, replay, proposals))
}
