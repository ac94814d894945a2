//! `memory`: the most device memory that one GPU held and what was live then, what was never
//! freed, the largest blocks, and sizes that are allocated again and again. `tensors` adds what is inside the blocks.

mod tensors;

pub use tensors::Tensors;

use super::piece::{Gpu, Name, Names, Site, origin_ns};
use super::{Inquiry, Largest, Listing, Need};
use crate::analysis::memory::{self, Block};
use crate::model::*;
use crate::store::Depth;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// A size that one place allocates and frees this often is churn.
const CHURN: u64 = 10;
/// The curve fits 80 columns beside its labels.
const CURVE_POINTS: usize = 64;

#[derive(Serialize)]
pub struct Memory {
    pub peak_bytes: u64,
    #[serde(flatten)]
    pub inside: Tensors,
    /// `None` where the trace has no addresses, so that frees cannot be matched to blocks.
    pub leaked_bytes: Option<u64>,
    pub origin_ns: Ns,
    pub peak_at_ns: Option<Ns>,
    pub peak_gpu: Option<Gpu>,
    pub peak_region: Option<Name>,
    pub allocations: u64,
    pub frees: u64,
    /// Whether the blocks are a framework's tensors, which its allocator caches, rather than the driver's.
    pub tensors: bool,
    /// The part of the peak that was allocated before the trace began.
    pub earlier_bytes: u64,
    /// The variables of the GPU's code. They are part of the peak, and no blocks.
    pub static_bytes: u64,
    /// Whether the filters select a part of the allocations.
    #[serde(skip)]
    pub is_partial: bool,
    /// PyTorch keeps the driver's blocks to the end, as a reserve for its tensors.
    #[serde(skip)]
    pub is_pytorch: bool,
    pub live_at_peak: Listing<Group>,
    pub leaks: Listing<Group>,
    pub largest: Listing<BlockRow>,
    pub churn: Listing<Group>,
    /// The most in use, on all selected GPUs, in equal parts of the time from the first event to the last.
    pub curve_bytes: Vec<u64>,
}

#[derive(Serialize)]
pub struct Group {
    pub bytes: u64,
    pub blocks: u64,
    pub largest_bytes: u64,
    #[serde(flatten)]
    pub site: Site,
}

#[derive(Serialize)]
pub struct BlockRow {
    pub bytes: u64,
    pub start_ns: Ns,
    /// `None` if it was never freed.
    pub lifetime_ns: Option<Ns>,
    pub kind: MemoryKind,
    #[serde(flatten)]
    pub gpu: Gpu,
    #[serde(flatten)]
    pub site: Site,
}

/// Sums blocks per place, and per size too if `by_size`. The most bytes first.
fn groups<'a>(names: &Names, blocks: impl Iterator<Item = &'a Block<'a>>, by_size: bool) -> Vec<Group> {
    let mut counts: FxHashMap<(ContextId, u64), u64> = FxHashMap::default();
    for block in blocks {
        *counts.entry((block.alloc.context, block.alloc.bytes)).or_default() += 1;
    }
    let mut groups = BTreeMap::new();
    for ((context, size), count) in counts {
        let site = names.site(context);
        let key = (site.clone(), by_size.then_some(size));
        let group = groups.entry(key).or_insert(Group { bytes: 0, blocks: 0, largest_bytes: 0, site });
        group.bytes = group.bytes.saturating_add(size.saturating_mul(count));
        group.blocks += count;
        group.largest_bytes = group.largest_bytes.max(size);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse(group.bytes));
    groups
}

/// The sizes that are allocated again after one was freed. `blocks` are in order of their allocation.
fn sizes_that_return<'a>(blocks: impl Iterator<Item = &'a Block<'a>>) -> BTreeSet<u64> {
    let mut first_frees: FxHashMap<u64, Ns> = FxHashMap::default();
    let mut sizes = BTreeSet::new();
    for block in blocks {
        let first_free = first_frees.entry(block.alloc.bytes).or_insert(Ns::MAX);
        if *first_free <= block.alloc.time {
            sizes.insert(block.alloc.bytes);
        }
        *first_free = block.freed_at.unwrap_or(Ns::MAX).min(*first_free);
    }
    sizes
}

fn bytes_of(groups: &[Group]) -> u64 {
    groups.iter().fold(0, |sum, group| sum.saturating_add(group.bytes))
}

fn sampled(curve: &[(Ns, u64)]) -> Vec<u64> {
    let (Some(first), Some(last)) = (curve.first(), curve.last()) else { return Vec::new() };
    let mut events = curve.iter().peekable();
    let mut level = 0;
    let part = |at: usize| {
        let until = first.0 + (i128::from(last.0 - first.0) * at as i128 / CURVE_POINTS as i128) as Ns;
        let mut most = level;
        while let Some((_, bytes)) = events.next_if(|event| event.0 <= until) {
            level = *bytes;
            most = most.max(*bytes);
        }
        most
    };
    (1..=CURVE_POINTS).map(part).collect()
}

