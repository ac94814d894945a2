//! `inspect`, `compare`, `variance` and `outliers`.

use super::counters::{gauges, verdict};
use super::parts::{NOTHING_MATCHES, decimal, moment, sides, sparkline, text};
use super::places::caller_table;
use crate::query::Listing;
use crate::query::counters::occupancy::Limiter;
use crate::query::kernel::inspect::{Comparison, Inspection};
use crate::query::kernel::spread::{Outliers, Spread, Variance};
use crate::render::{Page, Records, Report, Table, made_records, records};
use crate::units::{bandwidth, bytes, count, counted, percent, time};

/// Healthy kernels repeat within a few percent.
const VARIABLE_PCT: f64 = 10.0;
/// The timers' resolution alone spreads the times of a kernel of a microsecond or two.
const RESOLUTION_NS: f64 = 500.0;

fn spread_table(shapes: &Listing<Spread>, is_wide: bool) -> Table<'_, Spread> {
    Table::listing(shapes)
        .count("launches", |row| row.launches)
        .time("median", |row| row.median_ns)
        .time("p95", |row| is_wide.then_some(row.p95_ns))
        .percent("cv", |row| row.cv_pct)
        .time("min", |row| row.min_ns)
        .word("distribution", |row| sparkline(&row.histogram))
        .time("max", |row| row.max_ns)
        .percent("DRAM", |row| row.sampled.as_ref()?.loads.dram_pct)
        .word("bound", |row| row.bound.map(|bound| bound.to_string()))
        .name("grid", |row| sides(row.shape.grid))
        .word("block", |row| if is_wide { sides(row.shape.block) } else { None })
        .name(
            "inputs",
            |row| if is_wide { row.input_shapes.as_deref().map(super::parts::tensors) } else { None },
        )
}

impl Report for Variance {
    fn present(&self, page: &mut Page) {
        let Some(top) = self.shapes.first() else { return page.text(NOTHING_MATCHES) };
        let varies = |row: &Spread, pct: f64| {
            pct >= VARIABLE_PCT && pct / 100.0 * row.median_ns as f64 >= RESOLUTION_NS
        };
        let name = &self.short_name;
        let shapes = self.shapes.total();
        let among = if shapes > 1 { format!(" within each of its {shapes} shapes") } else { String::new() };
        let variable = self.shapes.iter().find(|row| varies(row, row.peer_cv_pct));
        page.headline(match (variable, self.shapes.iter().find(|row| varies(row, row.cv_pct))) {
            _ if self.shapes.iter().all(|row| row.launches == 1) => format!("{name} runs too seldom to vary: no two launches are alike."),
            (Some(row), _) => format!(
                "{name} is variable: like launches differ by {}. `dbg gpu outliers` lists the slow ones.",
                percent(row.peer_cv_pct)
            ),
            (_, Some(row)) => format!(
                "{name} is steady from step to step ({}). Its spread of {} is between different places in a step.",
                percent(row.peer_cv_pct),
                percent(row.cv_pct)
            ),
            _ => format!("{name} is steady{among}: {} around {}.", percent(top.cv_pct), time(top.median_ns)),
        });
        page.table(spread_table(&self.shapes, page.is_wide()));
        page.note("cv: the standard deviation as a share of the mean.");
    }

    fn records(&self) -> Records<'_> {
        records(&self.shapes)
    }
}

impl Report for Outliers {
    fn present(&self, page: &mut Page) {
        let launches = counted(self.launches, "launch");
        page.headline(match self.outliers.total() {
            0 => format!("{} has no outliers in {launches}.", self.short_name),
            slow => format!(
                "{} has {} in {launches}, at a cost of {}.",
                self.short_name,
                counted(slow, "outlier"),
                time(self.excess_ns)
            ),
        });
        page.table(
            Table::listing(&self.outliers)
                .time("time", |row| row.piece.duration_ns)
                .time("usual", |row| row.usual_ns)
                .figure("at", |row| moment(row.piece.start_ns, self.origin_ns))
                .gpu(|row| row.piece.gpu)
                .count("step", |row| row.piece.step.map(u64::from))
                .name("region", |row| text(&row.piece.site.region))
                .name("circumstance", |row| match (&row.beside, row.is_first) {
                    (Some(other), _) => Some(format!("beside {other}")),
                    (None, is_first) => is_first.then(|| "first launch".to_owned()),
                }),
        );
    }

    fn records(&self) -> Records<'_> {
        records(&self.outliers)
    }
}

