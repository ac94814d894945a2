//! Findings about idle time: `frequent_sync`, `alloc_churn` and `idle_gap`.
//! Each gap goes to the most specific of them, or to `launch_bound`, that applies to its region.

use super::activities::{Activities, MANY, activities, place_of_calls};
use super::finding::{Case, Code, Proposal, Words};
use super::idle_sums::{Gaps, Idle, Sum};
use super::launches::{self, Starved};
use super::place::Place;
use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;

/// A step commonly waits once for its input and once for its result.
const FREQUENT_PER_STEP: f64 = 4.0;
const COSTLY_SYNCS_PCT: f64 = 3.0;
/// A gap that hardly recurs in steady steps is the machine's noise, unless it is this share of all time.
const ONE_OFF_PCT: f64 = 25.0;
/// Beneath these, the Python that runs is torch.compile's own.
const COMPILED: [&str; 3] = ["Torch-Compiled Region", "CompiledFunction", "_aot_autograd/"];

pub fn findings(case: &Case, idle: Idle) -> Vec<Proposal> {
    let activities = activities(case, &idle);
    let all_work = activities.iter().map(|own| own.work.len() as u64).sum();
    let mut findings = Vec::new();
    let mut starved = Vec::new();
    for (mut gaps, own) in idle.gaps.into_iter().zip(activities) {
        let syncs = frequent_sync(case, &mut gaps, &own, all_work);
        let syncs_ns = syncs.as_ref().map_or(0, |syncs| syncs.finding.saving_ns);
        findings.extend(syncs);
        findings.extend(alloc_churn(case, &gaps, &own));
        let region = Starved::of(case, &mut gaps, &own);
        starved.extend(region.filter(|region| !region.follows_from_syncs(case, syncs_ns)));
        findings.extend(idle_gap(case, gaps, &own, all_work));
    }
    findings.extend(launches::launch_bound(case, starved));
    findings
}

fn sync_fix(layer: &Layer, place: &Place, reads_scalars: bool) -> &'static str {
    if place.is_under(layer, "aten::nonzero") || place.is_under(layer, "aten::masked_select") {
        "The size of this result depends on the data, as it does for a boolean mask. Keep the shape: use torch.where, or multiply by the mask."
    } else if place.is_under(layer, "aten::is_nonzero") {
        "Python branches on a tensor here. Use torch.where, or test less often."
    } else if reads_scalars {
        "This is the shape of .item() in a loop. Compute the values together, keep them on the GPU, and read them once."
    } else if place.is_under(layer, "aten::_to_copy") || place.is_under(layer, "aten::copy_") {
        "The costliest are copies, which wait for the GPU. Make the tensor on the GPU, or copy it from pinned memory with non_blocking=True."
    } else {
        "Queue the work and wait once at the end. A stream keeps its launches in order without a sync."
    }
}

fn frequent_sync(case: &Case, gaps: &mut Gaps, own: &Activities, all_work: u64) -> Option<Proposal> {
    let layer = case.layer;
    let syncs = own.syncs.len() as u64;
    let is_dense = if case.judged.per_step {
        // A step that is little more than a launch and a sync may lose next to nothing by that.
        let idle_ns = case.judged.mean(gaps.short_after_sync.ns + gaps.long_after_sync.ns);
        let is_costly = units::share(idle_ns, case.judged.total_ns()) >= COSTLY_SYNCS_PCT;
        syncs as f64 >= FREQUENT_PER_STEP * case.judged.units
            || (is_costly && syncs >= MANY && 3 * syncs >= all_work)
    } else {
        syncs >= MANY
    };
    if !is_dense || gaps.short_after_sync.count + gaps.long_after_sync.count == 0 {
        gaps.long.absorb(&gaps.long_after_sync);
        return None;
    }
    let mut sum = gaps.short_after_sync.clone();
    sum.absorb(&gaps.long_after_sync);
    gaps.short.ns -= gaps.between_syncs_ns;
    let idle_ns = sum.ns + gaps.between_syncs_ns;
    let subject = sum.place.subject(layer);
    let reads = own.scalar_reads.len() as u64;
    // The words go by the idle time, as the place does.
    let reads_scalars = 2 * gaps.after_reads_ns >= sum.ns;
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
        message: if reads_scalars {
            format!("{subject} reads back {}, one at a time", case.count(reads, "scalar"))
        } else {
            format!("{subject} waits for the GPU in {}", case.count(syncs, "sync"))
        },
        evidence: format!(
            "Each sync empties the queue, and the GPU then idles for {each}: {} in all.{others}",
            case.time(idle_ns)
        ),
        fix: sync_fix(layer, &sum.place, reads_scalars),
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

fn alloc_churn(case: &Case, gaps: &Gaps, own: &Activities) -> Option<Proposal> {
    let layer = case.layer;
    let sum = &gaps.allocating;
    let frees = own.frees.len() as u64;
    let in_every_step = case.judged.per_step && frees >= 2 && frees as f64 >= case.judged.units / 2.0;
    if frees < MANY && !in_every_step {
        return None;
    }
    // Whoever frees is at fault. The next allocation only pays for it.
    let mut place = place_of_calls(layer, sum.place.region, &own.frees);
    place.mark(0, sum.place.at_ns);
    let words = Words {
        message: format!("{} allocates and frees {}", place.subject(layer), case.count(frees, "block")),
        evidence: format!("The GPU idles for {} while the host is in those calls.", case.time(sum.ns)),
        fix: if place.is_under(layer, "empty_cache") {
            "Remove torch.cuda.empty_cache(). It gives back memory that the next step must allocate again."
        } else if layer.is_pytorch() {
            "PyTorch frees its cache only for empty_cache(), or when memory runs out. Remove that call, or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
        } else {
            "Allocate once and reuse the buffer, or keep it in a pool (cudaMallocAsync with a release threshold)."
        },
    };
    let mut edit = Edit::default();
    own.frees.iter().chain(&own.allocations).for_each(|at| edit.skip_call(layer, *at));
    Some(case.finding(Code::AllocChurn, &place, sum.ns, words).fixed_by(edit))
}

/// What to do about a host that launches nothing, by where it is.
fn stall_fix(case: &Case, gaps: &Gaps, sum: &Sum, is_input: bool) -> Option<&'static str> {
    let layer = case.layer;
    let is_under = |text| sum.place.is_under(layer, text);
    let is_blocked = sum.place.address(layer).line.is_some() && 2 * gaps.blocked_ns > sum.ns;
    let is_compiled = |label: &LabelId| COMPILED.iter().any(|text| layer.labels[*label].name.contains(text));
    let is_in_compiler = |context| layer.derived.contexts.path(context).iter().any(is_compiled);
    Some(if is_under("torch/utils/data/_utils/fetch.py") || is_under("_SingleProcessDataLoaderIter") {
        "The DataLoader prepares each batch in the training process. Give it num_workers, and pin_memory=True."
    } else if is_under("torch/utils/data/") || is_under("_MultiProcessingDataLoaderIter") {
        "The DataLoader's workers do not keep up. Give it more num_workers, or prepare the data ahead of time."
    } else if is_blocked && is_input {
        "The host waits on this line until an input is uploaded. Keep the data on the GPU, or fetch and upload the next batch while this one runs."
    } else if is_blocked {
        "The host sleeps or waits on this line. Start what it waits for earlier, or wait on another thread."
    } else if is_under("torch/optim/") || is_under("Optimizer.step#") {
        "This is the optimizer's own Python, which goes over every parameter. Replay its step as a CUDA graph (capturable=True), or give each step more work."
    } else if sum.place.is_mostly(layer, is_in_compiler) {
        "This is torch.compile's own work before each compiled part: guards and wrappers. Compile more in one piece, or give each step more work."
    } else {
        return None;
    })
}

