//! Figures of a card over time, as rows of spans that hold a value: sampled loads, the clock and the power.

use super::spans::Span;
use crate::model::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;

/// Of all cards together. It is what a recording keeps of one.
const MOST_SAMPLES: usize = 131_072;
/// A reading stands for the time until the next, but not across a pause of the recording.
const LONGEST_READING_NS: Ns = 2_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gauge {
    Dram,
    Issue,
    Tensor,
    Clock,
    Power,
}

#[derive(Clone, Copy, Serialize)]
pub struct Scale {
    unit: &'static str,
    /// The value that fills the row.
    top: u32,
}

pub struct Curve {
    /// Each has its value for an entry.
    pub spans: Vec<Span>,
    pub scale: Scale,
}

#[derive(Default)]
pub struct Gauges {
    pub curves: BTreeMap<(DeviceId, Gauge), Curve>,
    /// When a card's clock was held down, and why.
    pub throttles: Vec<(DeviceId, Range<Ns>, Reasons)>,
    /// How many samples a span is the mean of, at most.
    pub samples_per_span: usize,
}

impl Gauge {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dram => "DRAM",
            Self::Issue => "issue",
            Self::Tensor => "tensor cores",
            Self::Clock => "SM clock",
            Self::Power => "power",
        }
    }

    fn unit(self) -> &'static str {
        match self {
            Self::Dram | Self::Issue | Self::Tensor => "%",
            Self::Clock => " MHz",
            Self::Power => " W",
        }
    }
}

type Load = fn(&Loads) -> Option<f64>;

/// The mean over time, unless a period lacks the load.
fn mean_load(periods: &[Period], load: Load) -> Option<u32> {
    let weighted: f64 =
        periods.iter().map(|own| Some(load(&own.loads)? * own.duration() as f64)).sum::<Option<f64>>()?;
    let whole_ns: Ns = periods.iter().map(Period::duration).sum();
    Some((weighted / whole_ns.max(1) as f64).round() as u32)
}

impl Gauges {
    fn add(&mut self, key: (DeviceId, Gauge), time: Range<Ns>, value: u32, top: Option<u32>) {
        let scale = Scale { unit: key.1.unit(), top: 1 };
        let curve = self.curves.entry(key).or_insert(Curve { spans: Vec::new(), scale });
        let start = curve.spans.last().map_or(time.start, |last| last.end.max(time.start));
        if start < time.end {
            curve.spans.push(Span { start, end: time.end, entry: value });
            curve.scale.top = curve.scale.top.max(top.unwrap_or(value));
        }
    }

    fn add_loads(&mut self, layer: &Layer, device: DeviceId, within: &Range<Ns>) {
        let loads: [(Gauge, Load); 3] = [
            (Gauge::Dram, |own| own.dram_pct),
            (Gauge::Issue, |own| own.issue_pct),
            (Gauge::Tensor, |own| own.tensor_pct),
        ];
        let samples = layer.events.counter_samples.iter().filter(|sample| sample.device == device);
        let mut periods = Vec::from_iter(samples.map(|sample| sample.period));
        periods.retain(|own| own.end > within.start && own.start < within.end);
        let unbroken = periods.chunk_by(|earlier, later| later.start - earlier.end < earlier.duration() / 2);
        let per_span = self.samples_per_span;
        for group in unbroken.flat_map(|stretch| stretch.chunks(per_span)) {
            let time = group[0].start..group[group.len() - 1].end;
            for (gauge, load) in loads {
                if let Some(pct) = mean_load(group, load) {
                    self.add((device, gauge), time.clone(), pct, Some(100));
                }
            }
        }
    }

    fn add_readings(&mut self, layer: &Layer, device: DeviceId, within: &Range<Ns>) {
        let readings = Vec::from_iter(layer.events.readings.iter().filter(|own| own.device == device));
        for (at, Reading { time, vitals, .. }) in readings.iter().enumerate() {
            let next = readings.get(at + 1).map_or(Ns::MAX, |next| next.time);
            let time =
                within.start.max(*time)..within.end.min(next).min(time.saturating_add(LONGEST_READING_NS));
            if time.is_empty() {
                continue;
            }
            if let Some(mhz) = vitals.sm_mhz {
                self.add((device, Gauge::Clock), time.clone(), mhz, vitals.top_sm_mhz);
            }
            if let Some(watts) = vitals.power_w {
                self.add((device, Gauge::Power), time.clone(), watts, vitals.power_limit_w);
            }
            let Some(reasons) = vitals.reasons.filter(|own| own.is_throttled()) else { continue };
            match self.throttles.last_mut() {
                Some((own, last, why)) if *own == device && last.end == time.start && *why == reasons => {
                    last.end = time.end
                }
                _ => self.throttles.push((device, time, reasons)),
            }
        }
    }

    pub fn of(layer: &Layer, devices: impl Iterator<Item = DeviceId>, within: &Range<Ns>) -> Self {
        let samples_per_span = layer.events.counter_samples.len().div_ceil(MOST_SAMPLES).max(1);
        let mut gauges = Self { samples_per_span, ..Self::default() };
        for device in devices {
            gauges.add_loads(layer, device, within);
            gauges.add_readings(layer, device, within);
        }
        gauges.curves.retain(|_, curve| !curve.spans.is_empty());
        gauges
    }
}
