//! Findings about idle time: `alloc_churn` and `idle_gap`.
//! Each gap goes to the most specific that applies to its region: one of them, `frequent_sync` or `launch_bound`.

use super::activities::{Activities, MANY, activities, place_of_calls};
use super::finding::{Case, Code, Proposal, Words};
use super::idle_sums::{Gaps, Idle, Sum};
use super::launches::{self, Starved};
use super::place::Place;
use super::syncs::frequent_sync;
use crate::analysis::replay::Edit;
use crate::model::*;
use crate::units;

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
