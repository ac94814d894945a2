//! The result of a comparison.

use super::Side;
use super::pair::Pair;
use super::samples::{Confidence, Samples, interval};
use crate::analysis::judged::StepSummary;
use crate::model::{Ns, Source, Warning, worded_enum};
use crate::units::{share, signed_time, time};
use serde::Serialize;
use std::collections::BTreeMap;

worded_enum! { Verdict { Regressed = "regressed", Improved = "improved", Unchanged = "unchanged", Inconclusive = "inconclusive" } }
worded_enum! {
    /// What all amounts are per.
    Basis { Step = "step", Total = "total", Launch = "launch" }
}
worded_enum! { CauseKind { Kernel = "kernel", Transfer = "transfer", Sync = "sync", Memory = "memory", Idle = "idle" } }
worded_enum! { Fate { New = "new", Gone = "gone", Renamed = "renamed" } }

#[derive(Serialize)]
pub struct Diff {
    pub verdict: Verdict,
    /// The verdict in a sentence.
    pub message: String,
    pub basis: Basis,
    pub threshold_pct: f64,
    pub base: Described,
    pub new: Described,
    /// All GPU work: kernels, copies and memsets.
    pub gpu: Change,
    /// The length of a step, or of the run.
    pub step: Option<Change>,
    /// What counts, worst first; then what does not. The kernels and transfers among them add up to `gpu`.
    pub causes: Vec<Cause>,
    /// The outermost regions inside a step. Like `regions` and `ops`, largest change first.
    pub phases: Vec<Shift>,
    pub regions: Vec<Shift>,
    pub ops: Vec<Shift>,
    pub checks: Vec<Check>,
    /// Why the sides cannot be compared.
    pub reasons: Vec<Warning>,
    /// Every kernel and kind of copy, largest change first.
    pub kernels: Vec<Cause>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Serialize)]
pub struct Described {
    pub name: String,
    pub source: Source,
    pub runs: usize,
    pub steps: Option<StepSummary>,
    pub git_commit: Option<String>,
}

impl Described {
    pub(super) fn of(side: &Side) -> Self {
        let (first, git_commit) = (side.first(), side.meta.get("git_commit").cloned());
        Self {
            name: side.name.clone(),
            source: first.source,
            runs: side.runs.len(),
            steps: first.steps.clone(),
            git_commit,
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub delta_ns: Ns,
    pub before_ns: Ns,
    pub after_ns: Ns,
    /// The 95% interval of `delta_ns`, where both sides have repeats.
    pub interval_ns: Option<[Ns; 2]>,
}

impl Change {
    pub(super) fn of(before_ns: Ns, after_ns: Ns) -> Self {
        Self { delta_ns: after_ns.saturating_sub(before_ns), before_ns, after_ns, interval_ns: None }
    }

    pub(super) fn between(before: &Samples, after: &Samples) -> Self {
        let interval_ns =
            interval(before, after, Confidence::Usual).map(|ends| ends.map(|ns| ns.round() as Ns));
        Self { interval_ns, ..Self::of(before.mean().round() as Ns, after.mean().round() as Ns) }
    }

    pub fn pct(&self) -> f64 {
        share(self.delta_ns, self.before_ns)
    }
}

#[derive(Clone, Serialize)]
pub struct Cause {
    pub kind: CauseKind,
    pub short_name: String,
    #[serde(flatten)]
    pub change: Change,
    /// Whether it bears on the verdict.
    pub counts: bool,
    pub fate: Option<Fate>,
    pub renamed_from: Option<String>,
    pub before_count: Option<f64>,
    pub after_count: Option<f64>,
    pub before_bytes: Option<u64>,
    pub after_bytes: Option<u64>,
    /// Where it changed most.
    pub region: Option<String>,
    pub operator: Option<String>,
    pub name: String,
}

impl Cause {
    pub(super) fn plain(kind: CauseKind, name: String, change: Change, counts: bool) -> Self {
        Self {
            kind,
            short_name: name.clone(),
            change,
            counts,
            fate: None,
            renamed_from: None,
            before_count: None,
            after_count: None,
            before_bytes: None,
            after_bytes: None,
            region: None,
            operator: None,
            name,
        }
    }
}

/// The change of GPU work in a region or an operator.
#[derive(Serialize)]
pub struct Shift {
    pub name: String,
    #[serde(flatten)]
    pub change: Change,
}

/// A threshold or a budget from `gate.toml`.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub message: String,
}

/// By phase, by region at any depth, and by innermost operator.
pub(super) fn shifts(pairs: &[Pair]) -> (Vec<Shift>, Vec<Shift>, Vec<Shift>) {
    let [mut phases, mut regions, mut ops]: [BTreeMap<&str, [f64; 2]>; 3] = Default::default();
    for (side, amount) in pairs.iter().flat_map(|pair| [(0, pair.before), (1, pair.after)]) {
        for ((path, operator), ns) in amount.iter().flat_map(|amount| &amount.places) {
            path.first().into_iter().for_each(|name| phases.entry(name).or_default()[side] += ns);
            let once = path.iter().enumerate().filter(|(at, name)| !path[..*at].contains(name));
            once.for_each(|(_, name)| regions.entry(name).or_default()[side] += ns);
            operator.iter().for_each(|name| ops.entry(name).or_default()[side] += ns);
        }
    }
    let list = |sums: BTreeMap<&str, [f64; 2]>| {
        // Against a side without any such names, all work would seem to be new.
        if (0..2).any(|side| sums.values().all(|sum| sum[side] == 0.0)) {
            return Vec::new();
        }
        let shift = |(name, [before, after]): (&str, [f64; 2])| Shift {
            name: name.to_owned(),
            change: Change::of(before.round() as Ns, after.round() as Ns),
        };
        let mut shifts: Vec<Shift> = sums.into_iter().map(shift).collect();
        shifts.sort_by_key(|shift| std::cmp::Reverse(shift.change.delta_ns.abs()));
        shifts
    };
    (list(phases), list(regions), list(ops))
}

/// A part's verdict, with its reason in words. No words stand for GPU work.
#[derive(Default)]
pub(super) enum Judgement {
    #[default]
    Same,
    Better(String),
    Worse(String),
}

impl Judgement {
    /// Anything worse outweighs anything better. Of two alike, the first gives the reason.
    pub fn and(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Same, _) | (Self::Better(_), Self::Worse(_)) => other,
            _ => self,
        }
    }

    pub fn verdict(&self) -> Verdict {
        match self {
            Self::Same => Verdict::Unchanged,
            Self::Better(_) => Verdict::Improved,
            Self::Worse(_) => Verdict::Regressed,
        }
    }
}

