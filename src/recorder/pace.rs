//! Decides when PyTorch reports its operators. Hearing of each one, with its inputs, makes a host-bound step a
//! quarter longer still. So they are followed only until the launches repeat, and `recall` then fills them in.

use crate::torch::Watch;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

/// At first, this many known launches in a row end the learning. That is a step or two of a small model.
const LEAST_PATIENCE: u32 = 600;
/// Each time that it ended too early, twice as many are needed, up to a few steps of the largest models.
const MOST_PATIENCE: u32 = 50_000;
/// It starts again after this many times as long, in case inputs have changed where no kernel or grid has.
const TRUSTED_FOR: u32 = 50;

/// Threads update these without a lock. A lost count only moves a change by a launch.
#[derive(Default)]
pub struct Pace {
    /// Known launches in a row.
    calm: AtomicU32,
    /// How many times the patience has been doubled.
    doublings: AtomicU32,
    /// Whether a thread is busy and launches nothing. Its samples are then wanted with their operators.
    is_stalled: AtomicBool,
}

impl Pace {
    fn patience(&self) -> u32 {
        (LEAST_PATIENCE << self.doublings.load(Relaxed)).min(MOST_PATIENCE)
    }

    pub fn is_learning(&self) -> bool {
        self.calm.load(Relaxed) < self.patience()
    }

    /// Returns whether `watch` has changed.
    pub fn count_launch(&self, was_known: bool) -> bool {
        let patience = self.patience();
        let before = self.calm.load(Relaxed);
        let is_due = before >= patience * TRUSTED_FOR;
        let calm = if was_known && !is_due { before + 1 } else { 0 };
        self.calm.store(calm, Relaxed);
        if !was_known && before >= patience && patience < MOST_PATIENCE {
            self.doublings.store(self.doublings.load(Relaxed).saturating_add(1).min(8), Relaxed);
        }
        (before < patience) != (calm < patience)
    }

    /// Returns whether `watch` may have changed.
    pub fn set_stalled(&self, is_stalled: bool) -> bool {
        // The launching threads read this cache line, so it is written only for a change.
        let has_changed = self.is_stalled.load(Relaxed) != is_stalled;
        if has_changed {
            self.is_stalled.store(is_stalled, Relaxed);
        }
        has_changed
    }

    pub fn watch(&self, wants_shapes: bool) -> Watch {
        let is_learning = self.is_learning();
        if is_learning && wants_shapes {
            Watch::Inputs
        } else if is_learning || self.is_stalled.load(Relaxed) {
            Watch::Names
        } else {
            Watch::Nodes
        }
    }
}
