//! `diff`: the verdict, the causes, and where they sit.

use super::{Page, Records, Report, Table, Tone, records};
use crate::diff::{Basis, Cause, CauseKind, Change, Diff, FEWEST_RUNS, Fate, KindVerdict, Shift, Verdict};
use crate::model::Line;
use crate::query::Listing;
use crate::units::{bytes, counted, mean_count, signed_time, time};
use serde::Serialize;
use std::collections::BTreeSet;

const MOST_SHIFTS: usize = 6;

/// A diff with the number of causes that its table shows.
#[derive(Serialize)]
#[serde(transparent)]
pub struct ShownDiff<'a> {
    pub diff: &'a Diff,
    #[serde(skip)]
    pub limit: Option<usize>,
}

fn spread(change: &Change) -> Option<String> {
    change.interval_ns.map(|[low, high]| format!("±{}", time((high - low) / 2)))
}

pub fn remark(cause: &Cause) -> Option<String> {
    let sizes = cause.bytes().filter(|(before, after)| before != after);
    match (cause.fate, sizes) {
        (Some(fate @ (Fate::New | Fate::Gone)), _) => Some(fate.to_string()),
        (_, Some((before, after))) => Some(format!("{} > {}", bytes(before), bytes(after))),
        _ => None,
    }
}

/// The peak before and after, where the cause is memory.
fn peaks(cause: &Cause) -> Option<(u64, u64)> {
    if cause.kind == CauseKind::Memory { cause.bytes() } else { None }
}

fn part(cause: &Cause) -> Option<String> {
    let place = &cause.place;
    place.module.clone().or(place.operator.clone()).or(place.region.clone())
}

fn line(cause: &Cause) -> Option<String> {
    cause.place.source_line.as_deref().map(Line::link)
}

fn causes_table<'a>(causes: &'a Listing<&'a Cause>, message: &str) -> Table<'a, &'a Cause> {
    // The names need the room of a column that only repeats the sentence.
    let is_said = |cell: fn(&Cause) -> Option<String>| {
        let cells = BTreeSet::from_iter(causes.iter().filter_map(|cause| cell(cause)));
        cells.len() == 1 && message.split(' ').any(|word| cells.contains(word.trim_end_matches(['.', ','])))
    };
    let is_part_said = is_said(part);
    let is_line_said = is_said(line);
    Table::listing(causes)
        .figure("change", |cause| match peaks(cause) {
            Some((before, after)) => {
                format!("{}{}", if after > before { '+' } else { '-' }, bytes(after.abs_diff(before)))
            }
            None => signed_time(cause.change.delta_ns),
        })
        .figure("95%", |cause| spread(&cause.change))
        .figure("before", |cause| match peaks(cause) {
            Some((before, _)) => Some(bytes(before)),
            None => (cause.fate != Some(Fate::New)).then(|| time(cause.change.before_ns)),
        })
        .figure("after", |cause| match peaks(cause) {
            Some((_, after)) => Some(bytes(after)),
            None => (cause.fate != Some(Fate::Gone)).then(|| time(cause.change.after_ns)),
        })
        .figure("calls", |cause| match (mean_count(cause.before_count?), mean_count(cause.after_count?)) {
            (before, after) if before == after => Some(after),
            (before, after) => Some(format!("{before} > {after}")),
        })
        .name("cause", |cause| cause.title())
        .name("most in", |cause| if is_part_said { None } else { part(cause) })
        .word("line", |cause| if is_line_said { None } else { line(cause) })
        .figure("rank", |cause| cause.place.rank.map(|rank| rank.to_string()))
        .word("", |cause| if peaks(cause).is_some() { None } else { remark(cause) })
}

fn kinds_table(kinds: &[KindVerdict]) -> Table<'_, KindVerdict> {
    let went = |change: &Option<Change>| {
        change.map(|own| format!("{} > {}", time(own.before_ns), time(own.after_ns)))
    };
    Table::of(kinds)
        .name("kind", |kind| kind.name.clone())
        .figure("steps", |kind| format!("{} > {}", kind.before_count, kind.after_count))
        .figure("GPU work", move |kind| went(&kind.gpu))
        .figure("95%", |kind| spread(kind.gpu.as_ref()?))
        .figure("a step", move |kind| went(&kind.step))
        .word("", |kind| kind.verdict.to_string())
}

