//! `out_of_memory`, `leak` and `fragmentation`. They win no time. What ended a run is one finding with its cause.

use super::finding::{Case, Code, Finding, Proposal, Words};
use super::place::{Place, Regions};
use crate::analysis::memory::{self, Block, Cause, Growth, OutOfMemory, Role};
use crate::model::*;
use crate::units::{bytes, counted};
use std::collections::BTreeMap;

/// Libraries keep workspaces of a few hundred kilobytes for good.
const LEAST_LEAK_BYTES: u64 = 1 << 20;
/// A cache smaller than this is not worth an afternoon.
const LEAST_UNUSED_BYTES: u64 = 1 << 30;
/// Growth is what filled the GPU if it holds this share of the tensors.
const GROWTH_SHARE: f64 = 0.1;
/// Pieces are what filled the GPU if this share of the reserve is unused, and the request would have fitted into that.
const PIECES_SHARE: f64 = 0.2;

fn place_at<'a>(regions: &Regions<'a>, context: ContextId, time: Ns) -> Place<'a> {
    let mut place = regions.place(context);
    place.offer(1, context, Some((time, time)));
    place
}

/// A line says best where tensors are kept.
fn subject(layer: &Layer, place: &Place) -> String {
    layer.label_name(place.address(layer).line).map_or_else(|| place.subject(layer), Line::link)
}

fn growth_fix(cause: Cause) -> &'static str {
    match cause {
        Cause::Tensors => {
            "Something keeps the tensors that this line makes, such as a list. Keep a number (.item()) or a copy on the host (.cpu()) instead."
        }
        Cause::Concatenation => "Keep the pieces on the host (.cpu()), or keep only what you need of them.",
        Cause::Graph => {
            "A result of this call is kept, and with it its autograd graph (as by `total += loss`) or its cache. Keep only loss.item() or a detached tensor, and use torch.no_grad() where no backward pass follows."
        }
        Cause::Blocks => {
            "Memory grows with the steps. Free it, or drop what keeps it alive (a list of outputs, a loss without .detach())."
        }
    }
}

fn growth_claim(layer: &Layer, place: &Place, growth: &Growth) -> String {
    let rate = bytes(growth.bytes_per_step);
    match growth.cause {
        Cause::Blocks => {
            format!("{} never frees {} of device memory", place.subject(layer), bytes(growth.held.bytes))
        }
        Cause::Graph => {
            format!("{} leaves {rate} of activations behind in each step", subject(layer, place))
        }
        Cause::Tensors | Cause::Concatenation => {
            format!("{} adds {rate} of tensors in each step", subject(layer, place))
        }
    }
}

fn leak(case: &Case, regions: &Regions, growth: &Growth) -> Finding {
    let place = place_at(regions, growth.context, growth.time);
    let Amount { bytes: held, blocks } = growth.held;
    let evidence = match growth.cause {
        Cause::Blocks => format!("{}, {} a step.", case.count(blocks, "block"), bytes(growth.bytes_per_step)),
        _ => format!("They lie in {}, and still grow when the recording ends.", counted(blocks, "block")),
    };
    let mut message = growth_claim(case.layer, &place, growth);
    if growth.cause != Cause::Blocks {
        message += &format!(", at least {} so far", bytes(held));
    }
    case.finding(Code::Leak, &place, 0, Words { message, evidence, fix: growth_fix(growth.cause) })
}

