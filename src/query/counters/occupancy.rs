//! `occupancy`: the share of an SM's warp slots that a launch shape can fill, and the resource that
//! runs out first. It follows from the shape and the device; counters add what was achieved.

use crate::model::*;
use crate::query::piece::is_named;
use crate::query::sum::Sum;
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

// The allocation rules of NVIDIA's occupancy calculator, from compute capability 5.0 on.
const WARP: u64 = 32;
const REGISTERS_PER_SM: u32 = 64 << 10;
const REGISTER_UNIT: u64 = 256;
/// Each of an SM's schedulers has its own part of the register file.
const SCHEDULERS: u64 = 4;
/// What the driver keeps of the shared memory for each block, from capability 8.0 on.
const RESERVED_SHARED_BYTES: u64 = 1024;

worded_enum! {
    Limiter { Warps = "warps", Registers = "registers", SharedMemory = "shared memory", Blocks = "blocks" }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Theory {
    pub occupancy_pct: f64,
    pub blocks_per_sm: u64,
    pub limiter: Limiter,
}

impl Theory {
    /// How many times over a grid of `blocks` fills the device.
    fn waves(&self, device: &Device, blocks: u64) -> Option<f64> {
        let slots = self.blocks_per_sm * u64::from(device.sm_count?);
        (slots > 0).then(|| blocks as f64 / slots as f64)
    }
}

#[derive(Serialize)]
pub struct Occupancy {
    pub kernels: Listing<OccupancyRow>,
}

#[derive(Serialize)]
pub struct OccupancyRow {
    pub short_name: String,
    pub launches: u64,
    pub total_ns: Ns,
    pub theoretical_pct: Option<f64>,
    pub limiter: Option<Limiter>,
    pub blocks_per_sm: Option<u64>,
    /// How many times over the grid fills the GPU, for the grid that takes the most time.
    pub waves: Option<f64>,
    pub achieved_pct: Option<f64>,
    pub threads_per_block: Option<u64>,
    pub registers_per_thread: Option<u32>,
    pub shared_bytes: u64,
    pub name: String,
}

/// What one SM can hold.
#[derive(Clone, Copy)]
struct Limits {
    warps: u32,
    blocks: u32,
    shared_kib: u32,
}

/// For tools that record only the capability. From `cuda_occupancy.h` and libcu++'s `arch_traits.h`.
fn limits(capability: (u32, u32)) -> Option<Limits> {
    let (warps, blocks, shared_kib) = match capability {
        (5, 0 | 3) | (6, 0 | 2) => (64, 32, 64),
        (5 | 6, _) | (7, 0 | 2) => (64, 32, 96),
        (7, 5) => (32, 16, 64),
        (8, 0) => (64, 32, 164),
        (8, 6 | 8) => (48, 16, 100),
        (8, 7) => (48, 16, 164),
        (8, 9) | (12, 0 | 1) => (48, 24, 100),
        (9, 0) | (10, 0 | 3) => (64, 32, 228),
        // 11.0 was called 10.1 before CUDA 13.
        (10, 1) | (11, 0) => (48, 24, 228),
        (10, 7) => (32, 16, 328),
        _ => return None,
    };
    Some(Limits { warps, blocks, shared_kib })
}

pub fn theory(device: &Device, shape: &Shape) -> Option<Theory> {
    let capability = device.nvidia_capability()?;
    let usual = limits(capability);
    let most_warps =
        u64::from(device.max_warps_per_sm.or(usual.map(|usual| usual.warps)).filter(|warps| *warps > 0)?);
    let most_blocks = u64::from(device.max_blocks_per_sm.or(usual.map(|usual| usual.blocks))?);
    let shared_per_sm = u64::from(device.shared_bytes_per_sm.or(usual.map(|usual| usual.shared_kib << 10))?);
    let registers_per_sm = u64::from(device.registers_per_sm.unwrap_or(REGISTERS_PER_SM));

    let warps = shape.threads_per_block()?.div_ceil(WARP);
    let registers_per_warp = (u64::from(shape.registers?) * WARP).next_multiple_of(REGISTER_UNIT).max(1);
    let shared = match capability.0 {
        8.. => (shape.shared_bytes() + RESERVED_SHARED_BYTES).next_multiple_of(128),
        _ => shape.shared_bytes().next_multiple_of(256).max(1),
    };
    let (blocks_per_sm, limiter) = (most_warps / warps, Limiter::Warps)
        .min((registers_per_sm / SCHEDULERS / registers_per_warp * SCHEDULERS / warps, Limiter::Registers))
        .min((shared_per_sm / shared, Limiter::SharedMemory))
        .min((most_blocks, Limiter::Blocks));
    // The kernel ran, so where no block fits, the trace's figures are wrong.
    (blocks_per_sm > 0).then(|| Theory {
        occupancy_pct: 100.0 * (blocks_per_sm * warps) as f64 / most_warps as f64,
        blocks_per_sm,
        limiter,
    })
}

/// The launches of a kernel with one shape, whatever their grids.
#[derive(Default)]
struct Launches {
    sum: Sum,
    /// By device and number of blocks.
    grids_ns: BTreeMap<(DeviceId, Option<u64>), Ns>,
}

pub fn occupancy(inquiry: &Inquiry, text: Option<&str>) -> Result<Occupancy> {
    let data = inquiry.data(Need::Totals, Depth::Sums)?;
    let layer = &data.layer;
    let counters = inquiry.profiled_for(layer)?;
    let named = layer.kernels.map(|kernel| is_named(kernel, text));
    let mut all = BTreeMap::<_, Launches>::new();
    for tally in data.mask.tallies(layer) {
        if let Activity::Kernel { kernel, shape } = *layer.activity(tally.variant)
            && named[kernel]
        {
            let own = all.entry((kernel, Shape { grid: None, ..shape })).or_default();
            own.sum.add(tally.count, tally.total_ns);
            *own.grids_ns.entry((tally.device, shape.blocks())).or_default() += tally.total_ns;
        }
    }
    let rows = all.into_iter().filter_map(|((kernel, shape), Launches { sum, grids_ns })| {
        let ((device, blocks), _) = grids_ns.into_iter().max_by_key(|(_, ns)| *ns)?;
        let device = &layer.devices[device];
        let theory = theory(device, &shape);
        Some(OccupancyRow {
            short_name: layer.kernels[kernel].short.clone(),
            launches: sum.count,
            total_ns: sum.ns,
            theoretical_pct: theory.map(|theory| theory.occupancy_pct),
            limiter: theory.map(|theory| theory.limiter),
            blocks_per_sm: theory.map(|theory| theory.blocks_per_sm),
            waves: theory.and_then(|theory| theory.waves(device, blocks?)),
            achieved_pct: counters[kernel].as_ref().and_then(|counters| counters.occupancy_pct),
            threads_per_block: shape.threads_per_block(),
            registers_per_thread: shape.registers,
            shared_bytes: shape.shared_bytes(),
            name: layer.kernels[kernel].name.clone(),
        })
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
    if !rows.is_empty() && rows.iter().all(|row| row.theoretical_pct.is_none()) {
        let message = "Theoretical occupancy takes an NVIDIA card's compute capability and each launch's block size and \
                       registers, which this source lacks. `dbg gpu collect -- COMMAND` records them.";
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
    Ok(Occupancy { kernels: inquiry.list(rows) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_of_one_generation_have_their_own_limits() {
        let most_blocks = |capability, threads| {
            let device = Device { compute_capability: Some(capability), ..Device::default() };
            let shape = Shape { block: Some([threads, 1, 1]), registers: Some(16), ..Shape::default() };
            theory(&device, &shape).map(|theory| theory.blocks_per_sm)
        };
        let capabilities = [(10, 0), (10, 1), (10, 7), (11, 0), (10, 9)];
        assert_eq!(
            capabilities.map(|own| most_blocks(own, 32)),
            [Some(32), Some(24), Some(16), Some(24), None]
        );
        assert_eq!(capabilities.map(|own| most_blocks(own, 512)), [Some(4), Some(3), Some(2), Some(3), None]);
    }

    #[test]
    fn each_resource_can_be_the_limit() {
        let hopper = Device { compute_capability: Some((9, 0)), ..Device::default() };
        let limit = |threads, registers, shared| {
            let block = Some([threads, 1, 1]);
            let registers = Some(registers);
            let shape = Shape { block, registers, dynamic_shared_bytes: Some(shared), ..Shape::default() };
            theory(&hopper, &shape).map(|theory| (theory.occupancy_pct, theory.limiter))
        };
        assert_eq!(limit(256, 32, 0), Some((100.0, Limiter::Warps)));
        assert_eq!(limit(256, 33, 0), Some((75.0, Limiter::Registers)));
        assert_eq!(limit(256, 32, 57 << 10), Some((37.5, Limiter::SharedMemory)));
        assert_eq!(limit(32, 16, 0), Some((50.0, Limiter::Blocks)));
        assert_eq!(limit(1024, 255, 0), None);
    }
}
