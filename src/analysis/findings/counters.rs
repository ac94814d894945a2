//! Findings from hardware counters: `uncoalesced`, `bank_conflicts`, `register_spill`, `low_occupancy`.
//! The counters say what share of a kernel is waste, and the timeline says what the kernel costs.

use super::place::{Place, Regions};
use super::{Case, Code, Finding};
use crate::analysis::judged::Judged;
use crate::analysis::mask::Mask;
use crate::model::*;
use crate::units::{self, percent};
use serde::Serialize;
use std::collections::BTreeMap;

/// Some waste is in every real kernel: edges of tiles, a few spilled values.
const WASTE_PCT: f64 = 25.0;
/// Fewer resident warps than this cannot hide the latency of memory.
const LOW_OCCUPANCY_PCT: f64 = 35.0;

/// NVIDIA's closed kernels, which no user can rewrite.
const LIBRARIES: [&str; 3] = ["_cublas", "cudnn", "nvjet"];

/// What the counters of one launch show to be wrong.
#[derive(Serialize)]
pub struct Diagnosis {
    pub code: Code,
    /// The share of the kernel's time at stake.
    pub share_pct: f64,
    pub message: String,
    pub evidence: String,
    pub fix: String,
}

pub fn diagnose(kernel: &Kernel, counters: &Counters, fills_gpu: bool) -> Vec<Diagnosis> {
    if LIBRARIES.iter().any(|library| kernel.name.contains(library)) {
        return Vec::new();
    }
    let name = &kernel.short;
    let busiest =
        counters.compute_throughput_pct.into_iter().chain(counters.memory_throughput_pct).reduce(f64::max);
    // Wasted memory traffic costs nothing while arithmetic is the limit.
    let waste =
        |pct: Option<f64>| pct.filter(|pct| *pct >= WASTE_PCT && counters.bound() != Some(Bound::Compute));
    let mut found = Vec::new();
    let mut add = |code, pct: f64, message: String, evidence: String, fix: &str| {
        found.push(Diagnosis { code, share_pct: pct, message, evidence, fix: fix.to_owned() })
    };
    if let Some(pct) = waste(counters.excess_sectors_pct) {
        add(
            Code::Uncoalesced,
            pct,
            format!("{name} accesses global memory uncoalesced"),
            format!("{} of the sectors that it moves are not needed.", percent(pct)),
            "Let neighbouring threads touch neighbouring addresses, or stage the data through shared memory.",
        );
    }
    if let Some(pct) = waste(counters.bank_conflicts_pct) {
        add(
            Code::BankConflicts,
            pct,
            format!("{name} has shared memory bank conflicts"),
            format!("They cause {} of its shared memory wavefronts.", percent(pct)),
            "Pad the rows of the shared array by one element, or swizzle its indices.",
        );
    }
    if let Some(pct) = waste(counters.local_memory_pct) {
        add(
            Code::RegisterSpill,
            pct,
            format!("{name} spills registers to local memory"),
            format!("Local memory is {} of its L1 traffic.", percent(pct)),
            "Keep fewer values alive, index arrays by constants, or allow more registers (__launch_bounds__).",
        );
    }
    // Matrix kernels run few large warps by design, and a small grid is its own finding.
    let may_be_starved =
        fills_gpu && !matches!(kernel.class, Class::Matmul | Class::Attention | Class::Conv | Class::Comm);
    if let (true, Some(Bound::Latency), Some(occupancy), Some(busiest)) =
        (may_be_starved, counters.bound(), counters.occupancy_pct, busiest)
        && occupancy < LOW_OCCUPANCY_PCT
    {
        add(
            Code::LowOccupancy,
            100.0 * (1.0 - busiest / Counters::BUSY_PCT),
            format!("{name} has too few warps to hide latency"),
            format!(
                "Occupancy is {}, and no unit is more than {} busy.",
                percent(occupancy),
                percent(busiest)
            ),
            "`dbg gpu occupancy` names the limit. Use fewer registers or less shared memory per block, or another block size.",
        );
    }
    found
}