/// Without steps, blocks are leaks only if the program frees most of the rest. Frameworks hold their pools to the end.
fn never_freed(case: &Case, regions: &Regions) -> Vec<Finding> {
    let layer = case.layer;
    let mut blocks = memory::usage(layer, case.mask).blocks;
    blocks.retain(|block| block.alloc.kind != MemoryKind::Tensor);
    let (kept, freed): (Vec<Block>, Vec<Block>) = blocks.into_iter().partition(Block::is_leak);
    let sum = |blocks: &[Block]| blocks.iter().map(|block| block.alloc.bytes).fold(0, u64::saturating_add);
    if sum(&freed) <= sum(&kept)
        || !layer.events.pools.is_empty()
        || layer.info.warnings.iter().any(Warning::loses_work)
    {
        return Vec::new();
    }
    let mut by_region: BTreeMap<usize, Vec<Block>> = BTreeMap::new();
    for block in kept {
        if case.mask.holds_host(layer, block.alloc.context, block.alloc.thread, block.alloc.time) {
            by_region.entry(regions.of[block.alloc.context]).or_default().push(block);
        }
    }
    let finding = |blocks: &Vec<Block>| {
        let largest = blocks.iter().max_by_key(|block| block.alloc.bytes)?.alloc;
        let mut place = place_at(regions, largest.context, largest.time);
        blocks.iter().for_each(|block| place.weigh(block.alloc.context, block.alloc.bytes as Ns));
        let message = format!("{} never frees {} of device memory", place.subject(layer), bytes(sum(blocks)));
        let evidence = match blocks.len() as u64 {
            1 => "It is one block, still allocated when the trace ends.".to_owned(),
            count => format!("{}; the largest has {}.", counted(count, "block"), bytes(largest.bytes)),
        };
        let fix = "Free it when it is no longer needed.";
        Some(case.finding(Code::Leak, &place, 0, Words { message, evidence, fix }))
    };
    by_region.values().filter(|blocks| sum(blocks) >= LEAST_LEAK_BYTES).filter_map(finding).collect()
}

/// Whether unused reserve may be cut into pieces. A CUDA graph's memory is set aside, and counts as unused too.
fn can_be_in_pieces(layer: &Layer, pool: &Pool) -> bool {
    !pool.is_expandable && !layer.api.iter().any(|api| api.name.contains("GraphLaunch"))
}

fn pieces_fix(layer: &Layer) -> &'static str {
    match layer.info.source {
        Source::Torch => {
            "Run with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, if you do not yet. It lets the allocator join its pieces."
        }
        _ => {
            "Run with PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, which lets the allocator join its pieces."
        }
    }
}

fn role_fix(role: Role) -> &'static str {
    match role {
        Role::Activations => {
            "Use a smaller batch. In training, accumulate gradients or checkpoint more layers; where no backward pass follows, use torch.no_grad()."
        }
        Role::Weights => {
            "The model is too large for this GPU. Load it in a smaller type, or spread it over several GPUs."
        }
        Role::Gradients => {
            "Use a smaller batch, train fewer weights, or shard the gradients over several GPUs (FSDP)."
        }
        Role::OptimizerState => {
            "Use an optimizer with less state (8-bit Adam, Adafactor), or shard it over several GPUs (FSDP)."
        }
        Role::OptimizerScratch => "Give the optimizer fused=True, which needs no copies of its tensors.",
        Role::Other => {
            "Drop these tensors once they are used, keep them on the host, or work on a part of them at a time."
        }
        Role::Unknown => {
            "Record it with `dbg gpu collect -- COMMAND`, which knows the lines that made the tensors."
        }
    }
}

fn shortage_evidence(shortage: &OutOfMemory) -> String {
    let at = |line: &Option<String>| {
        line.as_deref().map(|line| format!(" at {}", Line::link(line))).unwrap_or_default()
    };
    let reserve = shortage.reserved_bytes.map(|reserve| format!(", in a reserve of {}", bytes(reserve)));
    let card = shortage.capacity_bytes.map(|capacity| format!(" The card has {}.", bytes(capacity)));
    let holders = shortage.holders.iter().take(3);
    let holders: Vec<String> =
        holders.map(|own| format!("{}{} ({})", bytes(own.bytes), at(&own.source_line), own.role)).collect();
    let mut evidence = format!(
        "A request for {}{} failed when tensors held {}{}.{}",
        bytes(shortage.requested_bytes),
        at(&shortage.source_line),
        bytes(shortage.tensor_bytes),
        reserve.unwrap_or_default(),
        card.unwrap_or_default(),
    );
    if !holders.is_empty() {
        evidence += &format!(" The largest holders: {}.", holders.join(", "));
    }
    evidence
}

