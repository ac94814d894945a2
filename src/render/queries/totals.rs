//! `kernels`, `ops`, `regions` and `breakdown`.

use super::counters::{bound_cell, note_sampling};
use super::parts::{NOTHING_MATCHES, OF_LIMIT, decimal, tensors};
use super::roofline::ceilings_note;
use crate::query::Listing;
use crate::query::breakdown::Breakdown;
use crate::query::kernels::{KernelRow, Kernels, Units};
use crate::query::ranges::{Ops, RangeRow, Regions};
use crate::render::{Page, Records, Report, Table, records};
use crate::units::{counted, percent, time};

fn kernel_table<'a>(kernels: &'a Listing<KernelRow>, page: &Page) -> Table<'a, KernelRow> {
    let sampling = |row: &KernelRow| row.units?.sampling;
    let is_sampled = kernels.iter().any(|row| sampling(row).is_some());
    let shown = move |row: &KernelRow| if is_sampled { row.units.map(|own| own.loads) } else { None };
    let shows_class = if is_sampled {
        page.width >= 140
    } else {
        page.is_wide() || kernels.iter().all(|row| row.bound.is_none())
    };
    Table::listing(kernels)
        .time("total", |row| row.total_ns)
        .percent("share", |row| row.share_pct)
        .count("launches", |row| (!is_sampled || page.is_wide()).then_some(row.launches))
        .time("mean", |row| row.mean_ns)
        .percent("DRAM", |row| shown(row)?.dram_pct)
        .percent("issue", |row| shown(row)?.issue_pct)
        .percent("tensor", |row| shown(row)?.tensor_pct)
        .word("bound", |row| bound_cell(row.bound, sampling(row)))
        .word("class", |row| shows_class.then(|| row.class.to_string()))
        .name("kernel", |row| row.short_name.clone())
}

pub fn range_table<'a>(ranges: &'a Listing<RangeRow>, header: &str, page: &Page) -> Table<'a, RangeRow> {
    Table::listing(ranges)
        .time("GPU self", |row| row.self_ns)
        .time("GPU total", |row| row.total_ns)
        .percent("share", |row| row.share_pct)
        .count("calls", |row| row.calls)
        .count("launches", |row| page.is_wide().then_some(row.launches))
        .time("host", |row| row.host_ns)
        .percent("of limit", |row| row.rates.limit_pct)
        .name(header, |row| row.name.clone())
}

impl Report for Kernels {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.kernels.first() else { return page.text(NOTHING_MATCHES) };
        let count = counted(self.kernels.total(), "kernel");
        page.headline(format!(
            "{count}, {} in all. The largest takes {}.",
            time(self.kernel_ns),
            percent(top.share_pct)
        ));
        page.table(kernel_table(&self.kernels, page));
        let measured = self.kernels.iter().filter_map(|row| row.units).filter(|own| *own != Units::default());
        note_sampling(page, measured.map(|own| own.sampling));
    }

    fn records(&self) -> Records<'_> {
        records(&self.kernels)
    }
}

impl Report for Ops {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.ops.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(format!("{} launches the most GPU work itself: {}.", top.name, time(top.self_ns)));
        page.table(range_table(&self.ops, "operator", page));
        page.note(format!(
            "{} of the GPU time has an operator. Without one: {}.",
            percent(self.attributed_pct),
            time(self.unplaced_ns)
        ));
        if self.ops.iter().any(|row| row.rates.limit_pct.is_some()) {
            page.note(OF_LIMIT);
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.ops)
    }
}

impl Report for Regions {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.regions.first() else { return page.text(NOTHING_MATCHES) };
        page.headline(format!(
            "{} holds the most GPU work: {} ({}).",
            top.name,
            time(top.total_ns),
            percent(top.share_pct)
        ));
        page.table(range_table(&self.regions, "region", page));
    }

    fn records(&self) -> Records<'_> {
        records(&self.regions)
    }
}

impl Report for Breakdown {
    fn present(&self, page: &mut Page) {
        let range = &self.range;
        let calls = range.calls.map(|calls| format!(" in {}", counted(calls, "call"))).unwrap_or_default();
        page.headline(format!(
            "{}: {} of GPU work{calls}, {} of all.",
            range.name,
            time(range.total_ns),
            percent(range.share_pct)
        ));
        let has_others = self.shapes.iter().any(|row| row.name != range.name);
        page.table(
            Table::listing(&self.shapes)
                .time("total", |row| row.total_ns)
                .count("calls", |row| row.calls)
                .figure("TFLOP/s", |row| row.rates.tflop_s.map(decimal))
                .percent("peak", |row| row.rates.compute_pct)
                .figure("GB/s", |row| row.rates.gb_s.map(decimal))
                .percent("peak", |row| row.rates.memory_pct)
                .name(if has_others { "operator and inputs" } else { "inputs" }, |row| {
                    let name = has_others.then(|| row.name.trim_start_matches("aten::").to_owned());
                    let parts: Vec<_> =
                        name.into_iter().chain(row.input_shapes.as_deref().map(tensors)).collect();
                    (!parts.is_empty()).then(|| parts.join(" "))
                }),
        );
        page.table(kernel_table(&self.kernels, page));
        page.table(
            Table::of(&self.other_work)
                .time("total", |row| row.total_ns)
                .count("count", |row| row.count)
                .name("other work", |row| row.name.clone()),
        );
        page.table(range_table(&self.inner, "inside it", page));
        if let Some(roof) = self.ceilings
            && self.shapes.iter().any(|row| row.rates.compute_pct.or(row.rates.memory_pct).is_some())
        {
            page.note(ceilings_note(&roof));
        }
        if let Some(source) = self.shapes_in {
            page.note(format!("For operators, input shapes and rates, add --source {source}."));
        }
        let assumed: std::collections::BTreeSet<_> =
            self.shapes.iter().flat_map(|row| row.assumes.clone()).collect();
        if !assumed.is_empty() {
            page.note(format!("The rates assume {}.", Vec::from_iter(assumed).join("; ")));
        }
    }

    fn records(&self) -> Records<'_> {
        records(&self.kernels)
    }
}
