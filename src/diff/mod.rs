//! Whether a change made a program slower. docs/gate.md states the model in words.
//!
//! Each kind of step is paired with its own (`kinds`) and laid out as a `sheet`, whose steps `sizes` brings to one
//! size. One `estimate` then judges every part of it: the kernels (`gpu`), the idle time (`host`), and what gate.toml
//! names (`checks`). `verdict` adds up what counts.

mod baseline;
mod basis;
mod both;
mod caveats;
mod checks;
mod clocks;
mod config;
mod describe;
mod estimate;
mod families;
mod format_1;
mod gpu;
mod host;
mod kernels;
mod kinds;
mod machine;
mod memory;
mod outside;
mod recording;
mod refuse;
mod report;
mod rules;
mod sentence;
mod sheet;
mod shifts;
mod side;
mod sites;
mod sizes;
mod stalls;
mod verdict;

pub use baseline::Baseline;
pub use basis::{Basis, with_common_steps};
pub use both::Both;
pub use config::{Config, Percent};
pub use estimate::FEWEST_RUNS;
pub use recording::Recording;
pub use report::{Cause, CauseKind, Change, Diff, Fate, KindVerdict, Shift, Verdict};
pub use side::Side;

use crate::error::problem;
use crate::model::{Diagnostic, Warning};
use anyhow::Result;
use both::Which;
use kernels::Kernels;
use kinds::Pair;
use report::Described;
use sheet::{Sheet, Terms};
use shifts::Shifts;
use sites::Sites;
use verdict::{Judged, Outcome};

fn terms<'a>(sides: Both<&'a Side>, basis: Basis, config: &Config) -> Result<Terms<'a>> {
    let mut names = sides.base.names.clone();
    names.ignore.extend_from_slice(&config.ignore);
    if let Some(empty) = sides.into_iter().find(|side| !side.has_work(&names, false)) {
        let hint = "An empty side is no speed-up. Check the filters, and that the recording ran its kernels.";
        return Err(problem(Diagnostic::NoData, format!("{} has no GPU work to compare", empty.name), hint));
    }
    Ok(Terms {
        kernels: Kernels::of(sides),
        sites: Sites::of(&sides.map(|side| side.profiles().flat_map(|profile| &profile.places).collect())),
        names,
        has_format_1: sides.any(Side::is_format_1),
        has_same_overhead: !sides.map(Side::has_lines).differ(),
        needs_both_sides: basis == Basis::Launch,
    })
}

/// The pairs that `--kind` and gate.toml leave.
fn selected<'a>(sides: Both<&'a Side>, basis: Basis, config: &Config) -> Result<Vec<Pair<'a>>> {
    let mut pairs = kinds::pairs(sides, basis);
    pairs.retain(|pair| !config.kind_rule(pair.name).is_some_and(|rule| rule.ignore));
    if let Some(name) = &sides.base.names.kind {
        pairs.retain(|pair| pair.is_named(name));
    }
    if !pairs.iter().any(Pair::is_on_both_sides) {
        let message = "no kind of step is left that both sides have";
        let hint =
            "`dbg gpu steps` lists a session's kinds. Check --kind, and the [[kind]] rules in gate.toml.";
        return Err(problem(Diagnostic::NoData, message, hint));
    }
    Ok(pairs)
}

pub fn compare(sides: Both<&Side>, config: &Config) -> Result<Diff> {
    let mut warnings: Vec<Warning> = sides.into_iter().flat_map(Side::labelled_warnings).collect();
    let basis = basis::choose(sides, &mut warnings);
    let terms = terms(sides, basis, config)?;
    let pairs = selected(sides, basis, config)?;
    let sheets: Vec<(&Pair, Sheet)> =
        pairs.iter().filter_map(|pair| Some((pair, pair.sheet(&terms)?))).collect();
    let plain_sheets: Vec<&Sheet> = sheets.iter().map(|(_, sheet)| sheet).collect();
    let config = &rules::applicable(config, &plain_sheets, &mut warnings);
    rules::warn_of_unused(sides, config, &mut warnings);

    // `--focus` asks about some kernels alone.
    let is_whole = terms.names.focus.is_empty();
    let judges_host = is_whole && refuse::is_host_comparable(sides, &mut warnings);
    let mut kinds: Vec<Judged> =
        sheets.iter().map(|(pair, sheet)| Judged::of(pair, sheet, judges_host, config)).collect();
    if is_whole && !terms.has_format_1 {
        verdict::judge_frequencies(&mut kinds, &pairs, &terms, config, &mut warnings);
    }
    let mut checks = checks::thresholds(&kinds, config);
    // A budget is about the new side as it ran, whatever the base.
    let as_ran = pairs.iter().filter_map(|pair| Some((pair, pair.sheet_of(Which::New, &terms)?)));
    checks.extend(checks::budgets(as_ran, sides.new, config));
    let memory = if is_whole { memory::judge(sides, &plain_sheets, config) } else { None };

    let mut outcome = Outcome::of(&kinds, memory, &checks);
    let reasons = refuse::reasons(sides, basis, &kinds, &outcome, config);
    if reasons.is_empty() || config.force {
        warnings.extend(caveats::all(sides, basis, &kinds, &outcome, config));
        let forced = |reason: &Warning| {
            Warning::new(Diagnostic::Forced, format!("Compared although {}", reason.message))
        };
        warnings.extend(reasons.iter().map(forced));
    } else {
        outcome.verdict = Verdict::Inconclusive;
    }

    let lead = outcome.lead;
    let Shifts { phases, regions, ops, modules, lines } = Shifts::of(lead.sheet);
    Ok(Diff {
        verdict: outcome.verdict,
        message: sentence::of(&outcome, basis, &checks, &reasons),
        basis,
        threshold_pct: config.threshold(),
        base: Described::of(sides.base, &lead.pair.sides.base.profiles),
        new: Described::of(sides.new, &lead.pair.sides.new.profiles),
        step_kind: lead.pair.name.map(str::to_owned),
        gpu: lead.gpu.total,
        step: lead.host.as_ref().map(|host| host.step),
        causes: outcome.causes(),
        phases,
        regions,
        ops,
        modules,
        lines,
        kinds: verdict::by_kind(&pairs, &kinds, outcome.verdict),
        checks,
        reasons,
        kernels: lead.gpu.rows.clone(),
        warnings,
    })
}