/// Takes the growth that explains it out of `growing`.
fn out_of_memory(case: &Case, regions: &Regions, pool: &Pool, growing: &mut Vec<Growth>) -> Option<Finding> {
    let layer = case.layer;
    let shortage = OutOfMemory::of(layer, pool)?;
    let request = pool.refusal?.fill.request;
    let place_of = |context| place_at(regions, context, request.time);
    let held = shortage.tensor_bytes;
    let reserved = shortage.reserved_bytes.unwrap_or(0);
    let unused = reserved.saturating_sub(held);
    let explains =
        |own: &Growth| own.device == pool.device && own.held.bytes as f64 >= GROWTH_SHARE * held as f64;
    let is_in_pieces = can_be_in_pieces(layer, pool)
        && unused >= shortage.requested_bytes
        && unused as f64 >= PIECES_SHARE * reserved as f64;
    let largest = shortage.holders.first().filter(|holder| holder.bytes >= shortage.requested_bytes);

    let mut place = place_of(request.context);
    let claim;
    let fix;
    if let Some(at) = growing.iter().position(explains) {
        let growth = growing.remove(at);
        place = place_of(growth.context);
        claim = growth_claim(layer, &place, &growth);
        fix = growth_fix(growth.cause);
    } else if is_in_pieces {
        claim = format!(
            "{} is free, but in pieces too small for {}",
            bytes(unused),
            bytes(shortage.requested_bytes)
        );
        fix = pieces_fix(layer);
    } else if let Some(holder) = largest {
        place = place_of(holder.context?);
        let what =
            if [Role::Other, Role::Unknown].contains(&holder.role) { "tensors" } else { holder.role.word() };
        claim = format!("{} holds {} of {what}", subject(layer, &place), bytes(holder.bytes));
        fix = role_fix(holder.role);
    } else {
        claim = format!("{} asks for {} at once", subject(layer, &place), bytes(shortage.requested_bytes));
        fix = "Check this tensor's shape, and work on a part of it at a time. If it should fit, see what else is on the GPU (nvidia-smi).";
    }
    let words =
        Words { message: format!("Out of memory: {claim}"), evidence: shortage_evidence(&shortage), fix };
    Some(case.finding(Code::OutOfMemory, &place, 0, words))
}

/// Every caching allocator keeps some reserve. It matters when it doubles the need, or fills the card.
fn fragmentation(case: &Case, regions: &Regions, pool: &Pool) -> Option<Finding> {
    let layer = case.layer;
    let peak = pool.peak?;
    let reserved = pool.reserved_peak_bytes()?;
    let unused = reserved.saturating_sub(peak.bytes);
    let capacity = layer.devices[pool.device].memory_bytes.filter(|capacity| *capacity > 0);
    let fills_card = capacity.is_some_and(|capacity| reserved >= capacity / 10 * 9) && unused >= reserved / 4;
    // A trace that begins late has a reserve from a peak that it did not see.
    let first_reserved = pool.levels.first()?.most_reserved_bytes;
    let has_grown = reserved.saturating_sub(first_reserved) >= unused / 2;
    let matters = unused >= LEAST_UNUSED_BYTES && (unused >= peak.bytes || fills_card);
    if !matters || !has_grown || !can_be_in_pieces(layer, pool) {
        return None;
    }
    let place = place_at(regions, peak.request.context, peak.request.time);
    let message =
        format!("The allocator takes {} for tensors that peak at {}", bytes(reserved), bytes(peak.bytes));
    let evidence = format!(
        "{} of its reserve is never needed at once. That happens when sizes change from step to step, and leave pieces that no later tensor fits.",
        bytes(unused)
    );
    Some(case.finding(Code::Fragmentation, &place, 0, Words { message, evidence, fix: pieces_fix(layer) }))
}

pub fn findings(case: &Case) -> Vec<Proposal> {
    let layer = case.layer;
    let regions = Regions::new(layer);
    let mut growing = memory::growth(layer, case.mask);
    let mut findings = Vec::new();
    match memory::first_to_run_out(layer, case.mask) {
        Some(pool) => findings.extend(out_of_memory(case, &regions, pool, &mut growing)),
        None => findings
            .extend(memory::fullest(layer, case.mask).and_then(|pool| fragmentation(case, &regions, pool))),
    }
    findings.extend(growing.iter().map(|growth| leak(case, &regions, growth)));
    if !case.judged.per_step {
        findings.extend(never_freed(case, &regions));
    }
    findings.into_iter().map(Proposal::from).collect()
}
