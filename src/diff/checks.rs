//! The thresholds and budgets of `gate.toml`, and the slowest rank. Each stands alone: no gain makes up for it.

use super::both::{Both, Which};
use super::config::{Budget, Config, Rule, Subject};
use super::kinds::Pair;
use super::report::{Check, Verdict};
use super::rules::is_under_general_rule;
use super::sentence::step_word;
use super::sheet::{Cell, Cells, Sheet, sum};
use super::side::Side;
use super::verdict::Judged;
use super::{host, memory};
use crate::units::{bytes, mean_count, percent, signed_time, time};

fn show_time(ns: f64) -> String {
    time(ns.round() as i64)
}

fn show_bytes(count: f64) -> String {
    bytes(count as u64)
}

/// A region or a module does not answer for the kernels that are ignored.
fn ruled<'s, 'a>(sheet: &'s Sheet<'a>, subject: Subject, rule: &Rule, config: &Config) -> Cells<'s, 'a> {
    let is_ignored =
        |cell: &Cell| config.kernel.iter().any(|own| own.ignore && Subject::Kernel.holds(own, cell));
    sheet.select(|cell| subject.holds(rule, cell) && (subject == Subject::Kernel || !is_ignored(cell)))
}

/// ` in eval steps`, or nothing for the main kind.
fn in_kind(pair: &Pair) -> String {
    if pair.is_main() { String::new() } else { format!(" in {}s", step_word(pair.name)) }
}

fn threshold(kind: &Judged, subject: Subject, rule: &Rule, config: &Config) -> Option<Check> {
    let time = kind.sheet.gpu_time(&ruled(kind.sheet, subject, rule, config));
    let least_ns = rule.least_ns(time.levels())?;
    let passed = !(time.slower() == Which::New && time.differs_by(least_ns));
    let subject = format!("{subject} {}{}", rule.name, in_kind(kind.pair));
    let Both { base, new } = time.levels().map(show_time);
    let side = if passed { "within" } else { "past" };
    let message = format!(
        "{subject} went from {base} to {new}, {side} its threshold of {}",
        percent(rule.threshold?.0)
    );
    let is_known = time.levels().most() > 0.0 && !kind.sheet.sizes_are_apart();
    is_known.then(|| Check { name: format!("{subject} threshold"), passed, message })
}

/// A kind with a threshold of its own is not outweighed by another.
fn kind_threshold(kind: &Judged, config: &Config) -> Option<Check> {
    let threshold = percent(config.kind_rule(kind.pair.name)?.threshold?.0);
    let name = format!("kind {}", kind.pair.name?);
    let passed = kind.verdict() != Verdict::Regressed;
    let message = if passed {
        format!("{name} is within its threshold of {threshold}")
    } else {
        format!(
            "{name} moved by {} a step, past its threshold of {threshold}",
            signed_time(kind.net_ns() as i64)
        )
    };
    Some(Check { name: format!("{name} threshold"), passed, message })
}

/// One slow rank holds up a job, and the mean over many would hide it.
fn slowest_rank(kind: &Judged, config: &Config) -> Option<Check> {
    let sheet = kind.sheet;
    if sheet.processes.len() < 2 || sheet.sizes_are_apart() {
        return None;
    }
    let cells = sheet.select(|cell| cell.row().computes() && is_under_general_rule(cell, config));
    let own_cells = cells.chunk_by(|a, b| a.process == b.process);
    let times: Vec<_> = own_cells
        .map(|own| (own[0].process, sheet.gpu_time_in(own[0].process..own[0].process + 1, own)))
        .collect();
    let (slowest, time) = times.iter().max_by(|(_, a), (_, b)| a.levels().new.total_cmp(&b.levels().new))?;
    // The imbalance is that of all kernels, and says nothing of a few.
    let is_whole = sheet.terms.names.focus.is_empty();
    let imbalance = if is_whole { sheet.parts(Which::Base).next()?.profile.imbalance } else { None };
    let base = times.iter().map(|(_, own)| own.levels().base).fold(0.0, f64::max) * imbalance.unwrap_or(1.0);
    let ns = Both { base, new: time.levels().new };
    let config = config.for_kind(kind.pair.name);
    let is_slower = ns.delta() > 0.0 && config.has_moved(ns) && time.differs_by(config.least_change(ns));

    let rank = sheet.processes[*slowest].parts.new[0].profile.rank;
    let which = rank.map(|rank| format!(" ({rank})")).unwrap_or_default();
    let Both { base, new } = ns.map(show_time);
    let message =
        format!("kernel time{} on the slowest rank{which} rose from {base} to {new}", in_kind(kind.pair));
    is_slower.then(|| Check { name: format!("slowest rank{}", in_kind(kind.pair)), passed: false, message })
}

