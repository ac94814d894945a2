//! Who holds the tensors at their peak.

use super::table::Place;
use crate::analysis::mask::Mask;
use crate::analysis::memory::{self, Holding};
use crate::model::Layer;
use serde::{Deserialize, Serialize};

/// Of the peak. Smaller holders would fill a summary, and are far below a change that counts.
const LEAST_SHARE: f64 = 0.005;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PeakHolder {
    pub bytes: u64,
    #[serde(flatten)]
    pub place: Place,
}

/// Largest first.
pub fn at_peak(layer: &Layer, mask: &Mask) -> Vec<PeakHolder> {
    let Some(pool) = memory::fullest(layer, mask) else { return Vec::new() };
    let is_large = |holding: &Holding| holding.bytes as f64 >= LEAST_SHARE * pool.peak_bytes() as f64;
    let holder = |Holding { bytes, operator, module, source_line, text, .. }| PeakHolder {
        bytes,
        place: Place { regions: Vec::new(), operator, module, line: source_line, text },
    };
    memory::holdings(layer, pool, |holder| holder.at_peak).into_iter().filter(is_large).map(holder).collect()
}
