//! Findings that the launches alone show: `underfilled_grid`, `fusible` and `exposed_comm`.

use super::place::{Place, Regions};
use super::{Case, Code, Finding};
use crate::analysis::mask::Mask;
use crate::analysis::split::{Role, Union, roles};
use crate::model::*;
use crate::units;
use std::collections::BTreeMap;

/// A grid that leaves three SMs in four without a block.
const UNDERFILLED: u64 = 4;
/// A shorter kernel is bound by its launch, however many blocks it has.
const LONG_KERNEL_NS: Ns = 20_000;
/// Two elementwise kernels in a row are everyday code.
const SHORTEST_CHAIN: usize = 3;
/// Longer runs are cut here, so that their sequences still repeat.
const LONGEST_CHAIN: usize = 64;
/// The links of a chain that are enough to recognise it.
const MOST_NAMED: usize = 6;

/// Collectives take few SMs on purpose, whichever library they come from.
fn is_collective(kernel: &Kernel) -> bool {
    let name = kernel.short.to_lowercase().replace('_', "");
    kernel.class == Class::Comm
        || ["allreduce", "allgather", "reducescatter", "alltoall"].iter().any(|word| name.contains(word))
}

/// Of one kernel in one region: launches, their time, the time that a full grid would save, the most blocks, the SMs.
type Underfilled<'a> = (Place<'a>, u64, Ns, Ns, u64, u64);

pub fn underfilled(case: &Case) -> Vec<Finding> {
    let (layer, regions) = (case.layer, Regions::new(case.layer));
    let mut sums: BTreeMap<(usize, KernelId), Underfilled> = BTreeMap::new();
    let mut busy = layer.devices.map(|_| Union::default());
    let collectives = layer.kernels.map(is_collective);
    let mut work = case.mask.work(layer).peekable();
    while let Some(own) = work.next() {
        let device = layer.device_of(own);
        // Small grids on several streams fill the GPU together, so only time alone on it counts.
        let alone_until = work
            .peek()
            .filter(|next| layer.device_of(next) == device)
            .map_or(own.end(), |next| next.start.min(own.end()));
        let alone_ns = (alone_until - own.start.max(busy[device].until)).max(0);
        busy[device].add(own.start, own.end());
        let (Activity::Kernel { kernel, shape }, true) =
            (layer.activity(own.variant), own.duration >= LONG_KERNEL_NS)
        else {
            continue;
        };
        let (Some(blocks), Some(sms)) = (shape.blocks(), layer.devices[device].sm_count.map(u64::from))
        else {
            continue;
        };
        if blocks <= sms / UNDERFILLED && !collectives[*kernel] {
            let sum = sums.entry((regions.of[own.context], *kernel)).or_insert((
                regions.place(own.context),
                0,
                0,
                0,
                0,
                sms,
            ));
            sum.0.offer(own.duration, own.context, Some((own.start, own.end())));
            let saving_ns = (alone_ns as f64 * (1.0 - blocks as f64 / sms as f64)) as Ns;
            *sum = (sum.0, sum.1 + 1, sum.2 + own.duration, sum.3 + saving_ns, sum.4.max(blocks), sms);
        }
    }
    let findings = sums.into_iter().map(|((_, kernel), (place, count, ns, saving_ns, blocks, sms))| {
        let name = &layer.kernels[kernel].short;
        let message = format!("{name} runs {} on a GPU with {sms} SMs", units::counted(blocks, "block"));
        let evidence = format!("{} of {} each{}.", case.count(count, "launch"), units::time(ns / count as Ns), place.suffix());
        let fix = "Split the work over more blocks, batch several launches into one, or run them on parallel streams.";
        Finding { kernel: Some(name.clone()), ..case.finding(Code::UnderfilledGrid, &place, saving_ns, [message, evidence, fix.to_owned()]) }
    });
    findings.collect()
}

/// A sequence of kernels that runs back to back on one stream, summed over its occurrences.
pub struct Chain {
    pub kernels: Vec<KernelId>,
    pub occurrences: u64,
    pub total_ns: Ns,
    /// The time of all but the longest kernel of each occurrence: one fused pass costs about as much as that one.
    pub saving_ns: Ns,
    /// The time between its kernels.
    pub gaps_ns: Ns,
    /// Of the first occurrence.
    pub context: ContextId,
    pub at_ns: (Ns, Ns),
}

