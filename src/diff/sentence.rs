//! The verdict in a sentence: what decided it, in which kind of step, and where in the program.

use super::basis::Basis;
use super::report::{Cause, CauseKind, Change, Check, Fate, Verdict, Whereabouts};
use super::verdict::{Judged, Outcome};
use crate::model::{Label, Line, Warning};
use crate::units::{bytes, mean_count, percent, signed_time, time};

/// `train step`, or `step` where the kind's name says no more.
pub fn step_word(kind: Option<&str>) -> String {
    match kind {
        Some(name) if !name.to_lowercase().contains("step") => format!("{name} step"),
        _ => "step".to_owned(),
    }
}

fn way(has_risen: bool) -> &'static str {
    if has_risen { "rose" } else { "fell" }
}

fn moved(subject: &str, change: &Change) -> String {
    let Change { before_ns, after_ns, delta_ns, .. } = *change;
    format!(
        "{subject} {} {}, from {} to {}",
        way(delta_ns > 0),
        percent(change.pct().abs()),
        time(before_ns),
        time(after_ns)
    )
}

/// ` in lm_head at train.py:12 on rank 3`, or as much of that as is known.
fn whereabouts(place: &Whereabouts) -> String {
    let module = place.module.as_ref().filter(|path| Label::is_telling(path));
    let part = module.or(place.operator.as_ref()).or(place.region.as_ref());
    let words = [
        part.map(|part| format!(" in {part}")),
        (module.is_some() && place.has_other_modules).then(|| " and other modules".to_owned()),
        place.source_line.as_ref().map(|line| format!(" at {}", Line::link(line))),
        place.rank.map(|rank| format!(" on rank {rank}")),
    ];
    words.into_iter().flatten().collect()
}

/// `, most at train.py:12`, or nothing.
fn most_at(place: &Whereabouts) -> String {
    let place = whereabouts(place);
    if place.is_empty() { place } else { format!(", most{place}") }
}

struct Words<'a> {
    kind: &'a Judged<'a>,
    basis: Basis,
    /// ` per train step`, or nothing for a whole run.
    per: String,
}