/// `counters` gives, for each kernel of `layer`, the counters of a profiled launch.
pub fn from_counters(
    layer: &Layer,
    mask: &Mask,
    judged: &Judged,
    counters: &Table<KernelId, Option<Counters>>,
) -> Vec<Finding> {
    let (case, regions) = (Case { layer, mask, judged }, Regions::new(layer));
    let mut sums: BTreeMap<KernelId, (Place, u64, Ns, bool)> = BTreeMap::new();
    for tally in mask.tallies(layer) {
        let Activity::Kernel { kernel, shape } = layer.activity(tally.variant) else { continue };
        if counters[*kernel].is_some() {
            let sum = sums.entry(*kernel).or_insert((Place::new(None), 0, 0, false));
            let sms = layer.devices[tally.device].sm_count;
            sum.0.offer(tally.total_ns, tally.context, None);
            sum.0.region = regions.place(sum.0.context).region;
            let fills_gpu = shape.blocks().zip(sms).is_none_or(|(blocks, sms)| blocks >= sms.into());
            *sum = (sum.0, sum.1 + tally.count, sum.2 + tally.total_ns, sum.3 || fills_gpu);
        }
    }
    let mut findings = Vec::new();
    for (id, (place, count, ns, fills_gpu)) in sums {
        let kernel = &layer.kernels[id];
        for Diagnosis { code, share_pct: pct, message, evidence, fix } in
            counters[id].iter().flat_map(|own| diagnose(kernel, own, fills_gpu))
        {
            let each = units::time(ns / count.max(1) as Ns);
            let evidence =
                format!("{evidence} {} of {each} each{}.", case.count(count, "launch"), place.suffix());
            let finding = case.finding(
                code,
                &place,
                (ns as f64 * pct.min(100.0) / 100.0) as Ns,
                [message, evidence, fix],
            );
            findings.push(Finding { kernel: Some(kernel.short.clone()), ..finding });
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(counters: Counters, fills_gpu: bool) -> Vec<(Code, f64)> {
        let diagnoses = diagnose(&crate::names::describe("kernel"), &counters, fills_gpu);
        diagnoses.into_iter().map(|found| (found.code, found.share_pct)).collect()
    }

    fn busy(compute: f64, memory: f64) -> Counters {
        Counters {
            compute_throughput_pct: Some(compute),
            memory_throughput_pct: Some(memory),
            ..Counters::default()
        }
    }

    #[test]
    fn excess_sectors_are_uncoalesced_unless_arithmetic_is_the_limit() {
        let excess_sectors_pct = Some(75.0);
        assert_eq!(
            found(Counters { excess_sectors_pct, ..busy(10.0, 80.0) }, true),
            [(Code::Uncoalesced, 75.0)]
        );
        assert_eq!(found(Counters { excess_sectors_pct, ..busy(90.0, 20.0) }, true), []);
    }

    #[test]
    fn many_bank_conflicts_are_a_finding_and_a_few_are_not() {
        let with = |pct| found(Counters { bank_conflicts_pct: Some(pct), ..busy(10.0, 80.0) }, true);
        assert_eq!((with(50.0), with(5.0)), (vec![(Code::BankConflicts, 50.0)], vec![]));
    }

    #[test]
    fn traffic_to_local_memory_is_a_register_spill() {
        assert_eq!(
            found(Counters { local_memory_pct: Some(40.0), ..busy(10.0, 80.0) }, true),
            [(Code::RegisterSpill, 40.0)]
        );
    }

    #[test]
    fn a_closed_library_s_kernel_gets_no_advice_on_its_code() {
        let counters = Counters { local_memory_pct: Some(40.0), ..busy(10.0, 80.0) };
        assert!(diagnose(&crate::names::describe("cudnn_sdpa_sm90_flash_bprop"), &counters, true).is_empty());
    }

    #[test]
    fn low_occupancy_counts_only_for_a_full_grid_that_is_bound_by_latency() {
        let occupancy_pct = Some(12.5);
        assert_eq!(found(Counters { occupancy_pct, ..busy(15.0, 30.0) }, true), [(Code::LowOccupancy, 50.0)]);
        assert_eq!(found(Counters { occupancy_pct, ..busy(15.0, 30.0) }, false), []);
        assert_eq!(found(Counters { occupancy_pct, ..busy(15.0, 85.0) }, true), []);
    }
}
