//! `roofline` and `bandwidth`: each kernel's rates against the card's ceilings. Arithmetic intensity
//! is FP32 and FP64 operations per byte of DRAM traffic.

use super::{CounterRow, Measured};
use crate::model::*;
use crate::query::roof::{Basis, Roof, share_of};
use crate::query::{Inquiry, Listing};
use anyhow::Result;
use serde::Serialize;

/// A matrix kernel whose FP32 rate explains less than this part of its compute throughput runs on tensor cores.
const EXPLAINED: f64 = 0.25;

#[derive(Serialize)]
pub struct Rates {
    pub ceilings: Option<Roof>,
    pub kernels: Listing<RateRow>,
}

#[derive(Serialize)]
pub struct Roofline(pub Rates);

#[derive(Serialize)]
pub struct Bandwidth(pub Rates);

#[derive(Serialize)]
pub struct RateRow {
    pub tflop_s: Option<f64>,
    pub flops_per_byte: Option<f64>,
    /// The arithmetic rate as a share of what the roof allows at this intensity.
    pub roof_pct: Option<f64>,
    /// The DRAM bandwidth as a share of the ceiling.
    pub bandwidth_pct: Option<f64>,
    #[serde(flatten)]
    pub launch: CounterRow,
}

fn rate_row(launch: CounterRow, roof: Option<Roof>) -> RateRow {
    let counters = &launch.counters;
    let fp32 = counters.fp32_tflop_s;
    let fp64 = counters.fp64_tflop_s;
    let peak = roof.and_then(|roof| if fp64 > fp32 { roof.fp64_tflop_s } else { roof.fp32_tflop_s });
    let counted = fp32.into_iter().chain(fp64).reduce(|a, b| a + b);
    let counted_pct = share_of(counted, peak);
    let is_explained =
        counted_pct.zip(counters.compute_throughput_pct).is_some_and(|(own, all)| own >= EXPLAINED * all);
    let on_tensor_cores = launch.class.multiplies_matrices() && !is_explained;
    let tflop_s = if on_tensor_cores { None } else { counted };
    let gb_s = counters.achieved_bandwidth_gb_s;
    let memory_gb_s = roof.and_then(|roof| roof.memory_gb_s).or(counters.peak_bandwidth_gb_s);
    let bandwidth_pct = share_of(gb_s, memory_gb_s);
    RateRow {
        tflop_s,
        flops_per_byte: tflop_s
            .zip(gb_s.filter(|rate| *rate > 0.0))
            .map(|(tflop_s, gb_s)| tflop_s * 1e3 / gb_s),
        roof_pct: share_of(tflop_s, peak).zip(bandwidth_pct).map(|(compute, memory)| compute.max(memory)),
        bandwidth_pct,
        launch,
    }
}

fn rates(inquiry: &Inquiry, text: Option<&str>) -> Result<(Option<Roof>, Vec<RateRow>)> {
    let measured = Measured::read(inquiry, text)?;
    if let Some(profile) = &measured.profile {
        profile.warn_of_mixed_bounds(inquiry);
    }
    let launches = measured.per_kernel();
    let stated = launches.iter().find_map(|row| row.counters.peak_bandwidth_gb_s);
    let roof_of = |gb_s| Roof::new(Basis::Rated, Ceilings { memory_gb_s: Some(gb_s), ..Ceilings::default() });
    let roof = measured.roof.or(stated.map(roof_of));
    Ok((roof, launches.into_iter().map(|launch| rate_row(launch, roof)).collect()))
}

fn is_profiled(row: &RateRow) -> bool {
    row.launch.launch.is_some()
}

pub fn roofline(inquiry: &Inquiry, text: Option<&str>) -> Result<Roofline> {
    let (ceilings, rows) = rates(inquiry, text)?;
    let has_flops =
        |row: &RateRow| row.launch.counters.fp32_tflop_s.or(row.launch.counters.fp64_tflop_s).is_some();
    if rows.iter().any(is_profiled) && !rows.iter().any(has_flops) {
        let message = "The session has no FLOP counters, so arithmetic intensity is unknown. Import the .ncu-rep or the \
                       raw page of `ncu --set full`.";
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
    Ok(Roofline(Rates { ceilings, kernels: inquiry.list(rows) }))
}

pub fn bandwidth(inquiry: &Inquiry, text: Option<&str>) -> Result<Bandwidth> {
    let (ceilings, rows) = rates(inquiry, text)?;
    if rows.iter().any(is_profiled)
        && rows.iter().all(|row| row.launch.counters.achieved_bandwidth_gb_s.is_none())
    {
        let message = "The session has no byte counters. Profile with ncu's MemoryWorkloadAnalysis section.";
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
    Ok(Bandwidth(Rates { ceilings, kernels: inquiry.list(rows) }))
}
