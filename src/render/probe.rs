//! `probe`.

use super::{Page, Report, Table};
use crate::live::probe::Probe;
use crate::model::Ns;
use crate::units::{bandwidth, flop_rate, time};

struct Row {
    what: &'static str,
    measured: Option<String>,
    rated: Option<String>,
    share_pct: Option<f64>,
}

fn rate(what: &'static str, unit: fn(f64) -> String, measured: Option<f64>, rated: Option<f64>) -> Row {
    let share_pct = measured.zip(rated).map(|(measured, rated)| 100.0 * measured / rated);
    Row { what, measured: measured.map(unit), rated: rated.map(unit), share_pct }
}

fn latency(what: &'static str, ns: Option<Ns>) -> Row {
    Row { what, measured: ns.map(time), rated: None, share_pct: None }
}

impl Report for Probe {
    fn present(&self, page: &mut Page) {
        let Self { measured, rated, .. } = self;
        let rows = [
            rate("memory, reading", bandwidth, Some(self.memory_read_gb_s), rated.memory_gb_s),
            rate(
                "memory, copying (read + written)",
                bandwidth,
                Some(self.memory_copy_gb_s),
                rated.memory_gb_s,
            ),
            rate("L2, reading", bandwidth, measured.l2_gb_s, None),
            rate("FP32", flop_rate, measured.fp32_tflop_s, rated.fp32_tflop_s),
            rate("FP64", flop_rate, measured.fp64_tflop_s, rated.fp64_tflop_s),
            rate("tensor cores, 16-bit (cuBLAS)", flop_rate, measured.tensor_tflop_s, rated.tensor_tflop_s),
            rate("host to device, pinned", bandwidth, measured.pinned_h2d_gb_s, None),
            rate("device to host, pinned", bandwidth, measured.pinned_d2h_gb_s, None),
            rate("host to device, pageable", bandwidth, measured.pageable_h2d_gb_s, None),
            rate("device to host, pageable", bandwidth, measured.pageable_d2h_gb_s, None),
            latency("an empty kernel, launched and waited for", measured.launch_latency_ns),
            latency("an empty kernel, among many", Some(self.launch_interval_ns)),
        ];
        page.headline(format!("The ceilings of this {}, measured in {}.", self.gpu, time(self.elapsed_ns)));
        page.table(
            Table::of(&rows)
                .figure("measured", |row| row.measured.clone())
                .figure("rated", |row| row.rated.clone())
                .percent("share", |row| row.share_pct)
                .name("what", |row| row.what.to_owned()),
        );
        if let Some(file) = &self.cache_file {
            page.note(format!("Sessions that are recorded from now on hold them. They are kept in {file}"));
        }
    }
}