impl Inspection {
    fn launch_shape(&self) -> Option<String> {
        let shape = self.shape?;
        let parts = [
            sides(shape.grid).map(|grid| format!("grid {grid}")),
            sides(shape.block).map(|block| format!("block {block}")),
            shape.registers.map(|registers| counted(registers.into(), "register")),
            (shape.shared_bytes() > 0).then(|| format!("{} shared", bytes(shape.shared_bytes()))),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        let theory = self.theoretical.map(|theory| match theory.limiter {
            Limiter::Warps => format!(" Occupancy can reach {}.", percent(theory.occupancy_pct)),
            limiter => {
                format!(" Occupancy can reach {}, limited by {limiter}.", percent(theory.occupancy_pct))
            }
        });
        (!parts.is_empty())
            .then(|| format!("Launched with {}.{}", parts.join(", "), theory.unwrap_or_default()))
    }

    /// One row for the kernel, without its lists.
    fn record(&self) -> serde_json::Result<serde_json::Value> {
        let mut record = serde_json::to_value(self)?;
        if let Some(fields) = record.as_object_mut() {
            fields.retain(|key, _| key != "shapes" && key != "callers");
        }
        Ok(record)
    }
}

impl Report for Inspection {
    fn present(&self, page: &mut Page) {
        let Some(mean_ns) = self.mean_ns else { return page.text(NOTHING_MATCHES) };
        let telling = self.counters.as_ref().filter(|own| own.bound().is_some() || own.sampling.is_some());
        let bound = telling.map(|counters| format!(" It {}.", verdict(counters))).unwrap_or_default();
        page.headline(format!(
            "{} takes {}, {} of kernel time, in {} of {}.{bound}",
            self.short_name,
            time(self.total_ns),
            percent(self.share_pct),
            counted(self.launches, "launch"),
            time(mean_ns)
        ));
        page.table(spread_table(&self.shapes, page.is_wide()));
        if let Some(shape) = self.launch_shape() {
            page.text(shape);
        }
        if let Some(counters) = &self.counters {
            gauges(page, counters);
        }
        page.table(caller_table(&self.callers));
        if let Some(source) = self.callers_source
            && !self.callers.is_empty()
        {
            page.note(format!("The callers are those of the {source} layer's recording."));
        }
        page.note(format!("Class {}. Full name: {}", self.class, self.name));
    }

    fn records(&self) -> Records<'_> {
        made_records([self.record()])
    }
}

type Figure = fn(&Inspection) -> Option<String>;

const COMPARED: [(&str, Figure); 16] = [
    ("total", |kernel| Some(time(kernel.total_ns))),
    ("launches", |kernel| Some(count(kernel.launches))),
    ("mean", |kernel| kernel.mean_ns.map(time)),
    ("min", |kernel| kernel.shapes.iter().map(|shape| shape.min_ns).min().map(time)),
    ("max", |kernel| kernel.shapes.iter().map(|shape| shape.max_ns).max().map(time)),
    ("cv", |kernel| Some(percent(kernel.shapes.first()?.cv_pct))),
    ("grid", |kernel| sides(kernel.shape?.grid)),
    ("block", |kernel| sides(kernel.shape?.block)),
    ("registers", |kernel| Some(kernel.shape?.registers?.to_string())),
    ("shared", |kernel| {
        kernel.shape.filter(|shape| shape.block.is_some()).map(|shape| bytes(shape.shared_bytes()))
    }),
    ("most occupancy", |kernel| Some(percent(kernel.theoretical?.occupancy_pct))),
    ("occupancy", |kernel| kernel.counters.as_ref()?.occupancy_pct.map(percent)),
    ("compute", |kernel| kernel.counters.as_ref()?.compute_throughput_pct.map(percent)),
    ("memory", |kernel| kernel.counters.as_ref()?.memory_throughput_pct.map(percent)),
    ("DRAM", |kernel| kernel.counters.as_ref()?.achieved_bandwidth_gb_s.map(bandwidth)),
    ("bound", |kernel| Some(kernel.bound?.to_string())),
];

impl Report for Comparison {
    fn present(&self, page: &mut Page) {
        let [a, b] = &self.kernels;
        let Some(ratio) = self.mean_ratio else {
            return page.text("One of the two has no selected launch with a time.");
        };
        let (slow, fast) = if ratio >= 1.0 { (a, b) } else { (b, a) };
        let times = decimal(ratio.max(1.0 / ratio));
        page.headline(format!(
            "A launch of {} takes {times} times as long as one of {}.",
            slow.short_name, fast.short_name
        ));
        let rows =
            Vec::from_iter(COMPARED.into_iter().filter(|(_, figure)| figure(a).or(figure(b)).is_some()));
        page.table(
            Table::of(&rows)
                .word("", |(name, _)| (*name).to_owned())
                .name(&a.short_name, |(_, figure)| figure(a))
                .name(&b.short_name, |(_, figure)| figure(b)),
        );
    }

    fn records(&self) -> Records<'_> {
        made_records(self.kernels.iter().map(Inspection::record))
    }
}
