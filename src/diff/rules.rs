//! The checks that `gate.toml` adds. Each stands alone: no gain elsewhere makes up for it.

use super::amounts::{Amount, Amounts};
use super::config::Rule;
use super::pair::Pair;
use super::samples::is_beyond_spread;
use super::{Basis, Check, Config, Side};
use crate::analysis::mask::contains_text;
use crate::model::Warning;
use crate::units::{bytes, mean_count, percent, time};

fn is_named(pair: &Pair, rule: &Rule) -> bool {
    [pair.before, pair.after].iter().flatten().any(|amount| amount.is_named(&rule.name))
}

fn is_over_threshold(rule: &Rule, [before, after]: [f64; 2]) -> bool {
    rule.threshold.is_some_and(|threshold| {
        !rule.ignore && after > before && after - before >= threshold.0 / 100.0 * before
    })
}

/// Whether a row by itself is over the threshold of a rule that names it.
pub fn breaks_a_rule(pair: &Pair, config: &Config) -> bool {
    config.kernel.iter().any(|rule| is_named(pair, rule) && is_over_threshold(rule, pair.ns()))
}

fn budget(subject: &str, value: Option<f64>, limit: f64, show: impl Fn(f64) -> String) -> Check {
    let (passed, message) = match value {
        Some(value) if value <= limit => {
            (true, format!("{subject} is {}, within its budget of {}", show(value), show(limit)))
        }
        Some(value) => (false, format!("{subject} is {}, over its budget of {}", show(value), show(limit))),
        // A budget that silently checks nothing would pass for ever.
        None => (
            false,
            format!(
                "{subject} has a budget, but is not among what was compared; record it or drop the budget"
            ),
        ),
    };
    Check { name: format!("{subject} budget"), passed, message }
}

fn show_time(ns: f64) -> String {
    time(ns.round() as i64)
}

fn of_rule(
    subject: String,
    rule: &Rule,
    [before, after]: [f64; 2],
    is_beyond_spread: bool,
) -> impl Iterator<Item = Check> {
    let by_threshold = rule.threshold.filter(|_| !rule.ignore).map(|threshold| {
        let passed = !(is_over_threshold(rule, [before, after]) && is_beyond_spread);
        let side = if passed { "within" } else { "past" };
        let message = format!(
            "{subject} went from {} to {}, {side} its threshold of {}",
            show_time(before),
            show_time(after),
            percent(threshold.0)
        );
        Check { name: format!("{subject} threshold"), passed, message }
    });
    by_threshold.into_iter().chain(rule.budget.map(|limit| budget(&subject, Some(after), limit.0, show_time)))
}

/// One slow rank holds up a job, and the mean over many would hide it.
pub fn slowest_rank(sides: [&Side; 2], basis: Basis, config: &Config) -> Option<Check> {
    let [before, after] = sides.map(|side| super::amounts::slowest_rank(side, basis, config));
    let has_own_rules = config.kernel.iter().chain(&config.region).any(Rule::replaces_general_rule);
    let is_slower = after.mean() > before.mean()
        && config.has_moved(before.mean(), after.mean())
        && is_beyond_spread(&before, &after);
    let message = format!(
        "kernel time on the slowest rank rose from {} to {}",
        show_time(before.mean()),
        show_time(after.mean())
    );
    (sides[1].runs[0].len() > 1 && is_slower && !has_own_rules).then(|| Check {
        name: "slowest rank".to_owned(),
        passed: false,
        message,
    })
}

pub fn check(pairs: &[Pair], after: &Amounts, config: &Config, warnings: &mut Vec<Warning>) -> Vec<Check> {
    let mut checks = Vec::new();
    let rules = config
        .kernel
        .iter()
        .map(|rule| ("kernel", rule))
        .chain(config.region.iter().map(|rule| ("region", rule)));
    for (kind, rule) in rules {
        let mut sums: [super::samples::Samples; 2] = Default::default();
        for pair in pairs.iter().filter(|pair| kind == "region" || is_named(pair, rule)) {
            let share = |amount: &Amount| {
                amount.ns_within(|region| contains_text(region, &rule.name))
                    / amount.ns.mean().max(f64::MIN_POSITIVE)
            };
            let (shares, samples) =
                (if kind == "region" { pair.both(share) } else { [1.0; 2] }, pair.samples());
            (0..2).for_each(|side| sums[side].add(&samples[side], shares[side]));
        }
        match sums.each_ref().map(|sum| sum.mean()) {
            [0.0, 0.0] if rule.budget.is_some() => {
                checks.push(budget(&format!("{kind} {}", rule.name), None, 0.0, show_time))
            }
            [0.0, 0.0] => warnings.push(Warning::new(
                "unused_rule",
                format!("The rule for the {kind} {:?} matches nothing.", rule.name),
            )),
            means => checks.extend(of_rule(
                format!("{kind} {}", rule.name),
                rule,
                means,
                is_beyond_spread(&sums[0], &sums[1]),
            )),
        }
    }
    let limits = &config.budget;
    let host = |value| after.host(value).map(|runs| runs.mean());
    let copied = after
        .rows
        .iter()
        .filter(|amount| amount.row.name.starts_with("memcpy"))
        .map(|amount| amount.bytes)
        .sum();
    let show_bytes = |count: f64| bytes(count as u64);
    checks.extend(limits.gpu_time.map(|limit| budget("GPU work", Some(after.gpu_ns()), limit.0, show_time)));
    checks.extend(
        limits.step_time.map(|limit| budget("step time", host(|host| host.wall_ns), limit.0, show_time)),
    );
    checks.extend(limits.peak_memory.map(|limit| {
        budget("peak memory", after.peak_bytes.as_ref().map(|runs| runs.most()), limit.0, show_bytes)
    }));
    checks.extend(
        limits.transfer_bytes.map(|limit| budget("the size of transfers", Some(copied), limit.0, show_bytes)),
    );
    checks.extend(limits.launches.map(|limit| {
        budget("the number of launches", Some(after.launches(|_| 1.0).round()), limit as f64, mean_count)
    }));
    checks.extend(
        limits
            .syncs
            .map(|limit| budget("the number of syncs", host(|host| host.syncs), limit as f64, mean_count)),
    );
    checks
}
