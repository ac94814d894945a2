//! Warnings about large changes that the rule does not judge, so that no verdict hides one.

use super::basis::Basis;
use super::both::Both;
use super::config::Config;
use super::machine::ReadClock;
use super::outside;
use super::report::{Cause, CauseKind, Verdict};
use super::sentence::step_word;
use super::side::Side;
use super::verdict::{Judged, Outcome};
use crate::analysis::judged::StepSummary;
use crate::analysis::profile::Profile;
use crate::model::{Diagnostic, Kind, Ns, Warning};
use crate::units::{count, percent, signed_time, time};

/// A change that is not judged is worth a warning from this share of the work on.
const NOTABLE_PCT: f64 = 5.0;

pub fn all(
    sides: Both<&Side>,
    basis: Basis,
    kinds: &[Judged],
    outcome: &Outcome,
    config: &Config,
) -> Vec<Warning> {
    let mut warnings = Vec::from_iter(other_method(sides));
    warnings.extend(other_clocks(sides, config));
    for kind in kinds {
        let config = &config.for_kind(kind.pair.name);
        let notable_ns = NOTABLE_PCT.max(config.threshold()) / 100.0 * kind.gpu.total.before_ns as f64;
        let is_notable = |ns: Ns| ns as f64 >= notable_ns.max(1.0);
        warnings.extend(step_not_judged(kind, sides.base.is_partial || !config.ignore.is_empty()));
        warnings.extend(
            kind.gpu.doubted.iter().filter(|cause| is_notable(cause.change.delta_ns.abs())).map(not_judged),
        );
        let left_out_ns = kind.sheet.left_out_ns as Ns;
        warnings.extend(is_notable(left_out_ns.abs()).then(|| rare_work(left_out_ns)));
        warnings.extend(other_sizes(kind, config));
        warnings.extend(too_noisy(kind, config));
        warnings.extend(outweighed(kind, outcome));
        warnings.extend(less_overlap(kind, is_notable));
    }
    if basis == Basis::Step {
        warnings.extend(outside::warning(sides.map(Side::first), NOTABLE_PCT));
        warnings.extend(inferred_steps(sides.map(Side::first)));
    }
    warnings
}

fn step_not_judged(kind: &Judged, is_partial: bool) -> Option<Warning> {
    let step = kind.unjudged_step()?;
    let subject = kind.pair.name.map_or("The run".to_owned(), |name| format!("A {}", step_word(Some(name))));
    let why = if is_partial {
        "it may lie in work that the filters leave out."
    } else if 2 * (step.delta_ns - kind.gpu.total.delta_ns).abs() < step.delta_ns.abs() {
        "most of it is in the GPU's work, but no part of that passes both the threshold and the noise."
    } else {
        "no one place changed by more than a host's pace can from run to run. Three or more runs a side (diff --collect) can settle it."
    };
    let message = format!(
        "{subject} took {} before and {} after ({:+.0}%). That is not judged: {why}",
        time(step.before_ns),
        time(step.after_ns),
        step.pct()
    );
    Some(Warning::new(Diagnostic::StepNotJudged, message))
}

fn other_sizes(kind: &Judged, config: &Config) -> Option<Warning> {
    let size = kind.sheet.size();
    let factor = size.levels().new / size.levels().base;
    let consequence = if kind.sheet.sizes_are_apart() {
        "That is too far apart to compare their GPU work."
    } else if size.differs_by(config.least_change(size.levels())) {
        "They are compared at equal size, so if the change made them larger, as more padding does, that is not judged."
    } else {
        return None;
    };
    let message = format!(
        "The new side's {}s are {factor:.2} times as large. {consequence}",
        step_word(kind.pair.name)
    );
    Some(Warning::new(Diagnostic::OtherSizes, message))
}

/// Noise falls with the root of the number of steps.
fn too_noisy(kind: &Judged, config: &Config) -> Option<Warning> {
    let kernels = &kind.gpu.kernels;
    let least_ns = config.least_change(kernels.levels());
    if kind.verdict() != Verdict::Unchanged || least_ns == 0.0 {
        return None;
    }
    let word = step_word(kind.pair.name);
    let message = match kernels.resolution() {
        None => format!(
            "There are too few {word}s of differing sizes to tell a change from their noise. Record more."
        ),
        Some(ns) if ns > least_ns => {
            let steps = kind.sheet.fewest_steps().map(|steps| steps as f64).least();
            format!(
                "A change of {} could hide in the noise of the {word}s: only one of {} or more would show. About {} steady steps a side would settle it.",
                percent(config.threshold()),
                percent(100.0 * ns / kernels.levels().least()),
                count(kernels.steps_to_show(least_ns, steps))
            )
        }
        Some(_) => return None,
    };
    Some(Warning::new(Diagnostic::TooNoisy, message))
}

