//! What makes two sides incomparable.

use super::basis::{self, Basis, SAME_LENGTH, launch_ratio, other_unit};
use super::both::Both;
use super::clocks::other_clocks;
use super::config::Config;
use super::machine::{ReadClock, shared_gpu};
use super::report::Verdict;
use super::sentence::step_word;
use super::side::Side;
use super::verdict::{Judged, Outcome};
use crate::analysis::profile::Profile;
use crate::model::{Diagnostic, Source, Warning};
use crate::units::percent;
use std::collections::BTreeSet;

/// Even a rewrite keeps some of a program's kernels; two programs share only a library's small ones.
const SHARED: f64 = 0.2;
const SAVE_AGAIN: &str = "Save it again with `dbg gpu save NAME --summary --force`.";

pub fn reasons(
    sides: Both<&Side>,
    basis: Basis,
    kinds: &[Judged],
    outcome: &Outcome,
    config: &Config,
) -> Vec<Warning> {
    let plain = [other_gpu(sides), other_source(sides), other_ranks(sides), other_program(sides, kinds)];
    let mut reasons: Vec<Warning> = plain.into_iter().flatten().collect();
    reasons.extend(sides.into_iter().filter_map(|side| loss(side, basis)));
    reasons.extend(sides.into_iter().filter_map(|side| shared_gpu(side, outcome)));
    if reasons.is_empty() {
        let reason = other_length(sides, basis).or_else(|| other_steps(sides, basis));
        reasons.extend(reason.or_else(|| other_sizes(outcome)).or_else(|| clock(sides, kinds, config)));
    }
    reasons
}

/// Warns if it is not.
pub fn is_host_comparable(sides: Both<&Side>, warnings: &mut Vec<Warning>) -> bool {
    let differ = |has: fn(&Profile) -> bool| {
        sides.into_iter().flat_map(Side::profiles).any(|profile| has(profile) != has(sides.base.first()))
    };
    let why = if sides.map(|side| side.first().source).differ() {
        "The sides were recorded by different tools"
    } else if differ(|profile| profile.lacks_calls) {
        "Only some of the runs have the host's calls"
    } else if differ(|profile| profile.host_inflated) {
        "Only some of the runs recorded operators, which slows the host down"
    } else {
        return true;
    };
    let message = format!("{why}, so only GPU work is compared, and not syncs or idle time.");
    warnings.push(Warning::new(Diagnostic::HostNotCompared, message));
    false
}

/// By the driver's readings, and only without them by how the kernels moved. A clock explains no change in the host,
/// so it does not matter where that is the larger one.
fn clock(sides: Both<&Side>, kinds: &[Judged], config: &Config) -> Option<Warning> {
    let host_ns = |kind: &Judged| kind.host.as_ref().map_or(0.0, |host| host.net_ns);
    let moved = || kinds.iter().filter(|kind| kind.gpu.net_ns.abs() > host_ns(kind).abs());
    moved().next()?;
    let Some(clock) = ReadClock::of(sides) else {
        return other_clocks(&Vec::from_iter(kinds.iter().map(|kind| &kind.kernels)), config);
    };
    let mut counting = moved().flat_map(|kind| &kind.gpu.causes).filter(|cause| cause.counts).peekable();
    let is_explained =
        counting.peek().is_some() && counting.all(|cause| clock.explains(cause.change.both(), config));
    let message =
        format!("the {}. That is enough to explain the change in the kernels' time.", clock.phrase());
    is_explained.then(|| Warning::new(Diagnostic::OtherClocks, message))
}

fn other_sizes(outcome: &Outcome) -> Option<Warning> {
    let lead = outcome.lead;
    let size = lead.sheet.size().levels();
    let message = format!(
        "the new side's {}s are {:.2} times as large, and none is near the size of one of the base. Give both runs like inputs.",
        step_word(lead.pair.name),
        size.new / size.base
    );
    let is_open = outcome.verdict != Verdict::Regressed && lead.verdict() == Verdict::Inconclusive;
    is_open.then(|| Warning::new(Diagnostic::OtherSizes, message))
}

