//! `counters`, `bound` and `occupancy`.

use super::parts::{NOTHING_MATCHES, bar, decimal};
use crate::model::{Bound, Class, Counters, Rule, Sampling};
use crate::query::counters::list::{CounterList, LaunchMetrics, Limit, MetricRow};
use crate::query::counters::occupancy::{Limiter, Occupancy};
use crate::render::page::Block;
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{self, counted, percent, time};
use std::collections::BTreeSet;

const BAR_WIDTH: usize = 30;
/// With this occupancy, the SMs have about all the warps that they can hold.
const FULL_PCT: f64 = 80.0;

/// "is bound by memory"
pub fn verdict(counters: &Counters) -> &'static str {
    match (counters.bound(), counters.sampling) {
        (Some(Bound::Latency), _) => "is bound by latency",
        (Some(Bound::Compute), _) => "is bound by compute",
        (Some(Bound::Memory), _) => "is bound by memory",
        (Some(Bound::Balanced), _) => "loads compute and memory alike",
        (None, Some(Sampling::TooShort)) => "is too short for samples of its own",
        (None, Some(Sampling::Overlapped)) => "runs beside other work, and so has no samples of its own",
        (None, Some(Sampling::Missed)) => "did not run on its main input while the counters were sampled",
        (None, Some(_)) if counters.memory_throughput_pct.is_some() => "keeps none of the sampled units busy",
        (None, _) => "lacks the counters that say what bounds it",
    }
}

/// What bounds a kernel, or why that is not known.
pub fn bound_cell(bound: Option<Bound>, sampling: Option<Sampling>) -> Option<String> {
    let why = || match sampling? {
        Sampling::TooShort => Some("(short)"),
        Sampling::Overlapped => Some("(overlaps)"),
        Sampling::Missed => Some("(missed)"),
        Sampling::Inside | Sampling::Pooled => None,
    };
    bound.map(Bound::word).or_else(why).map(str::to_owned)
}

/// Under a table of kernels, each sampled in some way or else profiled.
pub fn note_sampling(page: &mut Page, rows: impl Iterator<Item = Option<Sampling>>) {
    let ways: BTreeSet<Option<Sampling>> = rows.collect();
    if ways.iter().all(Option::is_none) {
        return;
    }
    let mut note = String::from(if ways.contains(&None) {
        "Counters are ncu's where it profiled the kernel, and otherwise sampled."
    } else {
        "Counters are sampled, as a share of each unit's peak."
    });
    for way in ways.into_iter().flatten() {
        note += match way {
            Sampling::Inside => "",
            Sampling::Pooled => " Launches shorter than a sample are pooled.",
            Sampling::TooShort => " (short): too short for samples of its own.",
            Sampling::Overlapped => " (overlaps): other work runs beside it.",
            Sampling::Missed => " (missed): the samples missed it, or its main input.",
        };
    }
    page.note(note);
}

pub fn gauges(page: &mut Page, counters: &Counters) {
    let loads = if counters.sampling.is_some() { counters.loads } else { Default::default() };
    let gauges = [
        ("compute", counters.compute_throughput_pct),
        ("  issue", loads.issue_pct),
        ("  tensor", loads.tensor_pct),
        ("  FP64", loads.fp64_pct),
        ("memory", counters.memory_throughput_pct),
        ("  DRAM", loads.dram_pct),
        ("  L1", loads.l1_pct),
        ("SMs active", loads.sm_active_pct),
        ("occupancy", counters.occupancy_pct),
        ("L2 hits", counters.l2_hit_rate_pct),
    ];
    let line = |(name, pct): (&str, Option<f64>)| {
        Some(format!("  {name:<10}{:>5}  {}", percent(pct?), bar(pct?, BAR_WIDTH)))
    };
    page.drawing(gauges.into_iter().filter_map(line).collect());
    match counters.sampling {
        Some(Sampling::Inside) => page.note("These are sampled, inside its launches."),
        Some(Sampling::Pooled) => {
            page.note("These are sampled, over launches that are each shorter than a sample.")
        }
        _ => {}
    }
}

fn rules(page: &mut Page, rules: &[Rule]) {
    for (at, rule) in rules.iter().enumerate() {
        page.blocks.push(Block::Item {
            number: at + 1,
            headline: format!("Nsight Compute: {}", rule.name),
            figure: rule
                .speedup_pct
                .map_or_else(|| rule.severity.clone(), |pct| format!("up to {}", percent(pct))),
            details: vec![crate::text::squeezed(&rule.message)],
        });
    }
}

impl Report for CounterList {
    fn present(&self, page: &mut Page) {
        let Some(longest) = self.counters.iter().max_by_key(|row| row.counters.duration_ns) else {
            return page.text(NOTHING_MATCHES);
        };
        let noun = match self.counters.iter().filter(|row| row.launch.is_some()).count() {
            0 => "sampled kernel",
            count if count == self.counters.len() => "profiled launch",
            _ => "measurement",
        };
        page.headline(format!(
            "{}. The longest shown, {}, {}.",
            counted(self.counters.total(), noun),
            longest.short_name,
            verdict(&longest.counters)
        ));
        page.table(
            Table::listing(&self.counters)
                .count("#", |row| row.launch.map(|number| number as u64))
                .time("time", |row| row.counters.duration_ns)
                .percent("compute", |row| row.counters.compute_throughput_pct)
                .percent("memory", |row| row.counters.memory_throughput_pct)
                .percent("occupancy", |row| row.counters.occupancy_pct)
                .count("regs", |row| row.counters.registers_per_thread.map(u64::from))
                .word("bound", |row| bound_cell(row.bound, row.counters.sampling))
                .name("kernel", |row| row.short_name.clone()),
        );
        note_sampling(page, self.counters.iter().map(|row| row.counters.sampling));
        if let Some(number) = longest.launch {
            page.note(format!("Every metric and NVIDIA's findings: dbg gpu counters --launch {number}"));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.counters)
    }
}

