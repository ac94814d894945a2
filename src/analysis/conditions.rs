//! The state of the cards while the judged work ran, from the driver's readings.

use super::mask::Mask;
use crate::model::*;
use crate::stats::mean;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// A clock under a power cap moves from reading to reading, so fewer say little of its mean.
const FEWEST_READINGS: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conditions {
    /// `None` where the work was too short for them.
    pub clocks: Option<Clocks>,
    pub neighbours: Option<Neighbours>,
}

/// Of the readings in which the card did not rest. Clocks and power are means.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Clocks {
    pub readings: usize,
    pub sm_mhz: f64,
    /// What the SM clock reaches while nothing holds it down.
    pub free_sm_mhz: Option<u32>,
    pub memory_mhz: Option<f64>,
    pub power_w: Option<f64>,
    pub power_limit_w: Option<u32>,
    pub default_power_limit_w: Option<u32>,
    /// The highest.
    pub temperature_c: Option<u32>,
    /// The share of the readings in which the clock was held down, and by what.
    pub throttled_pct: f64,
    pub throttled_by: BTreeSet<String>,
}

fn reasons(vitals: &Vitals) -> Reasons {
    vitals.reasons.unwrap_or_default()
}

/// Many cards never reach the top clock that they state, so what was seen comes first.
fn free_sm_mhz(all: &[Vitals]) -> Option<u32> {
    let is_free = |vitals: &&Vitals| !reasons(vitals).is_idle() && !reasons(vitals).is_throttled();
    let seen = all.iter().filter(is_free).filter_map(|vitals| vitals.sm_mhz).max();
    seen.or_else(|| all.iter().filter_map(|vitals| vitals.top_sm_mhz).max())
}

impl Clocks {
    /// "power cap, temperature"
    pub fn throttle_words(&self) -> String {
        Vec::from_iter(self.throttled_by.iter().map(String::as_str)).join(", ")
    }

    fn of(during: &[Vitals], all: &[Vitals]) -> Option<Self> {
        if during.len() < FEWEST_READINGS {
            return None;
        }
        let mean_of = |value: fn(&Vitals) -> Option<u32>| {
            mean(&Vec::from_iter(during.iter().filter_map(value).map(f64::from)))
        };
        let throttled = during.iter().filter(|vitals| reasons(vitals).is_throttled()).count();
        Some(Self {
            readings: during.len(),
            sm_mhz: mean_of(|vitals| vitals.sm_mhz)?,
            free_sm_mhz: free_sm_mhz(all),
            memory_mhz: mean_of(|vitals| vitals.memory_mhz),
            power_w: mean_of(|vitals| vitals.power_w),
            power_limit_w: during.iter().filter_map(|vitals| vitals.power_limit_w).min(),
            default_power_limit_w: during.iter().find_map(|vitals| vitals.default_power_limit_w),
            temperature_c: during.iter().filter_map(|vitals| vitals.temperature_c).max(),
            throttled_pct: 100.0 * throttled as f64 / during.len() as f64,
            throttled_by: during.iter().flat_map(|vitals| reasons(vitals).throttles()).collect(),
        })
    }
}

impl Conditions {
    /// `None` without readings. Of several cards, the clocks are the slowest one's.
    pub fn of(layer: &Layer, judged: &Mask) -> Option<Self> {
        if layer.events.readings.is_empty() {
            return None;
        }
        let mut clocks = Vec::new();
        let mut neighbours = Vec::new();
        for (device, _) in layer.devices.iter() {
            let Some(span) = Work::span(judged.work(layer).filter(|work| layer.device_of(work) == device))
            else {
                continue;
            };
            let readings = Vec::from_iter(layer.events.readings.iter().filter(|own| own.device == device));
            let is_during = |own: &&&Reading| span.contains(&own.time) && !reasons(&own.vitals).is_idle();
            let during = Vec::from_iter(readings.iter().filter(is_during).map(|own| own.vitals));
            clocks.extend(Clocks::of(&during, &Vec::from_iter(readings.iter().map(|own| own.vitals))));
            neighbours.extend(Reading::neighbours_around(&readings, &span));
        }
        Some(Self {
            clocks: clocks.into_iter().min_by(|a, b| a.sm_mhz.total_cmp(&b.sm_mhz)),
            neighbours: Neighbours::worst(neighbours.into_iter()),
        })
    }
}
