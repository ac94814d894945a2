//! Counters that are sampled over time: how busy each unit of a whole card was.

use super::{DeviceId, Ns, worded_enum};
use serde::{Deserialize, Serialize};

/// Each as a percentage of the unit's peak. What a card or a tool does not give is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Loads {
    /// Reads and writes together.
    pub dram_pct: Option<f64>,
    /// Instructions issued.
    pub issue_pct: Option<f64>,
    pub tensor_pct: Option<f64>,
    pub fp64_pct: Option<f64>,
    /// The data path of the L1 cache and shared memory.
    pub l1_pct: Option<f64>,
    /// SMs that hold a warp.
    pub sm_active_pct: Option<f64>,
}

impl Loads {
    pub const COUNT: usize = 6;
    /// Refresh and a display keep memory a little busy.
    const RESTING_DRAM_PCT: f64 = 1.0;

    /// A unit's clock and the sample's are not the same, so a load can be a little over 100%.
    pub fn is_plausible(pct: f64) -> bool {
        (0.0..=150.0).contains(&pct)
    }

    pub fn to_array(self) -> [Option<f64>; Self::COUNT] {
        [self.dram_pct, self.issue_pct, self.tensor_pct, self.fp64_pct, self.l1_pct, self.sm_active_pct]
    }

    pub fn from_array(all: [Option<f64>; Self::COUNT]) -> Self {
        let [dram_pct, issue_pct, tensor_pct, fp64_pct, l1_pct, sm_active_pct] = all;
        Self { dram_pct, issue_pct, tensor_pct, fp64_pct, l1_pct, sm_active_pct }
    }

    pub fn map(self, each: impl Fn(f64) -> f64) -> Self {
        Self::from_array(self.to_array().map(|pct| pct.map(&each)))
    }

    pub fn is_idle(&self) -> bool {
        self.sm_active_pct == Some(0.0) && self.dram_pct.is_none_or(|pct| pct < Self::RESTING_DRAM_PCT)
    }

    /// The busiest of the units that compute.
    pub fn compute_pct(&self) -> Option<f64> {
        [self.issue_pct, self.tensor_pct, self.fp64_pct].into_iter().flatten().reduce(f64::max)
    }

    /// The busiest of the units that move data, if the chief one is known.
    pub fn memory_pct(&self) -> Option<f64> {
        Some(self.dram_pct?.max(self.l1_pct.unwrap_or(0.0)))
    }
}

/// The mean loads of a card over a short time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub start: Ns,
    pub end: Ns,
    pub loads: Loads,
}

impl Period {
    pub fn duration(&self) -> Ns {
        self.end - self.start
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CounterSample {
    pub device: DeviceId,
    pub period: Period,
}

worded_enum! {
    /// What the samples could say of a kernel.
    Sampling {
        /// Samples lie inside its launches.
        Inside = "inside",
        /// Its launches are shorter than a sample, and share their samples with nothing but each other.
        Pooled = "pooled",
        /// It shares its samples with the work before and after it, or fills little of them.
        TooShort = "too_short",
        /// Other work runs beside it.
        Overlapped = "overlapped",
        /// It did not run while samples were taken, or not on the input that has most of its time.
        Missed = "missed",
    }
}