/// Whether the host stalls in an operator that launches work on that line, and so computes nothing itself.
fn is_in_gpu_operator(layer: &Layer, place: &Place, own: &Activities) -> bool {
    let address = place.address(layer);
    let kernels = own
        .work
        .iter()
        .map(|at| &layer.events.work[*at])
        .filter(|work| layer.kernel_of(work.variant).is_some());
    let mut nodes = kernels.map(|work| &layer.derived.contexts[work.context]);
    address.operator.is_some()
        && nodes.any(|node| {
            node.source() == address.line && layer.label_name(node.operator) == address.operator.as_deref()
        })
}

fn idle_gap(case: &Case, gaps: Gaps, own: &Activities, all_work: u64) -> Option<Proposal> {
    let layer = case.layer;
    let work = own.work.len() as u64;
    let mut sum = gaps.stalls.clone();
    if gaps.long.count > 0 {
        sum.absorb(&gaps.long);
    }
    let (start, end) = sum.place.at_ns?;
    let recurs = sum.recurs(case);
    if case.judged.per_step
        && !recurs
        && units::share(case.judged.mean(sum.ns), case.judged.total_ns()) < ONE_OFF_PCT
    {
        return None;
    }
    let line = layer.label_name(sum.place.address(layer).line);
    let place = match (sum.place.part_of_step(layer), line) {
        (Some(_), _) => sum.place.suffix(),
        (None, Some(line)) => format!(" at {}", Line::link(line)),
        (None, None) if sum.place.region.is_none() && case.judged.per_step && 2 * work < all_work => {
            " outside all regions".to_owned()
        }
        (None, None) => String::new(),
    };
    let is_loading =
        ["torch/utils/data/", "DataLoaderIter"].iter().any(|text| sum.place.is_under(layer, text));
    let is_input = is_loading || (case.judged.per_step && recurs && 2 * gaps.before_upload_ns > sum.ns);
    let message =
        format!("the GPU waits for {}{place}", if is_input { "its next input" } else { "the host" });
    let longest = units::time(end - start);
    let evidence = match sum.count {
        1 => format!("Nothing is launched for {longest}."),
        count => {
            format!("{} with nothing launched; the longest lasts {longest}.", case.count(count, "pause"))
        }
    };
    let fix = if let Some(fix) = stall_fix(case, &gaps, &sum, is_input) {
        fix
    } else if is_input && layer.is_pytorch() {
        "The pauses end with an upload. Prepare that data ahead of time or in parallel (in a DataLoader, more num_workers)."
    } else if is_input {
        "The pauses end with an upload. Prepare that data ahead of time, or on another thread."
    } else if is_in_gpu_operator(layer, &sum.place, own) {
        "The host is held up inside this operator, as when a library picks or loads a kernel, or needs more memory. If shapes vary, pad them to a few sizes."
    } else if line.is_some() {
        "The host computes on this line while the GPU has nothing queued. Do that ahead of time, or in another process."
    } else if work >= MANY * sum.count {
        "Something holds the host up between launches. `dbg gpu gaps` names the work on each side."
    } else {
        "See what the host does there (loading data, I/O, Python), and do it ahead of time or on another thread."
    };
    let finding = case.finding(Code::IdleGap, &sum.place, sum.ns, Words { message, evidence, fix });
    Some(finding.fixed_by(sum.edit))
}
