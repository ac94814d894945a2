//! `straggler`: a collective ends on all ranks together, so the rank that spends least time in
//! collectives is the one that the others wait for.

use super::{Code, Finding};
use crate::analysis::overview::Overview;
use crate::units;

/// Ranks differ by this much for their place in the ring alone.
const LEAST_WAIT_PCT: f64 = 10.0;

/// The wait is taken out of `exposed_comm` in `findings`, which it explains.
pub fn from_ranks(ranks: &[Overview], findings: &mut Vec<Finding>) {
    let ranks = ranks.iter().map(|rank| (rank, rank.judged.comm_ns)).filter(|(_, comm_ns)| *comm_ns > 0);
    let (Some((late, least_ns)), Some((early, most_ns))) =
        (ranks.clone().min_by_key(|rank| rank.1), ranks.max_by_key(|rank| rank.1))
    else {
        return;
    };
    let saving_ns = (most_ns - least_ns).min(early.judged.exposed_comm_ns);
    let (Some(late_rank), Some(early_rank), true) =
        (late.rank, early.rank, units::share(most_ns - least_ns, most_ns) >= LEAST_WAIT_PCT)
    else {
        return;
    };
    let share = |ns| units::share(ns, early.judged.total_ns());
    let mut region = None;
    for finding in findings.iter_mut().filter(|finding| finding.code == Code::ExposedComm) {
        finding.saving_ns = finding.saving_ns.min(early.judged.exposed_comm_ns - saving_ns);
        (finding.share_pct, region) = (share(finding.saving_ns), finding.region.clone());
    }
    findings.push(Finding {
        code: Code::Straggler,
        region,
        saving_ns,
        per_step: early.judged.per_step,
        share_pct: share(saving_ns),
        message: format!("the other ranks wait for rank {late_rank}"),
        evidence: format!("Collectives take {} on rank {early_rank}, and {} on rank {late_rank}.", units::time(most_ns), units::time(least_ns)),
        fix: format!("Compare `dbg gpu stats --rank {late_rank}` with another rank, and even out its work or its input."),
        operator: None,
        source_line: None,
        kernel: None,
        rank: Some(late_rank),
        start_ns: None, end_ns: None,
    });
}
