//! `throttled`: the GPU runs nothing of the program although work is queued, or the card holds its clock down.

use super::finding::{Case, Code, Proposal, Words};
use super::idle_sums::Sum;
use super::place::Place;
use crate::analysis::conditions::Conditions;
use crate::model::Ns;
use crate::units;

/// One such gap is an accident.
const FEWEST_GAPS: u64 = 4;
const LEAST_SHARE_PCT: f64 = 3.0;
/// A card touches its power cap now and then under any load.
const LEAST_THROTTLED_PCT: f64 = 25.0;

pub fn throttled(case: &Case, sum: &Sum) -> Option<Proposal> {
    let (start, end) = sum.place.at_ns?;
    let words = Words {
        message: format!(
            "the GPU runs nothing of this program for {}, although work is queued",
            case.time(sum.ns)
        ),
        evidence: format!(
            "{}; the longest lasts {}. The host is not the cause: the GPU runs work that the trace lacks, most often another process's.",
            case.count(sum.count, "pause"),
            units::time(end - start)
        ),
        fix: "See in nvidia-smi whether another process uses this GPU, and give each its own. If none does, look for a stream that waits for a host function or for another process.",
    };
    let finding = case.finding(Code::Throttled, &sum.place, sum.ns, words);
    let is_notable = sum.count >= FEWEST_GAPS && finding.share_pct >= LEAST_SHARE_PCT;
    is_notable.then(|| finding.fixed_by(sum.edit.clone()))
}

/// No replay can forecast the fix, since the timeline does not say which kernels the clock binds.
pub fn held_clock(case: &Case) -> Option<Proposal> {
    let clocks = Conditions::of(case.layer, case.mask)?.clocks?;
    let free_mhz = clocks.free_sm_mhz?;
    let lost = 1.0 - clocks.sm_mhz / f64::from(free_mhz);
    if clocks.throttled_pct < LEAST_THROTTLED_PCT || 100.0 * lost < LEAST_SHARE_PCT {
        return None;
    }
    // At its default limit this is the card's own pace: large products held an H200 at 1,616 of 1,980 MHz.
    let is_by_power = clocks.throttled_by.iter().all(|reason| reason == "power cap");
    let is_lowered =
        clocks.power_limit_w.zip(clocks.default_power_limit_w).is_some_and(|(set, default)| set < default);
    if is_by_power && !is_lowered {
        return None;
    }
    let power = clocks
        .power_w
        .zip(clocks.power_limit_w)
        .map(|(w, limit)| format!(" It draws {w:.0} W of {limit} W."));
    let heat = clocks.temperature_c.map(|degrees| format!(" It reaches {degrees} °C."));
    let words = Words {
        message: format!(
            "the card holds its SM clock at {:.0} of {free_mhz} MHz ({})",
            clocks.sm_mhz,
            clocks.throttle_words()
        ),
        evidence: format!(
            "It is throttled in {} of {}.{}{} Only kernels that are bound by compute lose all of that.",
            units::percent(clocks.throttled_pct),
            units::counted(clocks.readings as u64, "reading"),
            power.unwrap_or_default(),
            heat.unwrap_or_default()
        ),
        fix: if is_by_power {
            "Its power limit is set below the default, which `nvidia-smi -q -d POWER` shows. Have it raised, or use another card."
        } else {
            "Check the card's cooling and power supply, or use another card. `nvidia-smi -q -d PERFORMANCE,TEMPERATURE` says more."
        },
    };
    let saving_ns = (lost * case.judged.compute_ns as f64 * case.judged.units) as Ns;
    Some(case.finding(Code::Throttled, &Place::new(None), saving_ns, words).into())
}
