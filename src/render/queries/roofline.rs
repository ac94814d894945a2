//! `roofline` and `bandwidth`.

use super::counters::{bound_cell, note_sampling, verdict};
use super::parts::{NOTHING_MATCHES, decimal};
use super::plot::{mark, plot};
use crate::model::Bound;
use crate::query::counters::roofline::{Bandwidth, RateRow, Roofline};
use crate::query::roof::Roof;
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{bandwidth, flop_rate, percent};

/// "The card's rated ceilings: memory 4.81 TB/s, FP32 66.9 TFLOP/s."
pub fn ceilings_note(roof: &Roof) -> String {
    let flops =
        [("FP32", roof.fp32_tflop_s), ("FP64", roof.fp64_tflop_s), ("16-bit tensor", roof.tensor_tflop_s)];
    let flops = flops.into_iter().filter_map(|(name, rate)| Some(format!("{name} {}", flop_rate(rate?))));
    let parts: Vec<_> =
        roof.memory_gb_s.map(|rate| format!("memory {}", bandwidth(rate))).into_iter().chain(flops).collect();
    format!("The card's {} ceilings: {}.", roof.basis, parts.join(", "))
}

impl Report for Roofline {
    fn present(&self, page: &mut Page) {
        let rates = &self.0;
        let Some(top) = rates.kernels.first() else { return page.text(NOTHING_MATCHES) };
        let reach =
            top.roof_pct.map(|pct| format!(", and reaches {} of the roof", percent(pct))).unwrap_or_default();
        page.headline(format!(
            "The largest kernel, {}, {}{reach}.",
            top.launch.short_name,
            verdict(&top.launch.counters)
        ));
        page.drawing(plot(rates, page.width));
        let marked = crate::query::Listing {
            rows: rates.kernels.iter().enumerate().collect(),
            more: rates.kernels.more,
        };
        let shows_throughput = page.is_wide() || rates.kernels.iter().all(|row| row.tflop_s.is_none());
        page.table(
            Table::listing(&marked)
                .word("", |(at, _)| mark(*at).map(String::from))
                .time("total", |(_, row)| row.launch.kernel_total_ns)
                .figure("FLOP/B", |(_, row)| row.flops_per_byte.map(decimal))
                .figure("TFLOP/s", |(_, row)| row.tflop_s.map(decimal))
                .percent("of roof", |(_, row)| row.roof_pct)
                .percent("compute", |(_, row)| {
                    if shows_throughput { row.launch.counters.compute_throughput_pct } else { None }
                })
                .percent("memory", |(_, row)| {
                    if shows_throughput { row.launch.counters.memory_throughput_pct } else { None }
                })
                .word("bound", |(_, row)| bound_cell(row.launch.bound, row.launch.counters.sampling))
                .name("kernel", |(_, row)| row.launch.short_name.clone()),
        );
        note_sampling(page, rates.kernels.iter().map(|row| row.launch.counters.sampling));
        if let Some(roof) = rates.ceilings
            && rates.kernels.iter().any(|row| row.roof_pct.is_some())
        {
            page.note(ceilings_note(&roof));
            page.note("Operations on tensor cores are not counted; `dbg gpu breakdown OPERATOR` derives them from shapes.");
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.0.kernels)
    }
}

/// Whether it is bound by memory, and DRAM is less than half as busy as its busiest memory unit.
fn is_bound_on_chip(row: &RateRow) -> bool {
    let loads = row.bandwidth_pct.zip(row.launch.counters.memory_throughput_pct);
    row.launch.bound == Some(Bound::Memory) && loads.is_some_and(|(dram, busiest)| 2.0 * dram < busiest)
}

impl Report for Bandwidth {
    fn present(&self, page: &mut Page) {
        let rates = &self.0;
        let Some(top) = rates.kernels.first() else { return page.text(NOTHING_MATCHES) };
        let is_limited = |row: &&RateRow| row.launch.bound == Some(Bound::Memory) && !is_bound_on_chip(row);
        let (top, kind) =
            rates.kernels.iter().find(is_limited).map_or((top, ""), |top| (top, "memory-bound "));
        let reach =
            top.bandwidth_pct.map(|pct| format!(", {} of the ceiling", percent(pct))).unwrap_or_default();
        page.headline(match top.launch.counters.achieved_bandwidth_gb_s {
            Some(rate) => {
                format!(
                    "The largest {kind}kernel, {}, moves {}{reach}.",
                    top.launch.short_name,
                    bandwidth(rate)
                )
            }
            None => {
                format!(
                    "The largest {kind}kernel, {}, {}.",
                    top.launch.short_name,
                    verdict(&top.launch.counters)
                )
            }
        });
        page.table(
            Table::listing(&rates.kernels)
                .time("total", |row| row.launch.kernel_total_ns)
                .figure("DRAM", |row| row.launch.counters.achieved_bandwidth_gb_s.map(bandwidth))
                .percent("of peak", |row| row.bandwidth_pct)
                .percent("L2 hits", |row| row.launch.counters.l2_hit_rate_pct)
                .percent("wasted", |row| row.launch.counters.excess_sectors_pct)
                .word("bound", |row| bound_cell(row.launch.bound, row.launch.counters.sampling))
                .name("kernel", |row| row.launch.short_name.clone()),
        );
        let on_chip = rates.kernels.iter().filter(|row| is_bound_on_chip(row));
        let names = Vec::from_iter(on_chip.map(|row| row.launch.short_name.as_str()));
        if !names.is_empty() {
            page.note(format!("Bound by shared memory or a cache, and not by DRAM: {}.", names.join(", ")));
        }
        note_sampling(page, rates.kernels.iter().map(|row| row.launch.counters.sampling));
        if let Some((basis, rate)) = rates.ceilings.and_then(|roof| Some((roof.basis, roof.memory_gb_s?))) {
            page.note(format!("The card's {basis} ceiling is {}.", bandwidth(rate)));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.0.kernels)
    }
}