impl Words<'_> {
    fn gpu_work(&self) -> String {
        match self.basis {
            Basis::Launch => "the time per launch".to_owned(),
            _ if self.kind.sheet.is_equalised() => format!("at equal size, GPU work{}", self.per),
            _ => format!("GPU work{}", self.per),
        }
    }

    /// The total leads where it tells the same as what counts. It may not: it holds waits in collectives, and noise.
    fn of_gpu(&self, cause: &Cause) -> String {
        let gpu = &self.kind.gpu;
        let place = whereabouts(&cause.place);
        let name = cause.title();
        let change = &cause.change;
        if (0.5..2.0).contains(&(gpu.total.delta_ns as f64 / gpu.net_ns)) {
            let total = moved(&self.gpu_work(), &gpu.total);
            return format!(
                "{total}. The largest change is {name} ({}){place}",
                signed_time(change.delta_ns)
            );
        }
        match cause.fate {
            Some(Fate::New) => {
                format!("{name} is new{place}, and takes {}{}", time(change.after_ns), self.per)
            }
            Some(Fate::Gone) => {
                format!("{name} is gone{place}, and took {}{}", time(change.before_ns), self.per)
            }
            _ => {
                let moved = moved(&format!("the time of {name}{}", self.per), change);
                if place.is_empty() { moved } else { format!("{moved},{place}") }
            }
        }
    }

    fn of_cause(&self, cause: &Cause) -> String {
        let is_worse = cause.change.delta_ns > 0;
        let place = whereabouts(&cause.place);
        let amount = time(cause.change.delta_ns.abs());
        let idles = format!("the GPU idles {amount} {}", if is_worse { "longer" } else { "less" });
        let per = &self.per;
        let counts = cause.before_count.zip(cause.after_count);
        let counted = counts.map(|(before, after)| {
            format!("{} from {} to {}", way(is_worse), mean_count(before), mean_count(after))
        });
        match (cause.kind, counted) {
            (CauseKind::Sync, Some(counted)) => {
                format!("syncs{per} {counted}{place}, and {idles} after them")
            }
            (CauseKind::Idle, Some(counted)) => {
                format!("launches{per} {counted}{}, and {idles}", most_at(&cause.place))
            }
            (CauseKind::Idle, None) if is_worse => {
                format!("a {}{place} makes the GPU wait {amount}{per}", cause.name)
            }
            (CauseKind::Idle, None) => {
                format!("the GPU waits {amount} less{per} for a {}{place}", cause.name)
            }
            (CauseKind::Frequency, Some(counted)) => {
                format!(
                    "{}{per} {counted}, which {} {amount} of GPU work",
                    cause.name,
                    if is_worse { "adds" } else { "saves" }
                )
            }
            _ => self.of_gpu(cause),
        }
    }

    /// `sign` is that of the verdict.
    fn of_time(&self, causes: &[Cause], sign: i64) -> String {
        let first =
            causes.iter().filter(|cause| cause.counts).max_by_key(|cause| sign * cause.change.delta_ns);
        let first = first.filter(|cause| sign * cause.change.delta_ns > 0 && !cause.is_rest());
        match (first, &self.kind.host) {
            (Some(cause), _) => self.of_cause(cause),
            (None, Some(host)) if host.is_step_judged => moved(&self.step_time(), &host.step),
            (None, _) => moved(&self.gpu_work(), &self.kind.gpu.total),
        }
    }

    fn step_time(&self) -> String {
        if self.per.is_empty() { "the run's time".to_owned() } else { format!("the time{}", self.per) }
    }

    fn of_no_change(&self) -> String {
        let gpu = &self.kind.gpu.total;
        let mut words = format!(
            "{} went from {} to {} ({:+.1}%)",
            self.gpu_work(),
            time(gpu.before_ns),
            time(gpu.after_ns),
            gpu.pct()
        );
        let ruled_ns = self.kind.gpu.ruled_ns as i64;
        if 2 * ruled_ns.abs() > gpu.delta_ns.abs() {
            words += &format!(", with {} under rules of gate.toml", signed_time(ruled_ns));
        }
        let counting = self.kind.host.iter().flat_map(|host| &host.causes).find(|cause| cause.counts);
        if let Some(cause) = counting {
            return format!("{words}, but {}", self.of_cause(cause));
        }
        match self.kind.unjudged_step() {
            Some(step) => format!("{words}, but {}, which is not judged", moved(&self.step_time(), &step)),
            None => words,
        }
    }
}

fn of_memory(cause: &Cause, verdict: Verdict) -> Option<String> {
    let (before, after) = cause.bytes()?;
    let most = most_at(&cause.place);
    let words =
        format!("{} {} from {} to {}{most}", cause.name, way(after > before), bytes(before), bytes(after));
    ((after > before) == (verdict == Verdict::Regressed)).then_some(words)
}

pub fn of(outcome: &Outcome, basis: Basis, checks: &[Check], reasons: &[Warning]) -> String {
    let Outcome { verdict, lead, .. } = *outcome;
    let per =
        if basis == Basis::Step { format!(" per {}", step_word(lead.pair.name)) } else { String::new() };
    let words = Words { kind: lead, basis, per };
    let reason = match verdict {
        Verdict::Inconclusive => {
            reasons.first().map(|reason| reason.message.trim_end_matches('.').to_owned())
        }
        Verdict::Unchanged => None,
        _ if outcome.time == verdict => {
            Some(words.of_time(&outcome.causes(), if verdict == Verdict::Regressed { 1 } else { -1 }))
        }
        _ => {
            let failed = checks.iter().find(|check| !check.passed).map(|check| check.message.clone());
            outcome.memory.as_ref().and_then(|cause| of_memory(cause, verdict)).or(failed)
        }
    };
    format!("{}: {}.", verdict.word().to_uppercase(), reason.unwrap_or_else(|| words.of_no_change()))
}