pub fn memory(inquiry: &Inquiry) -> Result<Memory> {
    let data = inquiry.data(Need::Memory, Depth::Events)?;
    let layer = &data.layer;
    let names = Names::grouped(&data.layer);
    let usage = memory::usage(layer, &data.mask);
    let is_selected = |block: &&Block| {
        data.mask.holds_host(layer, block.alloc.context, block.alloc.thread, block.alloc.time)
    };
    let selected: Vec<&Block> = usage.blocks.iter().filter(is_selected).collect();
    let peak = selected.iter().copied().min_by_key(|block| Reverse(block.held_bytes));
    let is_traced = |block: &&Block| block.alloc.address != 0;

    let live = peak.iter().flat_map(|peak| {
        let until = usage.blocks.iter().position(|block| std::ptr::eq(block, *peak)).map_or(0, |at| at + 1);
        usage.blocks[..until].iter().filter(is_traced).filter(|block| {
            block.alloc.device == peak.alloc.device
                && block.freed_at.is_none_or(|time| time > peak.alloc.time)
        })
    });
    let live = groups(&names, live, false);
    let traced = || selected.iter().copied().filter(is_traced);
    let leaks = groups(&names, traced().filter(|block| block.is_leak()), false);
    let freed = || traced().filter(|block| block.freed_at.is_some());
    let mut churn = groups(&names, freed(), true);
    let returning = sizes_that_return(freed());
    churn.retain(|group| group.blocks >= CHURN && returning.contains(&group.largest_bytes));
    let mut largest = Largest::new(inquiry.limit);
    traced().for_each(|block| largest.offer(i64::try_from(block.alloc.bytes).unwrap_or(i64::MAX), block));

    // An opening balance has no address, and in early PyTorch traces nothing has one.
    let has_addresses = usage.blocks.iter().any(|block| is_traced(&block));
    if !has_addresses && usage.blocks.iter().any(|block| block.alloc.kind == MemoryKind::Tensor) {
        let message = "The trace has no addresses of allocations, so only the peak is known. Record with a newer PyTorch.";
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
    inquiry.note_definition_lines(layer);
    let inside = Tensors::of(inquiry, &data, &names, CURVE_POINTS);
    let is_partial = data.mask.selects_steps() || inquiry.selection.filter.region.is_some();
    if is_partial && inside.tensor_peak.is_some() {
        let message =
            "The tensors' peak and its holders are those of the whole run. The filters select blocks.";
        inquiry.warn(Warning::new(Diagnostic::FiltersIgnored, message));
    }
    // Static variables are loaded as kernels are first used, which may be after the last block.
    let whole_peak = if is_partial { None } else { usage.peak_bytes };
    let peak_bytes = match layer.info.source {
        Source::Snapshot => inside.reserved_peak_bytes,
        _ => whole_peak.or(peak.map(|peak| peak.held_bytes)),
    };
    let peak_bytes = peak_bytes.unwrap_or(0);
    let static_bytes = peak.map_or(0, |peak| usage.static_bytes[peak.alloc.device]);
    let explained_bytes = bytes_of(&live).saturating_add(static_bytes);
    Ok(Memory {
        peak_bytes,
        inside,
        leaked_bytes: has_addresses.then(|| bytes_of(&leaks)),
        origin_ns: origin_ns(layer),
        peak_at_ns: peak.map(|peak| peak.alloc.time),
        peak_gpu: peak.map(|peak| Gpu::of(layer, peak.alloc.device)),
        peak_region: peak.and_then(|peak| names.region(peak.alloc.context)),
        allocations: traced().count() as u64,
        frees: freed().count() as u64,
        tensors: selected.iter().any(|block| block.alloc.kind == MemoryKind::Tensor),
        earlier_bytes: if has_addresses { peak_bytes.saturating_sub(explained_bytes) } else { 0 },
        static_bytes,
        is_partial,
        is_pytorch: layer.is_pytorch(),
        live_at_peak: inquiry.list(live),
        leaks: inquiry.list(leaks),
        largest: largest.listing(|block| BlockRow {
            bytes: block.alloc.bytes,
            start_ns: block.alloc.time,
            lifetime_ns: block.freed_at.map(|time| time - block.alloc.time),
            kind: block.alloc.kind,
            gpu: Gpu::of(layer, block.alloc.device),
            site: names.site(block.alloc.context),
        }),
        churn: inquiry.list(churn),
        curve_bytes: sampled(&usage.curve),
    })
}