impl Diff {
    fn gpu_words(&self) -> String {
        let subject = match self.basis {
            Basis::Step => "GPU work per step",
            Basis::Total => "GPU work",
            Basis::Launch => "the time per launch",
        };
        let (gpu, way) = (&self.gpu, if self.gpu.delta_ns >= 0 { "rose" } else { "fell" });
        let weighty =
            self.phases.iter().filter(|phase| 10 * phase.change.delta_ns.abs() >= gpu.delta_ns.abs()).take(3);
        let places: Vec<String> =
            weighty.map(|phase| format!("{} {}", phase.name, signed_time(phase.change.delta_ns))).collect();
        let places = if places.is_empty() || self.verdict == Verdict::Unchanged {
            String::new()
        } else {
            format!(" ({})", places.join(", "))
        };
        match self.verdict {
            Verdict::Unchanged => format!(
                "{subject} went from {} to {} ({:+.1}%)",
                time(gpu.before_ns),
                time(gpu.after_ns),
                gpu.pct()
            ),
            _ => format!(
                "{subject} {way} {:.1}%, from {} to {}{places}",
                gpu.pct().abs(),
                time(gpu.before_ns),
                time(gpu.after_ns)
            ),
        }
    }

    pub(super) fn sentence(&self, judgement: &Judgement) -> String {
        let verdict = self.verdict.word().to_uppercase();
        // What the host lost comes first where it is the larger part.
        let sync = self
            .causes
            .first()
            .filter(|cause| cause.kind == CauseKind::Sync && self.verdict == Verdict::Regressed);
        match (judgement, self.reasons.first().filter(|_| self.verdict == Verdict::Inconclusive)) {
            (_, Some(reason)) => format!("{verdict}: {}", reason.message),
            (Judgement::Better(words) | Judgement::Worse(words), _) if !words.is_empty() => {
                format!("{verdict}: {words}.")
            }
            _ => {
                let syncs = sync.map(|sync| {
                    format!("more syncs leave the GPU idle for {} longer, and ", time(sync.change.delta_ns))
                });
                format!("{verdict}: {}{}.", syncs.unwrap_or_default(), self.gpu_words())
            }
        }
    }
}
