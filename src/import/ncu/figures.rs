//! The figures that queries use, from whichever metrics, labels or rule messages a launch has.

use crate::import::table::number;
use crate::limits;
use crate::model::{Counters, Device, Loads, Metric, MetricId, MetricName, Rule, Table};
use rustc_hash::FxHashMap;

const DURATION: &str = "gpu__time_duration.sum";
const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
const DRAM: &str = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed";
const DRAM_RATE: &str = "dram__bytes.sum.per_second";
const OCCUPANCY: &str = "sm__warps_active.avg.pct_of_peak_sustained_active";
const L2_HITS: &str = "lts__t_sector_hit_rate.pct";
const REGISTERS: &str = "launch__registers_per_thread";
const STATIC_SHARED: &str = "launch__shared_mem_per_block_static";
const DYNAMIC_SHARED: &str = "launch__shared_mem_per_block_dynamic";
const SM_CLOCK: &str = "gpc__cycles_elapsed.avg.per_second";
const SM_COUNT: &str = "launch__sm_count";

/// The labels and older names of a metric, in lower case.
const ALIASES: [(&str, &[&str]); 12] = [
    (DURATION, &["duration", "gpu__time_duration", "gpu__time_duration.avg"]),
    (COMPUTE, &["compute (sm) throughput", "compute (sm) [%]", "sm [%]", "sol sm", "sm__sol_pct"]),
    (MEMORY, &["memory throughput", "memory [%]", "sol memory", "gpu__compute_memory_sol_pct"]),
    (DRAM, &["dram throughput", "sol dram", "sol fb", "dram__throughput.avg.pct_of_peak_sustained_elapsed"]),
    (DRAM_RATE, &["dram__bytes_per_sec"]),
    (OCCUPANCY, &["achieved occupancy", "sm__active_warps_avg_per_active_cycle_pct"]),
    (L2_HITS, &["l2 hit rate"]),
    (REGISTERS, &["registers per thread"]),
    (STATIC_SHARED, &["static shared memory per block"]),
    (DYNAMIC_SHARED, &["dynamic shared memory per block"]),
    (SM_CLOCK, &["sm frequency"]),
    (SM_COUNT, &["# sms"]),
];

const SECTOR_BYTES: f64 = 32.0;
/// Below this, a percentage with two decimals is too coarse to divide by.
const COARSE_PCT: f64 = 1.0;

/// The name under which [`Figures`] looks a metric up.
pub fn canonical(metric: &MetricName) -> String {
    let name = metric.name.to_lowercase();
    // `--print-metric-name label-name` writes `Label (id)`.
    let id =
        name.strip_suffix(')').and_then(|name| name.rsplit_once(" (")).filter(|(_, id)| id.contains("__"));
    match id.map_or(name.as_str(), |(_, id)| id) {
        "memory throughput" if metric.unit == "byte/s" => DRAM_RATE,
        name => ALIASES.iter().find(|(_, aliases)| aliases.contains(&name)).map_or(name, |(id, _)| id),
    }
    .to_owned()
}

pub fn is_duration(metric: &MetricName) -> bool {
    canonical(metric) == DURATION
}

pub struct Figures<'a> {
    metrics: FxHashMap<&'a str, &'a Metric>,
    rules: &'a [Rule],
}

/// `part` as a percentage of `whole`, where nothing is 0% of nothing.
fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (100.0 * part / whole).clamp(0.0, 100.0) } else { 0.0 }
}

impl<'a> Figures<'a> {
    /// Of a metric that comes twice, the first value counts.
    pub fn new(names: &'a Table<MetricId, String>, metrics: &'a [Metric], rules: &'a [Rule]) -> Self {
        let mut found: FxHashMap<&str, &Metric> = FxHashMap::default();
        for metric in metrics {
            let known = found.entry(&names[metric.name]).or_insert(metric);
            if known.value.is_none() && metric.value.is_some() {
                *known = metric;
            }
        }
        Self { metrics: found, rules }
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.metrics.get(name)?.value.filter(|value| *value >= 0.0)
    }

    fn whole(&self, name: &str) -> Option<u32> {
        self.get(name).map(|value| value.round() as u32)
    }

    /// The sum of the metrics that `pattern` names with each of `parts` for its `*`, if all are there.
    fn sum(&self, pattern: &str, parts: [&str; 2]) -> Option<f64> {
        parts.iter().map(|part| self.get(&pattern.replace('*', part))).sum()
    }

    /// The largest number that stands right before `words` in a message of the rule.
    fn said_before(&self, rule: &str, words: &str) -> Option<f64> {
        let messages = self.rules.iter().filter(|own| own.name == rule).map(|own| &own.message);
        let number = |message: &String| {
            let word = message.split_once(words)?.0.rsplit([' ', '(']).next()?;
            word.parse()
                .ok()
                .or_else(|| Some(number::count(word)? as f64))
                .filter(|value: &f64| value.is_finite())
        };
        messages.filter_map(number).reduce(f64::max)
    }

