//! Works out all that follows from a layer's events: names, contexts, segments and tallies.
//! [`derive`] is the one driver; the files beside it are its stages.

mod contexts;
mod family;
mod sites;
mod steps;
mod tally;

pub use contexts::main_threads;
pub use family::{MOST_SIBLINGS, PROFILER_STEP, engine_kind, family, singles_out_folded};
pub use steps::{Considered, StepChoice};

use crate::model::Layer;
use anyhow::Result;

/// The version of all that is derived here, and of the overview and the profile that a session keeps.
/// Older sessions are derived anew when they are opened. A test fails when the output changes and this does not.
pub const DERIVED_VERSION: u32 = 8;

/// What a question may want derived otherwise than a session stores it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choices {
    pub steps: StepChoice,
    /// Numbered regions with one of these texts in their name are not summed up with their family.
    pub apart: Vec<String>,
    /// Hear every detector of steps, also those that cannot win.
    pub explain: bool,
}

/// Fills in everything derived in a layer that has its events. Returns the ways to count steps that were weighed.
pub fn derive(layer: &mut Layer, choices: &Choices) -> Result<Vec<Considered>> {
    crate::names::make_distinct(layer.kernels.rows_mut());
    // A layer from a session has its contexts, and they do not depend on the steps.
    if layer.derived.tallies.is_empty() || !choices.apart.is_empty() {
        layer.derived = Default::default();
        let stand_ins = family::fold(layer, &choices.apart);
        contexts::assign(layer, &stand_ins);
    }
    let considered = steps::find(layer, &choices.steps, choices.explain)?;
    tally::sum_up(layer);
    Ok(considered)
}
