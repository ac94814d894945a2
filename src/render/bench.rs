//! `bench`.

use super::{Page, Records, Report, Table, Tone, made_records};
use crate::live::bench::{Bench, Row, State, Timing};
use crate::live::spec::TimerKind;
use crate::units::{self, bandwidth, counted, flop_rate, percent, time};

fn rates(timing: &Timing) -> Vec<String> {
    let of = |pct: Option<f64>, ceiling: &str| {
        pct.map(|pct| format!(" ({} of the {ceiling} ceiling)", percent(pct))).unwrap_or_default()
    };
    let moved = timing.gb_s.map(|rate| bandwidth(rate) + &of(timing.memory_pct, "memory"));
    let computed = timing.tflop_s.map(|rate| flop_rate(rate) + &of(timing.compute_pct, timing.math.word()));
    moved.into_iter().chain(computed).collect()
}

fn headline(bench: &Bench) -> Option<String> {
    let mut winners = bench.variants.iter().filter(|row| row.best);
    let best = winners.next()?;
    let others = winners.count();
    let timing = best.timing.as_ref()?;
    let rates = Some(rates(timing).join(" and ")).filter(|rates| !rates.is_empty());
    let result = time(timing.median_ns) + &rates.map(|rates| format!(", at {rates}")).unwrap_or_default();
    Some(match bench.variants.len() + bench.more {
        1 => format!("{} takes {result}.", best.name),
        count if others == 0 => format!("The best of {count} variants is {}. It takes {result}.", best.name),
        count => format!("{count} variants on several problem sizes. The best for each size is marked."),
    })
}

fn timed<T>(cell: impl Fn(&Timing) -> Option<T>) -> impl Fn(&Row) -> Option<T> {
    move |row| row.timing.as_ref().and_then(&cell)
}

fn table(bench: &Bench) -> Table<'_, Row> {
    let is_sweep = bench.variants.len() + bench.more > 1;
    let has_spills =
        bench.variants.iter().flat_map(|row| &row.timing).any(|timing| timing.resources.local_bytes > 0);
    let standing = |row: &Row| match (&row.timing, row.status) {
        (None, State::Wrong) => "WRONG".to_owned(),
        (None, _) => "FAILED".to_owned(),
        _ if row.best => "best".to_owned(),
        (Some(timing), _) if timing.ties_best => "tie".to_owned(),
        (Some(timing), _) => format!("+{}", percent(timing.behind_pct)),
    };
    Table::of(&bench.variants)
        .figure("", |row| is_sweep.then(|| standing(row)))
        .time("median", timed(|timing| Some(timing.median_ns)))
        .percent("spread", timed(|timing| Some(timing.spread_pct)))
        .count("runs", timed(|timing| (!is_sweep).then_some(timing.samples as u64)))
        .figure("GB/s", timed(|timing| timing.gb_s.map(units::mean_count)))
        .percent("peak", timed(|timing| timing.memory_pct))
        .figure("TFLOP/s", timed(|timing| timing.tflop_s.map(|rate| format!("{rate:.2}"))))
        .percent("peak", timed(|timing| timing.compute_pct))
        .count("regs", timed(|timing| Some(timing.resources.registers_per_thread.into())))
        .bytes("local", timed(|timing| has_spills.then_some(timing.resources.local_bytes.into())))
        .percent("occup.", timed(|timing| timing.resources.occupancy_pct))
        .name("kernel", |row| row.name.clone())
}

fn method(bench: &Bench, page: &mut Page) {
    let Some(timing) = bench.variants.iter().find_map(|row| row.timing.as_ref()) else { return };
    let checks: Vec<&str> = timing.checks.iter().map(|check| check.word()).collect();
    if !checks.is_empty() {
        page.note(format!("Checks passed: {}.", checks.join(", ")));
    }
    let clock = bench.clocks.as_ref().map(|clocks| match (clocks.lowest_sm_mhz, clocks.highest_sm_mhz) {
        (lowest, highest) if lowest == highest => format!(" at {lowest} MHz"),
        (lowest, highest) => format!(" at {lowest} to {highest} MHz"),
    });
    page.note(format!(
        "{}{}, {} L2, timed with {}. {}",
        bench.gpu.as_deref().unwrap_or_default(),
        clock.unwrap_or_default(),
        bench.cache,
        if bench.timer == Some(TimerKind::Cupti) { "CUPTI" } else { "events" },
        if bench.ceilings == Some("probed") {
            "Ceilings are probed."
        } else {
            "Ceilings are the rated ones; `dbg gpu probe` measures them."
        }
    ));
    if let Some(traffic) = &bench.traffic {
        page.note(format!(
            "The bench copied {} in and {} out, and held up to {} in {}.",
            units::bytes(traffic.h2d_bytes),
            units::bytes(traffic.d2h_bytes),
            units::bytes(traffic.peak_device_bytes),
            counted(traffic.allocations, "allocation")
        ));
    }
}

impl Report for Bench {
    fn present(&self, page: &mut Page) {
        if let Some(headline) = headline(self) {
            page.headline(headline);
            page.table(table(self));
        }
        if self.more > 0 {
            page.note(format!("and {} slower; --limit 0 shows all", self.more));
        }
        let mut hints = Vec::new();
        for (row, failure) in self.variants.iter().filter_map(|row| Some((row, row.failure.as_ref()?))) {
            let word = if row.status == State::Wrong { "WRONG" } else { "FAILED" };
            page.toned(Tone::Bad, format!("{word}: {}: {}", row.name, failure.gist()));
            if !hints.contains(&&failure.hint) {
                hints.push(&failure.hint);
                page.note(&failure.hint);
            }
        }
        method(self, page);
    }

    fn records(&self) -> Records<'_> {
        // The first row names the columns, and a variant without a time lacks most of them.
        let (timed, untimed): (Vec<_>, Vec<_>) = self.variants.iter().partition(|row| row.timing.is_some());
        made_records(timed.into_iter().chain(untimed).map(Ok))
    }
}
