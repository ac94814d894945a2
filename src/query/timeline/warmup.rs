//! `warmup`: what the first steps, and each kernel's first launch, cost beyond the later ones.

use crate::analysis::judged::StepSummary;
use crate::model::*;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::stats::median_ns;
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

/// The launches after a kernel's first that say what is usual for it.
const LATER_LAUNCHES: usize = 64;
/// A first launch that costs less than this extra is the noise of a launch call.
const LEAST_EXCESS_NS: Ns = 20_000;

#[derive(Serialize)]
pub struct Warmup {
    pub steps: Option<StepSummary>,
    /// The steps before the first steady one, in the process where they cost the most.
    pub warm_up_steps: Option<usize>,
    /// What they take beyond as many steady steps.
    pub excess_ns: Option<Ns>,
    /// The sum of `excess_ns` over `kernels`.
    pub first_launch_excess_ns: Ns,
    pub kernels: Listing<FirstLaunch>,
}

#[derive(Serialize)]
pub struct FirstLaunch {
    pub short_name: String,
    /// On the GPU and in the launch call together.
    pub excess_ns: Ns,
    pub first_ns: Ns,
    pub usual_ns: Ns,
    pub first_call_ns: Option<Ns>,
    pub usual_call_ns: Option<Ns>,
    pub name: String,
}

/// Each kernel's first launch, and later ones of the same shape.
fn early_launches(Data { layer, mask }: &Data) -> Table<KernelId, Vec<&Work>> {
    let mut early = layer.kernels.map(|_| Vec::<&Work>::new());
    for work in mask.work(layer) {
        let activity = layer.activity(work.variant);
        let Some(own) = activity.kernel().map(|kernel| &mut early[kernel]) else { continue };
        if own.len() <= LATER_LAUNCHES
            && own.first().is_none_or(|first| layer.activity(first.variant) == activity)
        {
            own.push(work);
        }
    }
    early
}

fn first_launch(kernel: &Kernel, launches: &[&Work]) -> Option<FirstLaunch> {
    let (first, later) = launches.split_first()?;
    let call_ns = |work: &&Work| work.thread.map(|_| Ns::from(work.call_ns));
    // A library's kernel may have one grid for products of any size. The site tells those apart.
    let alike = later.iter().filter(|work| work.variant == first.variant);
    let alike_ns = median_ns(alike.map(|work| work.duration));
    let usual_ns = alike_ns.or(median_ns(later.iter().map(|work| work.duration)))?;
    let first_call_ns = call_ns(first);
    let usual_call_ns = median_ns(later.iter().filter_map(call_ns));
    let call_excess_ns = first_call_ns.zip(usual_call_ns).map_or(0, |(first, usual)| (first - usual).max(0));
    let excess_ns = alike_ns.map_or(0, |usual| (first.duration - usual).max(0)) + call_excess_ns;
    (excess_ns >= LEAST_EXCESS_NS).then(|| FirstLaunch {
        short_name: kernel.short.clone(),
        excess_ns,
        first_ns: first.duration,
        usual_ns,
        first_call_ns,
        usual_call_ns,
        name: kernel.name.clone(),
    })
}

/// The steps before the first steady one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct EarlySteps {
    /// What they take beyond usual ones.
    excess_ns: Ns,
    count: usize,
}

fn early_steps(process: &[Segment], kind: Option<KindId>, usual_ns: Ns) -> EarlySteps {
    let steps = process.iter().filter(|step| step.kind == kind).take_while(|step| !step.is_steady());
    let excess_ns = steps.clone().map(|step| (step.wall_ns() - usual_ns).max(0)).sum();
    EarlySteps { excess_ns, count: steps.count() }
}

pub fn warmup(inquiry: &Inquiry) -> Result<Warmup> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let early = early_launches(&data);
    let mut rows: Vec<_> =
        early.iter().filter_map(|(id, own)| first_launch(&layer.kernels[id], own)).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.excess_ns));

    let steps = StepSummary::judged_by(layer, &data.mask);
    let cost = |process| Some(early_steps(process, data.mask.kind(layer), steps.as_ref()?.wall_ns));
    let costliest = layer.derived.segments.by_process().filter_map(cost).max();
    Ok(Warmup {
        steps,
        warm_up_steps: costliest.map(|own| own.count),
        excess_ns: costliest.map(|own| own.excess_ns),
        first_launch_excess_ns: rows.iter().map(|row| row.excess_ns).sum(),
        kernels: inquiry.list(rows),
    })
}
