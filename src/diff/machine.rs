//! What the driver's readings say of two sides: whether a neighbour or the clock can be behind a change.

use super::both::Both;
use super::config::Config;
use super::report::Verdict;
use super::side::Side;
use super::verdict::Outcome;
use crate::analysis::conditions::Clocks;
use crate::model::{Diagnostic, Neighbours, Warning};
use crate::stats::mean;

/// A few readings a second miss the dips of a clock, so it may have changed this many times as much as they say.
const LEEWAY: f64 = 1.5;

/// A neighbour at work spoils any verdict. One that did little, or may have been idle, is blamed only for a change.
pub fn shared_gpu(side: &Side, outcome: &Outcome) -> Option<Warning> {
    let neighbours =
        Neighbours::worst(side.profiles().filter_map(|own| own.conditions.as_ref()?.neighbours))?;
    let message = format!(
        "{} shared its GPU with {}, which slows a program down whatever its code. Record it alone on the card.",
        side.name,
        neighbours.phrase()
    );
    let is_to_blame =
        neighbours.are_busy() || (neighbours.may_disturb() && outcome.time != Verdict::Unchanged);
    is_to_blame.then(|| Warning::new(Diagnostic::SharedGpu, message))
}

/// The one of the card's clocks that differs most between the sides.
pub struct ReadClock {
    name: &'static str,
    mhz: Both<f64>,
}

impl ReadClock {
    /// `None` unless every run has readings.
    pub fn of(sides: Both<&Side>) -> Option<Self> {
        let read = |name, value: fn(&Clocks) -> Option<f64>| {
            let mean_of = |side: &Side| {
                let each = side.profiles().map(|own| value(own.conditions.as_ref()?.clocks.as_ref()?));
                mean(&each.collect::<Option<Vec<f64>>>()?).filter(|mhz| *mhz > 0.0)
            };
            Some(Self { name, mhz: sides.try_map(mean_of)? })
        };
        let sm = read("SM", |clocks| Some(clocks.sm_mhz))?;
        let memory = read("memory", |clocks| clocks.memory_mhz);
        let spread = |clock: &Self| clock.mhz.most() / clock.mhz.least();
        Some(memory.filter(|memory| spread(memory) > spread(&sm)).unwrap_or(sm))
    }

    /// A clock slows some kernels by its whole change and others not at all. So at equal clocks a time would lie
    /// between two ends, and its change stands if it is one at both.
    pub fn explains(&self, ns: Both<f64>, config: &Config) -> bool {
        let at_equal_clocks = Both { new: ns.new * (self.mhz.new / self.mhz.base).powf(LEEWAY), ..ns };
        let stands = config.has_moved(at_equal_clocks) && at_equal_clocks.larger() == ns.larger();
        config.has_moved(ns) && !stands
    }

    pub fn differs(&self, config: &Config) -> bool {
        config.has_moved(self.mhz)
    }

    pub fn phrase(&self) -> String {
        let Both { base, new } = self.mhz;
        format!("{} clock was {base:.0} MHz before and {new:.0} MHz after", self.name)
    }
}