fn outweighed(kind: &Judged, outcome: &Outcome) -> Option<Warning> {
    let message = format!(
        "Each {} lost time ({}), but the other kinds gained more. A [[kind]] threshold in gate.toml gates on it alone.",
        step_word(kind.pair.name),
        signed_time(kind.net_ns() as Ns)
    );
    let is_hidden = kind.verdict() == Verdict::Regressed && outcome.verdict != Verdict::Regressed;
    is_hidden.then(|| Warning::new(Diagnostic::Outweighed, message))
}

fn other_clocks(sides: Both<&Side>, config: &Config) -> Option<Warning> {
    let clock = ReadClock::of(sides).filter(|clock| clock.differs(config))?;
    let message = format!("The {}. That may hide a change of its size, or add to one.", clock.phrase());
    Some(Warning::new(Diagnostic::OtherClocks, message))
}

fn other_method(sides: Both<&Side>) -> Option<Warning> {
    let methods = ["bench_timer", "bench_cache"].map(|key| sides.try_map(|side| side.meta.get(key)));
    let Both { base, new } = methods.into_iter().flatten().find(Both::differ)?;
    Some(Warning::new(
        Diagnostic::OtherMethod,
        format!("The benchmarks were timed differently: {base} against {new}."),
    ))
}

fn not_judged(cause: &Cause) -> Warning {
    let why = match cause.kind {
        CauseKind::Transfer => "its bytes and count did not, and the speed of a copy is the machine's",
        _ => "its count did not, and a collective mostly waits for other ranks",
    };
    let message = format!(
        "{} went from {} to {}. That is not judged: {why}. A threshold for it in gate.toml would gate on it, and three runs a side on the step time.",
        cause.short_name,
        time(cause.change.before_ns),
        time(cause.change.after_ns)
    );
    Warning::new(Diagnostic::NotJudged, message)
}

fn rare_work(delta_ns: Ns) -> Warning {
    let message = format!(
        "A few steps of the {} side do more work, {} per mean step. That is not judged: the other run may be too short to have such a step.",
        if delta_ns > 0 { "new" } else { "base" },
        time(delta_ns.abs())
    );
    Warning::new(Diagnostic::RareWork, message)
}

/// Launches alone cannot tell a longer run from one pass through more layers.
fn inferred_steps(profiles: Both<&Profile>) -> Option<Warning> {
    let is_inferred = |steps: &&StepSummary| {
        steps.region.is_none() && steps.kind.as_ref().is_none_or(|kind| kind == Kind::STEP)
    };
    let counts = profiles.try_map(|profile| profile.steps().filter(is_inferred))?.map(|steps| steps.count);
    let message = format!(
        "The launches repeat {} times before and {} times after, which is taken for the length of the run. If those are the layers of one pass, mark each pass with a region named step.",
        counts.base, counts.new
    );
    counts.differ().then(|| Warning::new(Diagnostic::InferredSteps, message))
}

/// The rule adds up the streams' times, which stay the same when they stop running side by side.
fn less_overlap(kind: &Judged, is_notable: impl Fn(Ns) -> bool) -> Option<Warning> {
    let busy_ns =
        kind.pair.sides.as_ref().try_map(|own| Some(own.profiles.first()?.steps.as_ref()?.gpu_ns))?;
    let overlap_ns = kind.gpu.total.both().zip(busy_ns).map(|(sum_ns, busy_ns)| sum_ns as Ns - busy_ns);
    let message = format!(
        "Less work runs side by side, so the GPU is busy for {} of a step instead of {}. Three runs a side would gate on step time.",
        time(busy_ns.new),
        time(busy_ns.base)
    );
    // Under `--region` the sums are of a part of the work, and so less than the busy time.
    let had_overlap = is_notable(overlap_ns.base) && !kind.sheet.is_equalised();
    let has_lost_it = is_notable(busy_ns.new - busy_ns.base) && is_notable(overlap_ns.base - overlap_ns.new);
    (had_overlap && has_lost_it).then(|| Warning::new(Diagnostic::LessOverlap, message))
}