fn metric_value(row: &MetricRow) -> Option<String> {
    let value = row.value?;
    let is_count = (value.fract() == 0.0 || value >= 1e4) && (0.0..1e18).contains(&value);
    Some(if is_count { units::count(value.round() as u64) } else { format!("{value:.2}") })
}

impl Report for LaunchMetrics {
    fn present(&self, page: &mut Page) {
        let launch = &self.launch;
        let number = launch.launch.unwrap_or_default();
        page.headline(format!("Launch {number}, {}, {}.", launch.short_name, verdict(&launch.counters)));
        page.table(
            Table::listing(&self.metrics)
                .figure("value", metric_value)
                .word("unit", |row| row.unit.clone())
                .name("metric", |row| match &row.text {
                    Some(text) => format!("{}: {text}", row.name),
                    None => row.name.clone(),
                })
                .name("section", |row| Some(row.section.clone()).filter(|section| !section.is_empty())),
        );
        rules(page, &self.rules);
    }

    fn records(&self) -> Records<'_> {
        records(&self.metrics)
    }
}

impl Report for Limit {
    fn present(&self, page: &mut Page) {
        let launch = &self.launch;
        page.headline(format!("{} {}.", launch.short_name, verdict(&launch.counters)));
        gauges(page, &launch.counters);
        let loads = launch.counters.loads;
        match launch.bound {
            _ if !self.diagnoses.is_empty() => {}
            Some(Bound::Latency) if launch.counters.occupancy_pct >= Some(FULL_PCT) => {
                page.text("No unit is at its limit, and more blocks would not fit. Give each thread more independent work, or wider loads.")
            }
            Some(Bound::Compute) if matches!(launch.class, Class::Matmul | Class::Conv | Class::Attention) => {
                page.text("Only less arithmetic helps: a narrower type, or smaller products.")
            }
            Some(Bound::Latency) => {
                page.text("No unit is busy. Give it more blocks, or more independent work per thread.")
            }
            Some(Bound::Compute) => {
                page.text("Only less arithmetic helps: a narrower type, tensor cores, or a cheaper formula.")
            }
            Some(Bound::Memory) if launch.counters.sampling.is_some() && loads.l1_pct > loads.dram_pct => {
                page.text("Its traffic is to shared memory or the L1 cache. Look for bank conflicts, and for arrays in local memory.")
            }
            Some(Bound::Memory) => {
                page.text("Only fewer bytes help: fuse it with its neighbours, or use a narrower type.")
            }
            Some(Bound::Balanced) => {
                page.text("Both units are busy, so a gain takes less arithmetic and fewer bytes.")
            }
            None => {}
        }
        for (at, found) in self.diagnoses.iter().enumerate() {
            page.blocks.push(Block::Item {
                number: at + 1,
                headline: found.message.clone(),
                figure: format!("up to {}", percent(found.share_pct)),
                details: vec![found.evidence.clone(), found.fix.to_owned()],
            });
        }
        let mut flagged: Vec<&str> = Vec::new();
        for rule in self.rules.iter().filter(|rule| rule.speedup_pct.is_some()) {
            if !flagged.contains(&rule.name.as_str()) {
                flagged.push(&rule.name);
            }
        }
        if !flagged.is_empty() {
            page.note(format!("Nsight Compute's rules flag: {}.", flagged.join(", ")));
        }
        let length = launch.counters.duration_ns.map(|ns| format!(" ({})", time(ns))).unwrap_or_default();
        page.note(match launch.launch {
            Some(number) => {
                format!("From its longest profiled launch{length}: dbg gpu counters --launch {number}")
            }
            None => "For every unit, and for what it wastes: dbg gpu collect --add --with ncu -- COMMAND"
                .to_owned(),
        });
    }
}

impl Report for Occupancy {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.kernels.first() else { return page.text(NOTHING_MATCHES) };
        let name = &top.short_name;
        page.headline(match (top.theoretical_pct, top.limiter, top.achieved_pct) {
            (Some(pct), Some(Limiter::Warps), _) => {
                format!("The largest kernel, {name}, can fill {} of an SM.", percent(pct))
            }
            (Some(pct), Some(limiter), _) => {
                format!(
                    "The largest kernel, {name}, can fill {} of an SM before it runs out of {limiter}.",
                    percent(pct)
                )
            }
            (_, _, Some(pct)) => format!("The largest kernel, {name}, achieves {} occupancy.", percent(pct)),
            _ => format!("The occupancy of the largest kernel, {name}, is unknown."),
        });
        let is_wide = page.is_wide();
        page.table(
            Table::listing(&self.kernels)
                .time("total", |row| row.total_ns)
                .percent("most", |row| row.theoretical_pct)
                .percent("achieved", |row| row.achieved_pct)
                .figure("waves", |row| row.waves.map(decimal))
                .count("threads", |row| if is_wide { row.threads_per_block } else { None })
                .count("regs", |row| row.registers_per_thread.map(u64::from))
                .bytes("shared", |row| is_wide.then_some(row.shared_bytes))
                .word("limit", |row| row.limiter.map(|limiter| limiter.to_string()))
                .name("kernel", |row| row.short_name.clone()),
        );
        page.note("most: the theoretical occupancy. Under one wave, the grid is too small to reach it.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.kernels)
    }
}
