//! The roofline, drawn in characters.

use super::parts::decimal;
use crate::query::counters::roofline::{RateRow, Rates};

const PLOT_ROWS: usize = 13;
const WIDEST_PLOT: usize = 73;
const LABEL_WIDTH: usize = 9;
/// The powers of ten of operations per byte that the plot spans. Points beyond stand at its edge.
const LEAST_POWER: f64 = -2.0;
const MOST_POWER: f64 = 4.0;
/// How many powers of ten the plot reaches below the roof.
const DECADES: f64 = 4.0;

/// The letter of the kernel in this row.
pub fn mark(at: usize) -> Option<char> {
    ('a'..='z').nth(at)
}

/// A grid of characters that is addressed from 0 to 1 on both axes.
struct Canvas(Vec<Vec<char>>);

impl Canvas {
    fn new(page_width: usize) -> Self {
        Self(vec![vec![' '; page_width.saturating_sub(LABEL_WIDTH + 8).clamp(20, WIDEST_PLOT)]; PLOT_ROWS])
    }

    fn width(&self) -> usize {
        self.0[0].len()
    }

    fn put(&mut self, (x, y): (f64, f64), mark: char) {
        let cell = |share: f64, cells: usize| (share.clamp(0.0, 1.0) * (cells - 1) as f64).round() as usize;
        let column = cell(x, self.width());
        self.0[PLOT_ROWS - 1 - cell(y, PLOT_ROWS)][column] = mark;
    }

    /// The largest kernels are drawn last, so that they stay visible.
    fn put_kernels(&mut self, rows: &[RateRow], place: impl Fn(&RateRow) -> Option<(f64, f64)>) -> bool {
        let points: Vec<_> =
            rows.iter().enumerate().filter_map(|(at, row)| Some((place(row)?, mark(at)?))).collect();
        points.iter().rev().for_each(|(point, mark)| self.put(*point, *mark));
        !points.is_empty()
    }

    /// Labels are spread evenly over each axis, from its low end.
    fn lines(self, [y_title, x_title]: [&str; 2], y_labels: &[String], x_labels: &[String]) -> Vec<String> {
        let width = self.width();
        let every = (PLOT_ROWS - 1) / (y_labels.len() - 1);
        let mut lines = vec![format!("{y_title:>LABEL_WIDTH$}")];
        for (at, row) in self.0.into_iter().enumerate() {
            let height = PLOT_ROWS - 1 - at;
            let label = if height.is_multiple_of(every) { y_labels[height / every].as_str() } else { "" };
            lines.push(format!("{label:>LABEL_WIDTH$} │{}", String::from_iter(row)));
        }
        let mut axis = String::new();
        for (at, label) in x_labels.iter().enumerate() {
            let column = at * (width - 1) / (x_labels.len() - 1);
            axis = format!("{axis:<column$}{label}");
        }
        let margin = " ".repeat(LABEL_WIDTH);
        lines.extend([
            format!("{margin} └{}", "─".repeat(width)),
            format!("{margin}  {axis}"),
            format!("{margin}  {x_title:^width$}"),
        ]);
        lines
    }
}

/// Rate over intensity, both logarithmic, under the roof.
fn intensity_plot(rates: &Rates, page_width: usize) -> Option<Vec<String>> {
    let roof = rates.ceilings?;
    let peak = roof.fp32_tflop_s?;
    let memory = roof.memory_gb_s? / 1e3;
    let span = MOST_POWER - LEAST_POWER;
    let place = |intensity: f64, rate: f64| {
        ((intensity.log10() - LEAST_POWER) / span, 1.0 + (rate / peak).log10() / DECADES)
    };
    let mut canvas = Canvas::new(page_width);
    for column in 0..canvas.width() {
        let intensity = 10_f64.powf(LEAST_POWER + span * column as f64 / (canvas.width() - 1) as f64);
        canvas.put(
            place(intensity, peak.min(intensity * memory)),
            if intensity * memory < peak { '·' } else { '─' },
        );
    }
    let has_points = canvas.put_kernels(&rates.kernels, |row| {
        Some(place(row.flops_per_byte.filter(|x| *x > 0.0)?, row.tflop_s?))
    });
    let y_labels: Vec<_> =
        (0..=DECADES as i32).map(|at| decimal(peak * 10_f64.powi(at - DECADES as i32))).collect();
    let x_labels: Vec<_> =
        (LEAST_POWER as i32..=MOST_POWER as i32).map(|power| 10_f64.powi(power).to_string()).collect();
    has_points.then(|| canvas.lines(["TFLOP/s", "FLOP per byte"], &y_labels, &x_labels))
}

/// Without FLOP counters: compute throughput over memory throughput.
fn throughput_plot(rates: &Rates, page_width: usize) -> Option<Vec<String>> {
    let mut canvas = Canvas::new(page_width);
    let has_points = canvas.put_kernels(&rates.kernels, |row| {
        let counters = &row.launch.counters;
        Some((counters.memory_throughput_pct? / 100.0, counters.compute_throughput_pct? / 100.0))
    });
    let labels = [0, 25, 50, 75, 100].map(|pct| format!("{pct}%"));
    has_points.then(|| canvas.lines(["compute", "memory throughput"], &labels, &labels))
}

/// Empty if no kernel has the counters for either plot.
pub fn plot(rates: &Rates, page_width: usize) -> Vec<String> {
    intensity_plot(rates, page_width).or_else(|| throughput_plot(rates, page_width)).unwrap_or_default()
}
