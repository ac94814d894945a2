//! Which of the card's metrics are sampled. All must be counted at once, in one pass.

use crate::model::Loads;
use std::ffi::CString;

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Dram,
    Issue,
    Tensor,
    Fp64,
    L1,
    SmActive,
}

#[derive(Clone, Copy)]
struct Metric(Unit, &'static str);

/// Every chip has these.
const OF_SMS: [Metric; 3] = [
    Metric(Unit::Issue, "sm__inst_executed_realtime"),
    Metric(Unit::Tensor, "sm__pipe_tensor_cycles_active_realtime"),
    Metric(Unit::SmActive, "sm__cycles_active"),
];

/// A chip that shares the host's memory lacks them.
const OF_DRAM: [Metric; 2] =
    [Metric(Unit::Dram, "dram__read_throughput"), Metric(Unit::Dram, "dram__write_throughput")];
/// Chips have these under different names, or not at all. Each is one counter: with the figures that are made of
/// many, such as `sm__throughput`, a sample takes 97 KB and 200 us to read.
const FURTHER: [Metric; 3] = [
    Metric(Unit::L1, "l1tex__data_pipe_lsu_wavefronts"),
    Metric(Unit::Fp64, "TPC.TriageCompute.sm__pipe_fp64_cycles_active_realtime"),
    Metric(Unit::Fp64, "sm__pipe_fp64_cycles_active"),
];

pub struct Metrics(Vec<Metric>);

impl Metrics {
    /// As many as a chip counts at once, or `None` if it lacks even those of its SMs.
    pub fn most<E>(fits: impl Fn(&Self) -> Result<bool, E>) -> Result<Option<Self>, E> {
        let mut metrics = Self(OF_SMS.to_vec());
        if !fits(&metrics)? {
            return Ok(None);
        }
        for more in std::iter::once(&OF_DRAM[..]).chain(FURTHER.chunks(1)) {
            let is_covered = metrics.0.iter().any(|own| own.0 == more[0].0);
            let wider = Self([&metrics.0, more].concat());
            if !is_covered && fits(&wider)? {
                metrics = wider;
            }
        }
        Ok(Some(metrics))
    }

    pub fn names(&self) -> Vec<CString> {
        let name = |metric: &Metric| CString::new(format!("{}.avg.pct_of_peak_sustained_elapsed", metric.1));
        self.0.iter().flat_map(name).collect()
    }

    /// `values` are in the order of the names. `None` if one is no percentage, as in a sample that the card cut short.
    pub fn loads(&self, values: &[f64]) -> Option<Loads> {
        let of = |unit| {
            let own = self.0.iter().zip(values).filter(|(metric, _)| metric.0 == unit);
            own.map(|(_, value)| *value).reduce(|a, b| a + b)
        };
        values.iter().all(|value| Loads::is_plausible(*value)).then(|| Loads {
            dram_pct: of(Unit::Dram),
            issue_pct: of(Unit::Issue),
            tensor_pct: of(Unit::Tensor),
            fp64_pct: of(Unit::Fp64),
            l1_pct: of(Unit::L1),
            sm_active_pct: of(Unit::SmActive),
        })
    }
}
