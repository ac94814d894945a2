//! Checkpoints. One copies, syncs and writes, and all of that is one `idle_gap`.

use super::finding::{Case, Code, Proposal, Words};
use super::idle_sums::Idle;

use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;
use rustc_hash::FxHashSet;

pub fn checkpoint(case: &Case, idle: &Idle) -> Option<Proposal> {
    let layer = case.layer;
    let inside = idle.checkpoints.as_ref()?;
    let sum = &idle.saving;
    let (start, end) = sum.place.at_ns?;
    let mask = case.mask.narrowed(|context| inside[context]);
    let copying_ns: Ns = mask.work(layer).map(|work| work.duration).sum();
    let samples = layer.events.samples.iter().map(|own| (own.context, own.thread, own.start));
    let ranges = layer.events.ranges.iter().map(|own| (own.context, own.thread, own.start));
    let moments = samples
        .chain(ranges)
        .filter(|(context, thread, time)| mask.holds_host(layer, *context, *thread, *time));
    let steps: FxHashSet<_> =
        moments.filter_map(|(_, thread, time)| layer.segment_at(thread, time)).collect();
    let mut evidence = format!(
        "Its copies take {}, and the GPU idles for {}, at most {} at a time.",
        case.time(copying_ns),
        case.time(sum.ns),
        units::time(end - start)
    );
    if case.judged.per_step {
        evidence += &format!(" It comes in {} of {} steps.", steps.len(), case.mask.steps(layer).count());
    }
    let words = Words {
        message: format!("the GPU waits for a checkpoint at {}", sum.place.subject(layer)),
        evidence,
        fix: if sum.place.is_under(layer, "async_save") {
            "Save the checkpoint less often."
        } else {
            "Save or load the checkpoint less often, or save it in the background (torch.distributed.checkpoint.async_save)."
        },
    };
    let finding = case.finding(Code::IdleGap, &sum.place, sum.ns + copying_ns, words);
    let mut edit = Edit::without_code(layer, &mask);
    edit.extend(&sum.edit);
    Some(finding.fixed_by(edit))
}
