//! Why a program is slow. Each rule prices its finding with times measured in the trace, and no
//! nanosecond of idle time is claimed by two of them.

mod copies;
mod counters;
mod idle;
mod kernels;
mod leaks;
mod place;
mod precision;
mod ranks;

pub use counters::{Diagnosis, diagnose, from_counters};
pub use idle::Idle;
pub use kernels::{chain_text, chains};
pub use ranks::from_ranks;

use super::judged::Judged;
use super::mask::Mask;
use super::split::Split;
use crate::model::{Layer, Ns, worded_enum};
use crate::units;
use place::Place;
use serde::{Deserialize, Serialize};

/// A finding about time must be worth this share of what was judged.
const LEAST_SHARE_PCT: f64 = 0.5;

worded_enum! {
    Code {
        IdleGap = "idle_gap", LaunchBound = "launch_bound", FrequentSync = "frequent_sync",
        PageableCopy = "pageable_copy", UnderfilledGrid = "underfilled_grid", AllocChurn = "alloc_churn",
        Leak = "leak", Fusible = "fusible", ExposedComm = "exposed_comm", Straggler = "straggler",
        Uncoalesced = "uncoalesced", LowOccupancy = "low_occupancy", BankConflicts = "bank_conflicts",
        RegisterSpill = "register_spill", ExposedCopy = "exposed_copy", Fp32Matmul = "fp32_matmul",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub region: Option<String>,
    /// The most that the fix can win: per steady step if `per_step`, else in all.
    pub saving_ns: Ns,
    pub per_step: bool,
    /// The saving as a share of the time judged.
    pub share_pct: f64,
    pub message: String,
    pub evidence: String,
    pub fix: String,
    pub operator: Option<String>,
    /// The Python file and line.
    pub source_line: Option<String>,
    /// The short name of the kernel, where the finding is about one.
    pub kernel: Option<String>,
    pub rank: Option<u32>,
    /// When the largest instance ran, on the layer's clock.
    pub start_ns: Option<Ns>,
    pub end_ns: Option<Ns>,
}

/// What every rule is given.
struct Case<'a> {
    layer: &'a Layer,
    mask: &'a Mask,
    judged: &'a Judged,
}

impl Case<'_> {
    /// `saving_ns` is a sum over everything judged.
    fn finding(
        &self,
        code: Code,
        place: &Place,
        saving_ns: Ns,
        [message, evidence, fix]: [String; 3],
    ) -> Finding {
        let saving_ns = self.judged.mean(saving_ns);
        let node = self.layer.derived.contexts[place.context];
        let name = |label| self.layer.label_name(label).map(str::to_owned);
        Finding {
            code,
            region: place.region.map(str::to_owned),
            saving_ns,
            per_step: self.judged.per_step,
            share_pct: units::share(saving_ns, self.judged.total_ns()),
            message,
            evidence,
            fix,
            operator: name(node.operator),
            source_line: name(node.source),
            kernel: None,
            rank: self.layer.info.rank,
            start_ns: place.at_ns.map(|at| at.0),
            end_ns: place.at_ns.map(|at| at.1),
        }
    }

    /// "51 syncs per step", or "200 syncs".
    fn count(&self, count: u64, noun: &str) -> String {
        let mean = count as f64 / self.judged.units;
        match (self.judged.per_step, units::counted(mean.round() as u64, noun)) {
            (true, _) if mean < 0.95 => {
                format!("{} in {} steps", units::counted(count, noun), self.judged.units)
            }
            (true, counted) => format!("{counted} per step"),
            (false, counted) => counted,
        }
    }

    /// A sum over everything judged, as a time per unit.
    fn time(&self, ns: Ns) -> String {
        units::time(self.judged.mean(ns))
    }
}

/// Drops what is too small to matter, and puts the largest saving first.
pub fn ranked(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain(|finding| finding.code == Code::Leak || finding.share_pct >= LEAST_SHARE_PCT);
    findings.sort_by(|a, b| {
        (b.saving_ns, a.code, &a.region, &a.message).cmp(&(a.saving_ns, b.code, &b.region, &b.message))
    });
    findings
}

/// `splits` and the gaps in `idle` are of what is judged.
pub(super) fn from_timeline(
    layer: &Layer,
    mask: &Mask,
    judged: &Judged,
    splits: &[Split],
    idle: Idle,
) -> Vec<Finding> {
    let case = Case { layer, mask, judged };
    let mut findings = copies::pageable(&case, &idle.staging_ns);
    // Pinning comes first, and claims the same time.
    let pageable_ns = findings.iter().map(|finding| finding.saving_ns).sum();
    findings.extend(copies::exposed(&case, pageable_ns));
    findings.extend(idle.findings(&case));
    for rule in
        [kernels::underfilled, kernels::fusible, kernels::exposed_comm, precision::fp32_matmul, leaks::leaks]
    {
        findings.extend(rule(&case));
    }
    ranks::from_devices(&case, splits, &mut findings);
    ranked(findings)
}