    /// From "N excessive sectors (P% of the total M sectors)", whose counts are finer than its percentage.
    fn excess_said(&self, rule: &str, noun: &str) -> Option<f64> {
        let counts = self
            .said_before(rule, &format!(" excessive {noun}"))
            .zip(self.said_before(rule, &format!(" {noun})")));
        counts.map(|(excess, total)| share(excess, total))
    }

    fn excess_over_ideal(&self, name: &str) -> Option<f64> {
        let actual = self.get(name)?;
        let ideal = self.get(&format!("{name}_ideal"))?;
        Some(share(actual - ideal, actual))
    }

    /// Loads and stores weigh by their sectors where those are known, and else equally.
    fn unused_sector_bytes(&self) -> Option<f64> {
        let sides = ["ld", "st"].into_iter().filter_map(|side| {
            let name = format!("smsp__sass_average_data_bytes_per_sector_mem_global_op_{side}");
            let ratio = self.get(&format!("{name}.ratio")).map(|bytes| bytes / SECTOR_BYTES);
            let used = ratio
                .or_else(|| Some(self.get(&format!("{name}.pct"))? / 100.0))
                .filter(|used| *used > 0.0)?;
            let sectors =
                self.get(&format!("l1tex__t_sectors_pipe_lsu_mem_global_op_{side}.sum")).unwrap_or(1.0);
            Some((sectors * (1.0 - used), sectors))
        });
        sides.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(unused, all)| share(unused, all))
    }

    fn excess_sectors_pct(&self) -> Option<f64> {
        self.excess_over_ideal("memory_l2_theoretical_sectors_global")
            .or_else(|| self.unused_sector_bytes())
            .or_else(|| self.excess_said("UncoalescedGlobalAccess", "sectors"))
            .or_else(|| {
                let used = self.said_before("MemoryCacheAccessPattern", " of the 32 bytes transmitted")?;
                Some(share(SECTOR_BYTES - used, SECTOR_BYTES))
            })
    }

    fn bank_conflicts_pct(&self) -> Option<f64> {
        let shared = |counter: &str| {
            self.sum(&format!("{counter}_op_*.sum"), ["ld", "st"])
                .or_else(|| self.get(&format!("{counter}.sum")))
        };
        self.excess_over_ideal("memory_l1_wavefronts_shared")
            .or_else(|| {
                let conflicts = shared("l1tex__data_bank_conflicts_pipe_lsu_mem_shared")?;
                Some(share(conflicts, shared("l1tex__data_pipe_lsu_wavefronts_mem_shared")?))
            })
            .or_else(|| self.excess_said("UncoalescedSharedAccess", "wavefronts"))
            .or_else(|| self.said_before("SharedMemoryConflicts", "% of the overall"))
    }

    fn local_memory_pct(&self) -> Option<f64> {
        let in_l1 =
            |space| self.sum(&format!("l1tex__t_sectors_pipe_lsu_mem_{space}_op_*.sum"), ["ld", "st"]);
        let by_source = |space| self.get(&format!("memory_l2_theoretical_sectors_{space}"));
        let sectors =
            in_l1("local").zip(in_l1("global")).or_else(|| by_source("local").zip(by_source("global")));
        sectors
            .map(|(local, global)| share(local, local + global))
            .or_else(|| self.said_before("LocalMemoryUsage", "% of all sectors requested in L1TEX"))
    }

    /// Of the instructions that start with `letter`: adds and multiplies count once, fused ones twice.
    fn tflop_s(&self, letter: char) -> Option<f64> {
        let operations = |unit: &str, suffix: &str| -> Option<f64> {
            let count = |kind| {
                self.get(&format!("{unit}__sass_thread_inst_executed_op_{letter}{kind}_pred_on.{suffix}"))
            };
            Some(count("add")? + count("mul")? + 2.0 * count("fma")?)
        };
        let per_second = ["smsp", "sm"].into_iter().find_map(|unit| {
            let clock =
                self.get(&format!("{unit}__cycles_elapsed.avg.per_second")).or_else(|| self.get(SM_CLOCK));
            let by_cycle = operations(unit, "sum.per_cycle_elapsed").zip(clock).map(|(count, hz)| count * hz);
            by_cycle.or_else(|| self.per_second(operations(unit, "sum")?))
        });
        per_second.map(|rate| rate / 1e12)
    }

    fn per_second(&self, amount: f64) -> Option<f64> {
        self.get(DURATION).filter(|ns| *ns > 0.0).map(|ns| amount / ns * 1e9)
    }

    fn dram_bytes_per_s(&self) -> Option<f64> {
        let both = |suffix: &str| {
            let sum = |prefix| self.sum(&format!("{prefix}*.{suffix}"), ["read", "write"]);
            sum("dram__bytes_").or_else(|| sum("dram__bytes_op_"))
        };
        self.get(DRAM_RATE)
            .or_else(|| both("sum.per_second"))
            .or_else(|| self.per_second(self.get("dram__bytes.sum").or_else(|| both("sum"))?))
    }

    fn rated_bytes_per_s(&self) -> Option<f64> {
        let khz = self.get("device__attribute_memory_clock_rate")?;
        Some(crate::import::memory_bytes_per_s(khz, self.get("device__attribute_global_memory_bus_width")?))
            .filter(|rate| *rate > 0.0)
    }

    fn peak_dram_bytes_per_s(&self) -> Option<f64> {
        let by_cycle =
            self.get("dram__bytes.sum.peak_sustained").zip(self.get("dram__cycles_elapsed.avg.per_second"));
        by_cycle.map(|(bytes, hz)| bytes * hz).or_else(|| self.rated_bytes_per_s()).or_else(|| {
            Some(100.0 * self.dram_bytes_per_s()? / self.get(DRAM).filter(|pct| *pct >= COARSE_PCT)?)
        })
    }

    fn loads(&self) -> Loads {
        let of_peak = |name: &str| self.get(&format!("{name}.avg.pct_of_peak_sustained_elapsed"));
        Loads {
            dram_pct: self.get(DRAM),
            issue_pct: of_peak("sm__inst_executed"),
            tensor_pct: of_peak("sm__pipe_tensor_cycles_active"),
            fp64_pct: of_peak("sm__pipe_fp64_cycles_active"),
            l1_pct: of_peak("l1tex__data_pipe_lsu_wavefronts"),
            sm_active_pct: of_peak("sm__cycles_active"),
        }
    }

    pub fn counters(&self) -> Counters {
        let finite = |value: Option<f64>| value.filter(|value| value.is_finite());
        Counters {
            duration_ns: self.get(DURATION).map(|ns| ns.round() as i64).filter(|ns| *ns < limits::WORK_NS),
            occupancy_pct: self.get(OCCUPANCY),
            compute_throughput_pct: self.get(COMPUTE),
            memory_throughput_pct: self.get(MEMORY),
            registers_per_thread: self.whole(REGISTERS),
            shared_mem_static_bytes: self.whole(STATIC_SHARED),
            shared_mem_dynamic_bytes: self.whole(DYNAMIC_SHARED),
            l2_hit_rate_pct: self.get(L2_HITS),
            achieved_bandwidth_gb_s: finite(self.dram_bytes_per_s()).map(|rate| rate / 1e9),
            peak_bandwidth_gb_s: finite(self.peak_dram_bytes_per_s()).map(|rate| rate / 1e9),
            fp32_tflop_s: finite(self.tflop_s('f')),
            fp64_tflop_s: finite(self.tflop_s('d')),
            excess_sectors_pct: finite(self.excess_sectors_pct()),
            bank_conflicts_pct: finite(self.bank_conflicts_pct()),
            local_memory_pct: finite(self.local_memory_pct()),
            loads: self.loads(),
            sampling: None,
        }
    }

    /// Whether there is a duration that no kernel can have.
    pub fn has_invalid_duration(&self) -> bool {
        let ns = self.metrics.get(DURATION).and_then(|metric| metric.value);
        ns.is_some_and(|ns| !(0.0..limits::WORK_NS as f64).contains(&ns))
    }

    /// The sides of the `grid` or the `block`.
    pub fn sides(&self, of: &str) -> Option<[u32; 3]> {
        let side = |axis| self.whole(&format!("launch__{of}_dim_{axis}"));
        Some([side('x')?, side('y')?, side('z')?])
    }

    pub fn device_index(&self) -> Option<u32> {
        self.whole("device__attribute_device_index")
    }

    pub fn device(&self, index: u32) -> Device {
        let attribute = |name: &str| self.whole(&format!("device__attribute_{name}"));
        Device {
            index,
            name: self.metrics.get("device__attribute_display_name").and_then(|metric| metric.text.clone()),
            sm_count: attribute("multiprocessor_count").or_else(|| self.whole(SM_COUNT)),
            compute_capability: attribute("compute_capability_major")
                .zip(attribute("compute_capability_minor")),
            clock_hz: attribute("clock_rate").map(|khz| u64::from(khz) * 1000),
            memory_bytes: self.get("device__attribute_total_memory").map(|bytes| bytes as u64),
            memory_bytes_per_s: self.rated_bytes_per_s().map(|rate| rate as u64),
            warp_size: attribute("warp_size"),
            max_warps_per_sm: attribute("max_warps_per_multiprocessor"),
            max_blocks_per_sm: attribute("max_blocks_per_multiprocessor"),
            registers_per_sm: attribute("max_registers_per_multiprocessor"),
            shared_bytes_per_sm: attribute("max_shared_memory_per_multiprocessor"),
            ..Device::default()
        }
    }
}