/// The runs of three or more kernels that `joins` accepts, on one stream and in one region, largest saving first.
pub fn chains(layer: &Layer, mask: &Mask, joins: impl Fn(&Work, &Kernel) -> bool) -> Vec<Chain> {
    let regions = Regions::new(layer);
    let mut found: rustc_hash::FxHashMap<(usize, Vec<KernelId>), Chain> = Default::default();
    let mut close = |run: &mut Vec<&Work>| {
        if let (true, Some(first), Some(last)) = (run.len() >= SHORTEST_CHAIN, run.first(), run.last()) {
            let kernels = run.iter().filter_map(|work| layer.activity(work.variant).kernel()).collect();
            let (context, at_ns) = (first.context, (first.start, last.end()));
            let chain = found.entry((regions.of[context], kernels)).or_insert_with_key(|key| Chain {
                kernels: key.1.clone(),
                occurrences: 0,
                total_ns: 0,
                saving_ns: 0,
                gaps_ns: 0,
                context,
                at_ns,
            });
            let total_ns: Ns = run.iter().map(|work| work.duration).sum();
            (chain.occurrences, chain.total_ns) = (chain.occurrences + 1, chain.total_ns + total_ns);
            chain.gaps_ns += (at_ns.1 - at_ns.0 - total_ns).max(0);
            chain.saving_ns += total_ns - run.iter().map(|work| work.duration).max().unwrap_or(0);
        }
        run.clear();
    };
    let mut runs = layer.lanes.map(|_| Vec::<&Work>::new());
    for work in &layer.events.work {
        let run = &mut runs[work.lane];
        let is_link = layer.kernel_of(work.variant).is_some_and(|kernel| joins(work, kernel))
            && mask.holds(layer, work);
        let is_apart =
            |last: &&Work| (regions.of[last.context], last.step) != (regions.of[work.context], work.step);
        if !is_link || run.len() == LONGEST_CHAIN || run.last().is_some_and(is_apart) {
            close(run);
        }
        if is_link {
            run.push(work);
        }
    }
    runs.rows_mut().iter_mut().for_each(close);
    let mut chains: Vec<Chain> = found.into_values().collect();
    chains.sort_by_key(|chain| (std::cmp::Reverse(chain.saving_ns), chain.at_ns));
    chains
}

/// "mul x2, add, ...": what the kernels of these short names do.
pub fn chain_text<'a>(short_names: impl Iterator<Item = &'a str>) -> String {
    let operation = |short: &'a str| match short.split_once(' ') {
        Some(("elementwise" | "foreach", rest)) => rest.split(' ').next().unwrap_or(rest),
        _ => short,
    };
    let operations: Vec<&str> = short_names.map(operation).collect();
    let runs = operations.chunk_by(PartialEq::eq);
    let mut shown: Vec<String> = runs
        .map(|run| if run.len() > 1 { format!("{} x{}", run[0], run.len()) } else { run[0].to_owned() })
        .collect();
    if shown.len() > MOST_NAMED {
        shown.splice(MOST_NAMED.., ["and more".to_owned()]);
    }
    shown.join(", ")
}

pub fn fusible(case: &Case) -> Vec<Finding> {
    let (layer, regions) = (case.layer, Regions::new(case.layer));
    let mut by_region: BTreeMap<usize, Vec<Chain>> = BTreeMap::new();
    for chain in
        chains(layer, case.mask, |_, kernel| matches!(kernel.class, Class::Elementwise | Class::Foreach))
    {
        by_region.entry(regions.of[chain.context]).or_default().push(chain);
    }
    let findings = by_region.into_values().map(|chains| {
        let (largest, mut place) = (&chains[0], regions.place(chains[0].context));
        place.offer(0, largest.context, Some(largest.at_ns));
        let occurrences = chains.iter().map(|chain| chain.occurrences).sum();
        let message = format!("{} runs elementwise kernels that could be fused", place.subject());
        let evidence = format!(
            "{}, in which each kernel passes over memory again. The costliest has {}: {}.",
            case.count(occurrences, "chain"),
            largest.kernels.len(),
            chain_text(largest.kernels.iter().map(|kernel| layer.kernels[*kernel].short.as_str()))
        );
        let fix = match layer.kernels[largest.kernels[0]].class {
            Class::Foreach => "Use the fused optimizer (fused=True), or torch.compile its step.",
            _ => "Fuse them into one kernel: use the built-in operator if there is one, or torch.compile.",
        };
        case.finding(
            Code::Fusible,
            &place,
            chains.iter().map(|chain| chain.saving_ns).sum(),
            [message, evidence, fix.to_owned()],
        )
    });
    findings.collect()
}

pub fn exposed_comm(case: &Case) -> Vec<Finding> {
    let (layer, judged) = (case.layer, case.judged);
    if judged.exposed_comm_ns == 0 {
        return Vec::new();
    }
    let roles = roles(layer);
    let comm = case.mask.work(layer).filter(|work| roles[work.variant] == Role::Comm);
    let Some(longest) = comm.clone().max_by_key(|work| work.duration) else { return Vec::new() };
    let place = Place::of(layer, longest);
    let (count, ns) = comm.fold((0, 0), |(count, ns), work| (count + 1, ns + work.duration));
    let message =
        format!("communication runs for {} with no compute beside it", units::time(judged.exposed_comm_ns));
    let evidence = format!(
        "{}, {} in all; the longest is{}.",
        case.count(count, "collective"),
        case.time(ns),
        match place.region {
            Some(_) => place.suffix(),
            None => format!(" {}", layer.short_name(longest.variant)),
        }
    );
    let fix = "Start collectives earlier (async_op=True, smaller DDP buckets), or send less (bf16 gradients, accumulation).";
    let saving_ns = (judged.exposed_comm_ns as f64 * judged.units) as Ns;
    vec![case.finding(Code::ExposedComm, &place, saving_ns, [message, evidence, fix.to_owned()])]
}
