//! `exposed_comm`: collectives with no compute beside them.

use super::finding::{Case, Code, Proposal, Words};
use super::overlap::hidden;
use super::place::Place;
use crate::model::*;
use crate::units;

pub fn exposed_comm(case: &Case) -> Option<Proposal> {
    let Case { layer, mask, judged, .. } = *case;
    if judged.exposed_comm_ns == 0 {
        return None;
    }
    let is_collective = |work: &Work| layer.class_of(work.variant) == Some(Class::Comm);
    let collectives = mask.work(layer).filter(|work| is_collective(work));
    let longest = collectives.clone().max_by_key(|work| work.duration)?;
    let is_wide = layer
        .kernel_of(longest.variant)
        .is_some_and(|kernel| kernel.name.contains("_f32") || kernel.name.contains("_float"));
    let place = Place::of(layer, [longest]);
    let count = case.count(collectives.clone().count() as u64, "collective");
    let total = case.time(collectives.map(|work| work.duration).sum());
    let longest = match place.part_of_step(layer) {
        Some(_) => place.suffix(),
        None => format!(" {}", layer.short_name(longest.variant)),
    };
    // In inference, the next layer needs each collective's result.
    let kind = mask.kind(layer).map(|kind| layer.derived.segments.kinds[kind].name.as_str());
    let can_hide = !matches!(kind, Some(Kind::PREFILL | Kind::DECODE | Kind::EVAL));
    let edit = if can_hide { hidden(case, is_collective) } else { None };
    let forecast = if edit.is_some() { " The forecast is for running them beside the compute." } else { "" };
    let words = Words {
        message: format!(
            "communication runs for {} with no compute beside it",
            units::time(judged.exposed_comm_ns)
        ),
        evidence: format!("{count}, {total} in all; the longest is{longest}.{forecast}"),
        fix: if !can_hide {
            "Spread the model over fewer GPUs, or keep them on one machine's fast links."
        } else if is_wide {
            "Start collectives earlier (async_op=True, smaller DDP buckets), or send less (bf16 gradients, accumulation)."
        } else {
            "Start collectives earlier (async_op=True, smaller DDP buckets), or send less often (gradient accumulation)."
        },
    };
    let saving_ns = (judged.exposed_comm_ns as f64 * judged.units) as Ns;
    let finding = case.finding(Code::ExposedComm, &place, saving_ns, words);
    Some(Proposal { finding, edit })
}
