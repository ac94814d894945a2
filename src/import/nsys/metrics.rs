//! The samples of `nsys profile --gpu-metrics-devices`. A row holds one metric of one sample.

use super::cards::Numbering;
use super::export::Export;
use crate::ingest::{Stretches, add_samples};
use crate::limits;
use crate::model::*;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Nsight Systems samples ten times a second, or more often.
const LONGEST_SAMPLE_NS: Ns = 200_000_000;

#[derive(Clone, Copy)]
enum Unit {
    DramRead,
    DramWrite,
    Issue,
    Tensor,
    Fp64,
    SmActive,
}

impl Unit {
    /// Names differ between versions and between chips.
    fn named(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches(" [Throughput %]") {
            "DRAM Read Bandwidth" | "DRAM Read Throughput" => Self::DramRead,
            "DRAM Write Bandwidth" | "DRAM Write Throughput" => Self::DramWrite,
            "SM Issue" | "SM Issue Active" => Self::Issue,
            "Tensor Active" | "Tensor Active / FP16 Active" | "SM Tensor Pipe Active" => Self::Tensor,
            "SM FP64 Pipe Active" => Self::Fp64,
            "SMs Active" | "SM Active" => Self::SmActive,
            _ => return None,
        })
    }
}

/// The rows of one card, which come in order of time. A sample lasts from the one before until its own time.
#[derive(Default)]
struct Series {
    previous: Option<Ns>,
    previous_ns: Option<Ns>,
    time: Option<Ns>,
    /// By `Unit`.
    values: [Option<f64>; 6],
    stretches: Stretches,
}

impl Series {
    fn note(&mut self, time: Ns, unit: Unit, value: Option<i64>) {
        if self.time.is_none_or(|open| time > open) {
            self.close_sample();
            self.time = Some(time);
        }
        if self.time == Some(time) {
            self.values[unit as usize] = value.map(|pct| pct as f64);
        }
    }

    fn finish(mut self) -> Vec<Vec<Period>> {
        self.close_sample();
        self.stretches.finish()
    }

    fn close_sample(&mut self) {
        let values = std::mem::take(&mut self.values);
        let start = std::mem::replace(&mut self.previous, self.time);
        let Some((start, end)) = start.zip(self.time) else { return };
        let [read, write, issue_pct, tensor_pct, fp64_pct, sm_active_pct] = values;
        let dram_pct = read.zip(write).map(|(read, write)| read + write);
        let loads = Loads { dram_pct, issue_pct, tensor_pct, fp64_pct, l1_pct: None, sm_active_pct };
        // After lost samples, the start is not known.
        let longest_ns =
            self.previous_ns.replace(end - start).map_or(Ns::MAX, |ns| ns.saturating_add(ns / 2));
        let is_whole = end - start <= longest_ns.min(LONGEST_SAMPLE_NS);
        if is_whole && sm_active_pct.is_some() && values.into_iter().flatten().all(Loads::is_plausible) {
            self.stretches.add(Period { start, end, loads });
        }
    }
}

/// By the system's number of each card.
pub struct Metrics(BTreeMap<i64, Series>);

impl Metrics {
    pub fn read(export: &Export) -> Result<Self> {
        let mut units = FxHashMap::default();
        export.scan("TARGET_INFO_GPU_METRICS", &["typeId", "metricId", "metricName"], |row| {
            let unit = row.text(2).and_then(|name| Unit::named(&name));
            units.extend(unit.map(|unit| (row.ints::<2>(), unit)));
            Ok(())
        })?;
        let mut cards: BTreeMap<i64, Series> = BTreeMap::new();
        export.scan_integers("GPU_METRICS", &["typeId", "metricId", "timestamp", "value"], |row| {
            let [Some(kind), metric, Some(time), value] = *row else { return Ok(()) };
            let series = cards.entry(kind & 0xff).or_default();
            if let Some(unit) = units.get(&[Some(kind), metric])
                && (0..limits::TIME_NS / 2).contains(&time)
            {
                series.note(time, *unit, value);
            }
            Ok(())
        })?;
        Ok(Self(cards))
    }

    pub fn attach_to(mut self, layer: &mut Layer, numbering: &Numbering) {
        if self.0.is_empty() {
            return;
        }
        let cards = numbering.cards(self.0.keys().copied());
        for (id, device) in layer.devices.clone().iter() {
            let series = cards.get(&device.index.into()).and_then(|card| self.0.remove(card));
            let why = match series.map(Series::finish) {
                None => "Nsight Systems sampled other cards. Record with --gpu-metrics-devices=all",
                Some(stretches) if stretches.is_empty() => {
                    "they lack \"SMs Active\". Record with the card's general set of metrics"
                }
                Some(stretches) => {
                    add_samples(layer, id, stretches);
                    continue;
                }
            };
            let message = format!("The export's GPU metrics are not used for {}: {why}.", device.label());
            layer.info.warnings.push(Warning::new(Diagnostic::NoCounters, message));
        }
    }
}