fn loss(side: &Side, basis: Basis) -> Option<Warning> {
    let loss = side.profiles().find_map(|profile| profile.loss(basis == Basis::Step))?;
    Some(match loss.code {
        Diagnostic::TargetFailed => Warning::new(
            Diagnostic::FailedRun,
            format!("the program failed while {} was recorded.", side.name),
        ),
        _ => {
            Warning::new(Diagnostic::LostRecords, format!("{} has lost records: {}", side.name, loss.message))
        }
    })
}

fn other_gpu(sides: Both<&Side>) -> Option<Warning> {
    let models = sides.map(|side| {
        let models: BTreeSet<&str> =
            side.profiles().flat_map(|profile| &profile.gpus).map(String::as_str).collect();
        Vec::from_iter(models).join(" and ")
    });
    let are_known = !models.base.is_empty() && !models.new.is_empty();
    let message = format!("they ran on different GPUs: {} against {}.", models.base, models.new);
    (are_known && models.differ()).then(|| Warning::new(Diagnostic::OtherGpu, message))
}

fn other_ranks(sides: Both<&Side>) -> Option<Warning> {
    let counts = || sides.into_iter().flat_map(|side| &side.runs).map(Vec::len);
    let fewest = counts().min()?;
    let most = counts().max()?;
    let message = format!("some runs have {most} ranks and others {fewest}. --rank compares one of them.");
    (fewest != most).then(|| Warning::new(Diagnostic::OtherRanks, message))
}

/// One side is known to loop, so its totals depend on how long it ran.
fn other_length(sides: Both<&Side>, basis: Basis) -> Option<Warning> {
    if basis != Basis::Total || !sides.map(|side| side.first().steps().is_some()).differ() {
        return None;
    }
    let ratio = launch_ratio(sides, Basis::Total)?;
    let message = format!(
        "only one has steps, and the new one launches the same kernels {ratio:.2} times as often. --step names the steps."
    );
    (!SAME_LENGTH.contains(&ratio)).then(|| Warning::new(Diagnostic::OtherLength, message))
}

fn other_steps(sides: Both<&Side>, basis: Basis) -> Option<Warning> {
    if sides.all(|side| side.first().steps().is_some()) && basis::common_kind(sides).is_none() {
        let Both { base, new } = sides.map(|side| &side.first().kinds[0].kind);
        let message =
            format!("one has {base} steps and the other {new} steps, and no kind of step is in both.");
        return Some(Warning::new(Diagnostic::OtherSteps, message));
    }
    if basis != Basis::Step {
        return None;
    }
    if basis::lacks_sizes(sides) {
        let message = format!(
            "one is a summary of an earlier release, which did not keep the sizes of its steps. {SAVE_AGAIN}"
        );
        return Some(Warning::new(Diagnostic::OtherVersion, message));
    }
    let ratio = other_unit(sides)?;
    if sides.map(|side| side.derived_version).differ() {
        let message = format!(
            "one is a summary of another release, which counted steps in another way: the new side's have {ratio:.2} times the launches. {SAVE_AGAIN}"
        );
        return Some(Warning::new(Diagnostic::OtherVersion, message));
    }
    let Both { base, new } = sides.map(|side| match side.step_region() {
        Some(region) => format!("{region:?}"),
        None => "the period of the launches".to_owned(),
    });
    let message = format!(
        "a step is {base} before and {new} after, with {ratio:.2} times the launches. --step names a region that both have; a summary takes it when it is saved."
    );
    Some(Warning::new(Diagnostic::OtherSteps, message))
}

fn other_source(sides: Both<&Side>) -> Option<Warning> {
    let held = sides.map(|side| match side.first().source {
        Source::Ncu => "times from counter replay",
        Source::Bench => "a benchmark of single kernels",
        _ => "a timeline",
    });
    let message =
        format!("one holds {} and the other {}, which measure different things.", held.base, held.new);
    held.differ().then(|| Warning::new(Diagnostic::OtherSource, message))
}

fn other_program(sides: Both<&Side>, kinds: &[Judged]) -> Option<Warning> {
    let commands = sides.try_map(|side| side.first().command.as_ref());
    if commands.is_some_and(|commands| !commands.differ()) {
        return None;
    }
    let shared = kinds.iter().map(|kind| kind.shared).reduce(f64::max)?;
    let message = format!(
        "they seem to be different programs: the kernels that they share take {} of the time.",
        percent(100.0 * shared)
    );
    (shared < SHARED).then(|| Warning::new(Diagnostic::OtherProgram, message))
}