impl ShownDiff<'_> {
    fn shifts(&self, page: &mut Page, header: &str, shifts: &[Shift]) {
        let is_weighty = |shift: &&Shift| {
            shift.change.delta_ns != 0 && 20 * shift.change.delta_ns.abs() >= self.diff.gpu.delta_ns.abs()
        };
        let shown: Vec<&Shift> = shifts.iter().filter(is_weighty).take(MOST_SHIFTS).collect();
        page.table(
            Table::of(&shown)
                .figure("change", |shift| signed_time(shift.change.delta_ns))
                .time("before", |shift| shift.change.before_ns)
                .time("after", |shift| shift.change.after_ns)
                .name(header, |shift| shift.name.clone()),
        );
    }

    fn basis(&self) -> String {
        let diff = self.diff;
        let [base, new] = [&diff.base, &diff.new].map(|side| {
            let mut details = Vec::new();
            if side.runs > 1 {
                details.push(format!("{} runs", side.runs));
            }
            if let Some(steps) = &side.steps
                && diff.basis == Basis::Step
            {
                details.push(format!("{} of {} steady", steps.steady, counted(steps.count as u64, "step")));
            }
            if details.is_empty() {
                side.name.clone()
            } else {
                format!("{} ({})", side.name, details.join(", "))
            }
        });
        let is_equalised =
            diff.kinds.iter().any(|kind| Some(&kind.name) == diff.step_kind.as_ref() && kind.at_equal_size);
        let basis = match diff.basis {
            Basis::Step if is_equalised => "Per steady step, at equal size",
            Basis::Step => "Per steady step",
            Basis::Total => "Totals, since there are no common steps",
            Basis::Launch => "Median launches",
        };
        format!("{basis}: {base} against {new}. Threshold {}%.", diff.threshold_pct)
    }
}

impl Report for ShownDiff<'_> {
    fn present(&self, page: &mut Page) {
        let diff = self.diff;
        let tone = match diff.verdict {
            Verdict::Regressed => Tone::Bad,
            Verdict::Inconclusive => Tone::Strong,
            Verdict::Improved | Verdict::Unchanged => Tone::Good,
        };
        page.toned(tone, &diff.message);
        if diff.verdict == Verdict::Inconclusive {
            diff.reasons.iter().skip(1).for_each(|reason| page.text(format!("Also, {}", reason.message)));
            return page.note("Record both sides on one machine (dbg gpu diff --collect 'CMD A' 'CMD B'). --force compares anyway.");
        }
        let mut causes: Vec<&Cause> = diff.causes.iter().collect();
        if diff.verdict == Verdict::Improved {
            causes.sort_by_key(|cause| (!cause.counts, if cause.counts { cause.change.delta_ns } else { 0 }));
        }
        let listing = Listing::new(causes.iter().copied(), self.limit);
        page.table(causes_table(&listing, &diff.message));
        for cause in causes.iter().take(self.limit.unwrap_or(usize::MAX).min(MOST_SHIFTS)) {
            if let Some(earlier) = &cause.renamed_from {
                page.note(format!("{} was {earlier}.", cause.short_name));
            }
        }
        if diff.causes.iter().any(|cause| cause.counts && cause.kind <= CauseKind::Transfer) {
            self.shifts(page, "region", &diff.regions);
            self.shifts(page, "module", &diff.modules);
            self.shifts(page, "operator", &diff.ops);
        }
        if diff.kinds.len() > 1 {
            page.table(kinds_table(&diff.kinds));
        }
        page.table(
            Table::of(&diff.checks)
                .word("", |check| (if check.passed { "ok" } else { "FAILED" }).to_owned())
                .name("check", |check| check.message.clone()),
        );
        if let Some(step) = &diff.step {
            let subject = if diff.basis == Basis::Step { "Step time (trimmed mean)" } else { "Run time" };
            let spread = match spread(step) {
                Some(spread) if diff.base.runs.min(diff.new.runs) >= FEWEST_RUNS => format!(" {spread}"),
                _ => format!(". Other idle time is judged only with {FEWEST_RUNS} or more runs a side"),
            };
            page.note(format!(
                "{subject}: from {} to {}, {}{spread}.",
                time(step.before_ns),
                time(step.after_ns),
                signed_time(step.delta_ns)
            ));
        }
        page.note(self.basis());
    }

    fn records(&self) -> Records<'_> {
        records(&self.diff.kernels)
    }
}
