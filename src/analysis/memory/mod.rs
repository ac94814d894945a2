//! Device memory on two levels: the blocks that the driver gave out, and the tensors that a framework keeps in them.

mod blocks;
mod growth;
mod holdings;
mod roles;
mod shortage;

pub use blocks::{Block, usage};
pub use growth::{Cause, Growth, growth};
pub use holdings::{Holding, RoleShare, by_role, holdings};
pub use roles::Role;
pub use shortage::{OutOfMemory, fatal_refusal};

use super::mask::Mask;
use crate::model::*;
use serde::{Deserialize, Serialize};

/// The pools on the selected GPUs.
pub fn pools<'a>(layer: &'a Layer, mask: &'a Mask) -> impl DoubleEndedIterator<Item = &'a Pool> {
    layer.events.pools.iter().filter(|pool| mask.devices[pool.device])
}

/// The pool with the highest peak.
pub fn fullest<'a>(layer: &'a Layer, mask: &'a Mask) -> Option<&'a Pool> {
    pools(layer, mask).rev().max_by_key(|pool| pool.peak_bytes())
}

/// The most that a framework's tensors took on one of the selected GPUs, as `torch.cuda.max_memory_allocated` counts.
/// `None` where the layer does not know of tensors.
pub fn tensor_peak_bytes(layer: &Layer, mask: &Mask) -> Option<u64> {
    if !layer.events.pools.is_empty() {
        return fullest(layer, mask).map(Pool::peak_bytes);
    }
    // A session of format 1 has a PyTorch trace's tensors only as blocks.
    let has_tensors = layer.events.memory.iter().any(|event| event.kind == MemoryKind::Tensor);
    if has_tensors { usage(layer, mask).peak_bytes } else { None }
}

/// What the summary says of a layer's tensors.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TensorSummary {
    pub peak_bytes: u64,
    pub reserved_peak_bytes: Option<u64>,
    /// At the peak, largest first.
    pub roles: Vec<RoleShare>,
    pub out_of_memory: Option<OutOfMemory>,
}

impl TensorSummary {
    pub fn of(layer: &Layer, mask: &Mask) -> Option<Self> {
        let pool = fullest(layer, mask)?;
        Some(Self {
            peak_bytes: pool.peak_bytes(),
            reserved_peak_bytes: pool.reserved_peak_bytes(),
            roles: by_role(&holdings(layer, pool, |holder| holder.at_peak)),
            out_of_memory: first_to_run_out(layer, mask).and_then(|pool| OutOfMemory::of(layer, pool)),
        })
    }
}

/// Of the pools whose process ended for want of memory.
pub fn first_to_run_out<'a>(layer: &'a Layer, mask: &'a Mask) -> Option<&'a Pool> {
    let ended = pools(layer, mask).filter_map(|pool| Some((fatal_refusal(pool)?.fill.request.time, pool)));
    ended.min_by_key(|(time, _)| *time).map(|(_, pool)| pool)
}
