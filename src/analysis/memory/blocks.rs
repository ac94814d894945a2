//! The blocks of device memory over time. Pinned host memory is not device memory. A module's static variables take
//! some, but are no blocks: a PyTorch program has 30,000 of them, and no line allocates or frees one.

use crate::analysis::mask::Mask;
use crate::model::*;
use rustc_hash::FxHashMap;

/// An allocation and, if the trace has it, its release.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub alloc: &'a MemoryEvent,
    pub freed_at: Option<Ns>,
    /// What its device held once it was allocated.
    pub held_bytes: u64,
}

impl Block<'_> {
    /// Never freed, although the trace saw it being allocated.
    pub fn is_leak(&self) -> bool {
        self.freed_at.is_none() && self.alloc.address != 0
    }
}

#[derive(Default)]
pub struct Usage<'a> {
    /// In order of allocation.
    pub blocks: Vec<Block<'a>>,
    /// The bytes in use, on all selected devices together, after each event.
    pub curve: Vec<(Ns, u64)>,
    /// The most that one device held.
    pub peak_bytes: Option<u64>,
    /// The static variables that each device held last.
    pub static_bytes: Table<DeviceId, u64>,
}

pub fn usage<'a>(layer: &'a Layer, mask: &Mask) -> Usage<'a> {
    let mut usage = Usage { static_bytes: layer.devices.map(|_| 0), ..Usage::default() };
    let mut live: FxHashMap<(Pid, DeviceId, u64), usize> = FxHashMap::default();
    let mut held = layer.devices.map(|_| 0_u64);
    let mut total = 0_u64;
    for event in &layer.events.memory {
        if event.kind == MemoryKind::Pinned || !mask.devices[event.device] {
            continue;
        }
        let key = (layer.threads[event.thread].pid, event.device, event.address);
        let before = held[event.device];
        if event.kind == MemoryKind::Static {
            let statics = &mut usage.static_bytes[event.device];
            let others = before.saturating_sub(*statics);
            *statics = if event.is_alloc {
                statics.saturating_add(event.bytes)
            } else {
                statics.saturating_sub(event.bytes)
            };
            held[event.device] = others.saturating_add(*statics);
        } else if event.is_alloc {
            live.insert(key, usage.blocks.len());
            held[event.device] = before.saturating_add(event.bytes);
            usage.blocks.push(Block { alloc: event, freed_at: None, held_bytes: held[event.device] });
        } else if event.address != 0
            && let Some(at) = live.remove(&key)
        {
            usage.blocks[at].freed_at = Some(event.time);
            held[event.device] = before.saturating_sub(usage.blocks[at].alloc.bytes);
        } else if event.kind == MemoryKind::Tensor {
            // A block from before the trace, which the opening balance covers.
            held[event.device] = before.saturating_sub(event.bytes);
        }
        total = total.wrapping_sub(before).wrapping_add(held[event.device]);
        usage.curve.push((event.time, total));
        usage.peak_bytes = usage.peak_bytes.max(Some(held[event.device]));
    }
    usage
}
