//! `frequent_sync`: the host waits for the GPU so often that the queue keeps running dry.

use super::activities::{Activities, MANY};
use super::finding::{Case, Code, Proposal, Words};
use super::idle_sums::Gaps;
use super::sync_reasons::Reason;
use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;

/// A step commonly waits once for its input and once for its result.
const FREQUENT_PER_STEP: f64 = 4.0;
const COSTLY_SYNCS_PCT: f64 = 3.0;

fn fix(reason: Reason) -> &'static str {
    match reason {
        Reason::Size => {
            "The size of this result depends on the data, as it does for a boolean mask. Keep the shape: use torch.where, or multiply by the mask."
        }
        Reason::Branch => "Python branches on a tensor here. Use torch.where, or test less often.",
        Reason::Scalar => {
            "This is the shape of .item() in a loop. Compute the values together, keep them on the GPU, and read them once."
        }
        Reason::Copy => {
            "The costliest are copies, which wait for the GPU. Make the tensor on the GPU, or copy it from pinned memory with non_blocking=True."
        }
        Reason::Other => {
            "Queue the work and wait once at the end. A stream keeps its launches in order without a sync."
        }
    }
}

pub fn frequent_sync(case: &Case, gaps: &mut Gaps, own: &Activities, all_work: u64) -> Option<Proposal> {
    let layer = case.layer;
    let syncs = own.syncs.len() as u64;
    let is_dense = if case.judged.per_step {
        // A step that is little more than a launch and a sync may lose next to nothing by that.
        let idle_ns = case.judged.mean(gaps.after_syncs_ns());
        let is_costly = units::share(idle_ns, case.judged.total_ns()) >= COSTLY_SYNCS_PCT;
        syncs as f64 >= FREQUENT_PER_STEP * case.judged.units
            || (is_costly && syncs >= MANY && 3 * syncs >= all_work)
    } else {
        syncs >= MANY
    };
    if !is_dense {
        gaps.long.absorb(&gaps.long_after_sync);
        return None;
    }
    // The reason that costs most gives the place and the words.
    let (&reason, sum) = gaps.by_reason.iter().max_by_key(|(_, sum)| sum.ns)?;
    gaps.short.ns -= gaps.between_syncs_ns;
    let idle_ns = gaps.after_syncs_ns() + gaps.between_syncs_ns;
    let subject = sum.place.subject(layer);
    let reads = own.scalar_reads.len() as u64;
    let each = units::time(idle_ns / syncs as Ns);
    let line = sum.place.address(layer).line;
    let is_elsewhere =
        |at: &&usize| layer.derived.contexts[layer.events.calls[**at].context].source() != line;
    let elsewhere = own.syncs.iter().filter(is_elsewhere).count();
    let others = match case.judged.mean(elsewhere as Ns) {
        0 => String::new(),
        count => format!(" Other lines make {count} of them."),
    };
    let words = Words {
        message: if matches!(reason, Reason::Scalar | Reason::Branch) {
            format!("{subject} reads back {}, one at a time", case.count(reads, "scalar"))
        } else {
            format!("{subject} waits for the GPU in {}", case.count(syncs, "sync"))
        },
        evidence: format!(
            "Each sync empties the queue, and the GPU then idles for {each}: {} in all.{others}",
            case.time(idle_ns)
        ),
        fix: fix(reason),
    };
    let mut edit = Edit::default();
    own.syncs.iter().for_each(|at| edit.skip_call(layer, *at));
    for &at in &own.scalar_reads {
        let read = &layer.events.work[at];
        edit.remove(at);
        edit.cut(layer.lanes[read.lane].pid, read.call, read.end());
        // The reductions that made the scalars become one launch.
        if at > 0 && layer.class_of(layer.events.work[at - 1].variant) == Some(Class::Reduce) {
            edit.remove(at - 1);
        }
    }
    Some(case.finding(Code::FrequentSync, &sum.place, idle_ns, words).fixed_by(edit))
}
