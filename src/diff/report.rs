//! The result of a comparison.

use super::basis::Basis;
use super::both::Both;
use super::estimate::Estimate;
use super::side::Side;
use crate::analysis::judged::StepSummary;
use crate::analysis::profile::KindProfile;
use crate::model::{Ns, Source, Warning, worded_enum};
use crate::units::share;
use serde::Serialize;

worded_enum! { Verdict { Regressed = "regressed", Improved = "improved", Unchanged = "unchanged", Inconclusive = "inconclusive" } }
worded_enum! {
    CauseKind { Kernel = "kernel", Transfer = "transfer", Sync = "sync", Memory = "memory", Idle = "idle", Frequency = "frequency" }
}
worded_enum! { Fate { New = "new", Gone = "gone", Renamed = "renamed" } }

impl Verdict {
    pub(super) fn of(lost_ns: f64) -> Self {
        match lost_ns {
            ns if ns > 0.0 => Self::Regressed,
            ns if ns < 0.0 => Self::Improved,
            _ => Self::Unchanged,
        }
    }
}

#[derive(Serialize)]
pub struct Diff {
    pub verdict: Verdict,
    /// The verdict in a sentence.
    pub message: String,
    pub basis: Basis,
    pub threshold_pct: f64,
    pub base: Described,
    pub new: Described,
    /// The kind that did most for the verdict, or else the main one. All but `kinds` and `checks` is about it.
    pub step_kind: Option<String>,
    /// All GPU work: kernels, copies and memsets.
    pub gpu: Change,
    /// The length of a step, or of the run.
    pub step: Option<Change>,
    /// What counts, worst first; then what does not. The kernels and transfers among them add up to `gpu`.
    pub causes: Vec<Cause>,
    /// The outermost regions inside a step. Like the four lists after it, largest change first.
    pub phases: Vec<Shift>,
    pub regions: Vec<Shift>,
    pub ops: Vec<Shift>,
    pub modules: Vec<Shift>,
    pub lines: Vec<Shift>,
    pub kinds: Vec<KindVerdict>,
    pub checks: Vec<Check>,
    /// Why the sides cannot be compared.
    pub reasons: Vec<Warning>,
    /// Every family of kernels and kind of copy, largest change first.
    pub kernels: Vec<Cause>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

/// A kind of step by itself.
#[derive(Serialize)]
pub struct KindVerdict {
    pub name: String,
    pub verdict: Verdict,
    /// Its steps, steady or not.
    pub before_count: usize,
    pub after_count: usize,
    /// `None` unless both sides have steady steps of it.
    pub gpu: Option<Change>,
    pub step: Option<Change>,
    /// Whether `gpu` and the kernels are given for steps of one size, and not as they ran.
    pub at_equal_size: bool,
    pub causes: Vec<Cause>,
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
    /// `kind` is the compared kind, in each rank and run.
    pub(super) fn of(side: &Side, kind: &[&KindProfile]) -> Self {
        let first = side.first();
        Self {
            name: side.name.clone(),
            source: first.source,
            runs: side.runs.len(),
            steps: kind.iter().find_map(|own| own.steps.as_ref()).or(first.steps()).cloned(),
            git_commit: side.meta.get("git_commit").cloned(),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub delta_ns: Ns,
    pub before_ns: Ns,
    pub after_ns: Ns,
    /// The 95% interval of `delta_ns`, where there are several steps or runs.
    pub interval_ns: Option<[Ns; 2]>,
}

fn round(ns: f64) -> Ns {
    ns.round() as Ns
}

impl Change {
    pub(super) fn of(before_ns: Ns, after_ns: Ns) -> Self {
        Self { delta_ns: after_ns.saturating_sub(before_ns), before_ns, after_ns, interval_ns: None }
    }

    /// Some rounded changes, so that they add up to the nanosecond.
    pub(super) fn together<'a>(changes: impl Iterator<Item = &'a Self> + Clone) -> Self {
        let sum = |ns: fn(&Self) -> Ns| changes.clone().map(ns).fold(0, Ns::saturating_add);
        Self::of(sum(|own| own.before_ns), sum(|own| own.after_ns))
    }

    pub(super) fn rounded(ns: Both<f64>) -> Self {
        Self::of(round(ns.base), round(ns.new))
    }

    pub(super) fn between(time: &Estimate) -> Self {
        Self::rounded(time.levels()).within(time)
    }

    /// With the noise of `time` around its own difference.
    pub(super) fn within(self, time: &Estimate) -> Self {
        let around = |end: f64| round(end - time.delta()).saturating_add(self.delta_ns);
        Self { interval_ns: time.interval().map(|ends| ends.map(around)), ..self }
    }

    pub(super) fn both(&self) -> Both<f64> {
        Both { base: self.before_ns as f64, new: self.after_ns as f64 }
    }

    pub fn pct(&self) -> f64 {
        share(self.delta_ns, self.before_ns)
    }
}

/// Where something changed most.
#[derive(Clone, Default, Serialize)]
pub struct Whereabouts {
    pub region: Option<String>,
    pub operator: Option<String>,
    pub module: Option<String>,
    /// Whether other modules have a quarter of the change or more.
    pub has_other_modules: bool,
    /// `file(line): function`
    pub source_line: Option<String>,
    pub line_text: Option<String>,
    /// Where one rank of several has most of the change.
    pub rank: Option<u32>,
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
    #[serde(flatten)]
    pub place: Whereabouts,
    /// The kernels of its family. It has the name of the largest.
    pub kernels: usize,
    pub name: String,
}

impl Cause {
    /// The name of the idle time that has no cause of its own.
    pub(super) const REST: &str = "other idle time (host)";

    pub(super) fn with_counts(self, counts: Both<f64>) -> Self {
        // Means over processes and runs leave traces of rounding.
        let Both { base, new } = counts.map(|count| Some((count * 1e6).round() / 1e6));
        Self { before_count: base, after_count: new, ..self }
    }

    pub(super) fn with_bytes(self, bytes: Both<f64>) -> Self {
        let Both { base, new } = bytes.map(|bytes| Some(bytes.round() as u64));
        Self { before_bytes: base, after_bytes: new, ..self }
    }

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
            place: Whereabouts::default(),
            kernels: 0,
            name,
        }
    }

    /// Its bytes before and after.
    pub fn bytes(&self) -> Option<(u64, u64)> {
        self.before_bytes.zip(self.after_bytes)
    }

    pub(super) fn is_rest(&self) -> bool {
        self.kind == CauseKind::Idle && self.name == Self::REST
    }

    /// Its short name, and how many more kernels its family has.
    pub fn title(&self) -> String {
        let is_one_rename = self.fate == Some(Fate::Renamed) && self.kernels == 2;
        match self.kernels {
            count @ 2.. if !is_one_rename => format!("{} and {} alike", self.short_name, count - 1),
            _ => self.short_name.clone(),
        }
    }
}

/// The change of GPU work in a region, an operator, a module or a line.
#[derive(Serialize)]
pub struct Shift {
    pub name: String,
    #[serde(flatten)]
    pub change: Change,
    /// What stands on a line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

/// A threshold or a budget from `gate.toml`.
#[derive(Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    pub message: String,
}
