//! Judges peak memory: the tensors', where both sides know it, and else the driver's.

use super::both::{Both, Which};
use super::config::Config;
use super::describe::largest;
use super::estimate::{Estimate, Observed};
use super::report::{Cause, CauseKind, Change, Whereabouts};
use super::sheet::Sheet;
use super::side::Side;
use super::sites::{Site, Sites};
use crate::analysis::profile::{PeakHolder, Profile};

/// Allocators round to 2 MiB.
const LEAST_BYTES: f64 = (2 << 20) as f64;
/// PyTorch's reserve moves by this share with the same tensors: it was 7% larger in a run that compiled anew.
const RESERVE_SLACK: f64 = 0.1;

/// The most on any rank, by run.
fn peaks(side: &Side, peak: fn(&Profile) -> Option<u64>) -> Option<Vec<f64>> {
    side.runs.iter().map(|ranks| Some(ranks.iter().filter_map(peak).max()? as f64)).collect()
}

/// The most in any run.
pub fn most_bytes(side: &Side) -> Option<f64> {
    let peaks = peaks(side, |profile| profile.tensor_peak_bytes)
        .or_else(|| peaks(side, |profile| profile.peak_bytes));
    peaks?.into_iter().reduce(f64::max)
}

/// An allocator's reserve depends on the order in which shapes came, and tools see different parts of it.
fn reserves(sides: Both<&Side>) -> Option<Both<Vec<f64>>> {
    let is_comparable =
        !sides.map(|side| side.first().source).differ() && !sides.any(Side::has_varying_sizes);
    if is_comparable { sides.try_map(|side| peaks(side, |profile| profile.peak_bytes)) } else { None }
}

/// The line whose tensors are more than half of the change, or without lines the operator.
fn holder(sides: Both<&Side>, peak: &Estimate) -> Option<Whereabouts> {
    let holders = sides.try_map(|side| {
        let fullest = side.profiles().max_by_key(|profile| profile.tensor_peak_bytes)?;
        Some(&fullest.holders).filter(|holders| !holders.is_empty())
    })?;
    let sites = Sites::of(&holders.map(|own| own.iter().map(|holder| &holder.place).collect()));
    let larger = peak.slower();
    let mut all: Vec<(Site, Which, &PeakHolder)> = Vec::new();
    for side in Which::BOTH {
        for holder in holders[side] {
            let Site { line, operator, .. } = sites.site(side, &holder.place);
            let operator = if line.is_some() { None } else { operator };
            all.push((Site { line, operator, ..Site::default() }, side, holder));
        }
    }
    let surpluses =
        all.iter().map(|(site, side, own)| (site, larger.sign() * side.sign() * own.bytes as f64));
    let (site, bytes) = largest(surpluses)?;
    if !site.is_call() || 2.0 * bytes <= peak.levels().delta().abs() {
        return None;
    }
    // A line is named as the new side has it, where the reviewer looks.
    let (_, _, holder) = all.iter().find(|(own, side, _)| own == site && *side == larger)?;
    Some(Whereabouts { source_line: site.line.map(str::to_owned), ..Whereabouts::at(&holder.place) })
}

/// The change, if it counts.
pub fn judge(sides: Both<&Side>, sheets: &[&Sheet], config: &Config) -> Option<Cause> {
    let tensors = sides.try_map(|side| peaks(side, |profile| profile.tensor_peak_bytes));
    let name = if tensors.is_some() { "peak memory of tensors" } else { "peak memory" };
    let is_reserve = tensors.is_none()
        && sides.any(|side| side.first().rows.iter().any(|row| row.name.contains("at::native")));
    let runs = tensors.or_else(|| reserves(sides))?;
    let observed = |peaks: Vec<f64>| Observed {
        runs: peaks.into_iter().map(|peak| vec![peak]).collect(),
        ..Observed::default()
    };
    let peak = Estimate::of([runs.map(observed)].into_iter());

    // The peak is that of the largest step, and may grow with it.
    let larger = peak.slower();
    let largest_steps =
        sheets.iter().flat_map(|sheet| &sheet.processes).map(|process| process.sizes.largest());
    let growth = largest_steps.map(|size| size[larger] / size[larger.other()]).fold(1.0, f64::max);
    let slack = if is_reserve { RESERVE_SLACK } else { growth - 1.0 };
    let least_bytes = config.least_change(peak.levels()).max(slack * peak.levels().least()).max(LEAST_BYTES);
    if !peak.differs_by(least_bytes) {
        return None;
    }
    let cause = Cause::plain(CauseKind::Memory, name.to_owned(), Change::of(0, 0), true);
    Some(Cause { place: holder(sides, &peak).unwrap_or_default(), ..cause.with_bytes(peak.levels()) })
}