pub fn thresholds(kinds: &[Judged], config: &Config) -> Vec<Check> {
    let mut checks = Vec::new();
    for kind in kinds {
        checks.extend(config.rules().filter_map(|(subject, rule)| threshold(kind, subject, rule, config)));
        checks.extend(kind_threshold(kind, config));
        checks.extend(slowest_rank(kind, config));
    }
    checks
}

fn budget(subject: &str, value: Option<f64>, limit: f64, show: fn(f64) -> String) -> Check {
    let name = format!("{subject} budget");
    let Some(value) = value else {
        // A budget that silently checks nothing would pass for ever.
        let message = format!(
            "{subject} has a budget, but is not among what was compared; record it or drop the budget"
        );
        return Check { name, passed: false, message };
    };
    let passed = value.round() <= limit;
    let side = if passed { "within" } else { "over" };
    Check {
        name,
        passed,
        message: format!("{subject} is {}, {side} its budget of {}", show(value), show(limit)),
    }
}

/// `within` says which steps `sheet` has, in words.
fn step_budgets(limits: &Budget, sheet: Option<&Sheet>, within: &str, new: &Side) -> Vec<Check> {
    let timed = sheet.filter(|sheet| sheet.has_timeline());
    let gpu_ns = |sheet: &Sheet| sheet.gpu_time(&sheet.select(|_| true)).levels().new;
    let step_ns = |sheet: &Sheet| sheet.wall_time().levels().new;
    let copied =
        |sheet: &Sheet| sum(&sheet.select(|cell| cell.row().name.starts_with("memcpy")), Cell::bytes).new;
    let launches = |sheet: &Sheet| sum(&sheet.select(|cell| cell.row().class.is_some()), Cell::count).new;
    let syncs = |sheet: &Sheet| host::syncs(sheet).new;
    let check = |subject: &str, value, limit, show| budget(&format!("{subject}{within}"), value, limit, show);
    let checks = [
        limits
            .gpu_time
            .map(|limit| check("GPU work", sheet.map(gpu_ns), limit.0, show_time as fn(f64) -> String)),
        limits.step_time.map(|limit| check("step time", timed.map(step_ns), limit.0, show_time)),
        limits.peak_memory.map(|limit| budget("peak memory", memory::most_bytes(new), limit.0, show_bytes)),
        limits
            .transfer_bytes
            .map(|limit| check("the size of transfers", sheet.map(copied), limit.0, show_bytes)),
        limits
            .launches
            .map(|limit| check("the number of launches", sheet.map(launches), limit as f64, mean_count)),
        limits.syncs.map(|limit| check("the number of syncs", timed.map(syncs), limit as f64, mean_count)),
    ];
    checks.into_iter().flatten().collect()
}

/// `kinds` has the new side against itself, the main kind first.
pub fn budgets<'a>(
    kinds: impl Iterator<Item = (&'a Pair<'a>, Sheet<'a>)>,
    new: &Side,
    config: &Config,
) -> Vec<Check> {
    if !config.has_budgets() {
        return Vec::new();
    }
    let kinds: Vec<_> = kinds.collect();
    let mut checks = Vec::new();
    for (subject, rule) in config.rules() {
        let Some(limit) = rule.budget else { continue };
        let times =
            kinds.iter().map(|(_, sheet)| sheet.gpu_time(&ruled(sheet, subject, rule, config)).levels().new);
        let first_ns = times.into_iter().find(|ns| *ns > 0.0);
        checks.push(budget(&format!("{subject} {}", rule.name), first_ns, limit.0, show_time));
    }
    checks.extend(step_budgets(&config.budget, kinds.first().map(|(_, sheet)| sheet), "", new));
    for rule in &config.kind {
        let sheet = kinds.iter().find(|(pair, _)| pair.is_named(&rule.name)).map(|(_, sheet)| sheet);
        // Under `--kind`, the other kinds are not asked about.
        let is_asked = new.names.kind.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&rule.name));
        if let Some(limits) = &rule.budget
            && is_asked
        {
            let within = format!(" per {}", step_word(Some(&rule.name)));
            checks.extend(step_budgets(&limits.0, sheet, &within, new));
        }
    }
    checks
}
