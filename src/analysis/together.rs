//! What shows only when the ranks are seen together: waits for a recording to begin, and a straggler.

use super::collectives::{Party, Straggler, Waits};
use super::findings::{self, Code};
use super::judged::Judged;
use super::mask::Mask;
use super::overview::Overview;
use crate::model::{Layer, Ns, Warning};
use crate::units;

/// Takes a wait for another rank's recording out of the judged time. `ns` is a sum.
fn leave_out_start(overview: &mut Overview, ns: Ns) {
    let judged = &mut overview.judged;
    let total_ns = judged.total_ns();
    let mean_ns = judged.mean(ns);
    let exposed_ns = mean_ns.min(judged.exposed_comm_ns);
    judged.comm_ns -= mean_ns.min(judged.comm_ns);
    judged.exposed_comm_ns -= exposed_ns;
    judged.busy_ns -= exposed_ns;
    judged.start_up_ns += exposed_ns;
    // The rank that began last has this finding without the wait in it.
    overview.findings.retain(|finding| finding.code != Code::ExposedComm);
    // A recompilation is a share of the whole run, and not of the judged time.
    let growth = total_ns as f64 / judged.total_ns().max(1) as f64;
    for finding in overview.findings.iter_mut().filter(|finding| finding.code != Code::Recompilation) {
        finding.share_pct *= growth;
        finding.forecast_pct = finding.forecast_pct.map(|pct| pct * growth);
    }
}

/// Leaves to `exposed_comm` at most `rest_ns`, which no straggler explains.
fn limit_exposed_comm(overview: &mut Overview, rest_ns: Ns) {
    for finding in overview.findings.iter_mut().filter(|finding| finding.code == Code::ExposedComm) {
        finding.saving_ns = finding.saving_ns.min(rest_ns);
        finding.share_pct = units::share(finding.saving_ns, overview.judged.total_ns());
        if let Some(forecast_ns) = finding.forecast_ns.filter(|ns| *ns > finding.saving_ns) {
            finding.forecast_ns = Some(finding.saving_ns);
            finding.forecast_pct =
                finding.forecast_pct.map(|pct| pct * finding.saving_ns as f64 / forecast_ns as f64);
        }
    }
}

fn add_straggler(
    layer: &Layer,
    mask: &Mask,
    overviews: &mut [Overview],
    straggler: &Straggler,
) -> Option<()> {
    let position = |party: &Party| overviews.iter().position(|overview| overview.rank == party.split.rank);
    let late = position(straggler.late.party)?;
    let early = position(straggler.early.party)?;
    let of_one_gpu = |overview: &Overview| Judged {
        units: overview.judged.units / overview.devices.len() as f64,
        ..overview.judged.clone()
    };
    let judged = of_one_gpu(&overviews[late]);
    let peer = of_one_gpu(&overviews[early]);
    // A step of one rank cannot be held against the whole run of another.
    if judged.per_step != peer.per_step {
        return None;
    }
    let mask = if judged.per_step { &mask.judged(layer) } else { mask };
    let finding = findings::straggler(layer, mask, &judged, straggler);
    let rest_ns = (peer.mean(straggler.early.party.split.exposed_comm_ns) - finding.saving_ns).max(0);
    overviews.iter_mut().for_each(|overview| limit_exposed_comm(overview, rest_ns));
    overviews[late].findings.push(finding);
    Some(())
}

/// Amends the `overviews` of ranks whose sums `layer` holds. Returns a note if some began recording late.
pub fn compare(layer: &Layer, mask: &Mask, parties: &[Party], overviews: &mut [Overview]) -> Option<Warning> {
    let waits = Waits::of(parties);
    for (split, ns) in waits.early_starters() {
        if let Some(overview) = overviews.iter_mut().find(|overview| overview.rank == split.rank) {
            leave_out_start(overview, ns);
        }
    }
    if let Some(straggler) = Straggler::among(&waits) {
        add_straggler(layer, mask, overviews, &straggler);
    }
    waits.note_on_start()
}
