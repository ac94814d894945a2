//! Hardware counters: of one profiled launch, or of a kernel's samples.

use super::{DeviceId, Loads, MetricId, Ns, Sampling, VariantId, worded_enum};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug)]
pub struct Profiled {
    pub variant: VariantId,
    pub device: DeviceId,
    /// More than 1 where the tool averaged several launches.
    pub invocations: u64,
    /// Derived from `metrics` and `rules`.
    pub counters: Counters,
    /// Read from a session only on request.
    pub metrics: Vec<Metric>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MetricName {
    pub section: String,
    pub name: String,
    /// A base unit (`ns`, `byte`, `byte/s`, `%`), or empty.
    pub unit: String,
}

/// A number, or else what the tool wrote in its place.
#[derive(Clone, Debug)]
pub struct Metric {
    pub name: MetricId,
    pub value: Option<f64>,
    pub text: Option<String>,
}

/// A finding of one of NVIDIA's rules.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    pub name: String,
    pub severity: String,
    pub message: String,
    pub speedup_pct: Option<f64>,
}

/// The figures that queries use, whichever generation of names they came under.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub duration_ns: Option<Ns>,
    /// Achieved, not theoretical.
    pub occupancy_pct: Option<f64>,
    pub compute_throughput_pct: Option<f64>,
    pub memory_throughput_pct: Option<f64>,
    pub registers_per_thread: Option<u32>,
    pub shared_mem_static_bytes: Option<u32>,
    pub shared_mem_dynamic_bytes: Option<u32>,
    pub l2_hit_rate_pct: Option<f64>,
    pub achieved_bandwidth_gb_s: Option<f64>,
    pub peak_bandwidth_gb_s: Option<f64>,
    pub fp32_tflop_s: Option<f64>,
    pub fp64_tflop_s: Option<f64>,
    /// The share of global memory sectors that coalesced accesses would not have moved.
    pub excess_sectors_pct: Option<f64>,
    /// The share of shared memory wavefronts that bank conflicts caused.
    pub bank_conflicts_pct: Option<f64>,
    /// The share of L1 traffic that goes to local memory.
    pub local_memory_pct: Option<f64>,
    #[serde(flatten)]
    pub loads: Loads,
    /// `None` for a profiled launch.
    pub sampling: Option<Sampling>,
}

worded_enum! {
    Bound { Latency = "latency", Compute = "compute", Memory = "memory", Balanced = "balanced" }
}

impl Counters {
    /// Below this throughput, neither unit is the limit.
    pub const BUSY_PCT: f64 = 60.0;
    /// How far one unit must lead to be the limit.
    const LEAD_PCT: f64 = 10.0;

    pub fn sampled(sampling: Sampling, loads: Loads, peak_gb_s: Option<f64>) -> Self {
        Self {
            compute_throughput_pct: loads.compute_pct(),
            memory_throughput_pct: loads.memory_pct(),
            achieved_bandwidth_gb_s: loads.dram_pct.zip(peak_gb_s).map(|(pct, peak)| pct / 100.0 * peak),
            peak_bandwidth_gb_s: peak_gb_s,
            loads,
            sampling: Some(sampling),
            ..Self::default()
        }
    }

    pub fn bound(&self) -> Option<Bound> {
        let compute = self.compute_throughput_pct?;
        let memory = self.memory_throughput_pct?;
        // Samples cover only some units. That none is busy shows only where most SMs have no work at all.
        let knows_all =
            self.sampling.is_none() || self.loads.sm_active_pct.is_some_and(|pct| pct < Self::BUSY_PCT);
        Some(match compute - memory {
            _ if compute.max(memory) < Self::BUSY_PCT && !knows_all => return None,
            _ if compute.max(memory) < Self::BUSY_PCT => Bound::Latency,
            lead if lead >= Self::LEAD_PCT => Bound::Compute,
            lead if lead <= -Self::LEAD_PCT => Bound::Memory,
            _ => Bound::Balanced,
        })
    }
}
