//! Ties GPU work to the ranges that launched it, finds the steps, and sums both up.

mod contexts;
mod family;
mod period;
mod regions;
mod setup;
mod steady;
mod steps;
mod tally;

pub use contexts::main_threads;
pub use family::{PROFILER_STEP, family};
pub use steps::StepChoice;

use crate::model::Layer;
use anyhow::Result;

/// Fills in everything derived in a layer that has its events.
pub fn attribute(layer: &mut Layer) -> Result<()> {
    layer.derived = Default::default();
    contexts::assign(layer);
    find_steps(layer, &StepChoice::default())
}

/// Finds the steps of an attributed layer anew, and updates the sums that depend on them.
pub fn find_steps(layer: &mut Layer, choice: &StepChoice) -> Result<()> {
    steps::find(layer, choice)?;
    tally::sum_up(layer);
    Ok(())
}
