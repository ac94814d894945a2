//! What the driver said of a card while the program ran: its clocks, what held them down, and who else used it.

use super::{DeviceId, Ns};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// NVML's bits for why the clocks are below their most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reasons(pub u64);

impl Reasons {
    const IDLE: u64 = 0x1;
    /// Those that are not idleness or a setting.
    const THROTTLES: [(u64, &str); 5] = [
        (0x4, "power cap"),
        (0x8, "hardware slowdown"),
        (0x20, "temperature"),
        (0x40, "temperature"),
        (0x80, "power brake"),
    ];

    pub fn is_idle(self) -> bool {
        self.0 & Self::IDLE != 0
    }

    pub fn throttles(self) -> BTreeSet<String> {
        let named = Self::THROTTLES.iter().filter(|(bit, _)| self.0 & bit != 0);
        named.map(|(_, name)| (*name).to_owned()).collect()
    }

    pub fn is_throttled(self) -> bool {
        Self::THROTTLES.iter().any(|(bit, _)| self.0 & bit != 0)
    }
}

/// What a card does not tell is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vitals {
    pub sm_mhz: Option<u32>,
    /// The most that the card allows.
    pub top_sm_mhz: Option<u32>,
    pub memory_mhz: Option<u32>,
    pub power_w: Option<u32>,
    pub power_limit_w: Option<u32>,
    /// The limit that the card is made for.
    pub default_power_limit_w: Option<u32>,
    pub temperature_c: Option<u32>,
    pub reasons: Option<Reasons>,
}

/// The processes on a card that are no part of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Neighbours {
    pub count: u32,
    /// The most of the card's time that one of them was seen to take, where the driver tells.
    pub busy_pct: Option<u32>,
}

impl Neighbours {
    /// A desktop takes a few percent of a card.
    const BUSY_PCT: u32 = 5;

    /// An idle process only holds memory.
    pub fn may_disturb(self) -> bool {
        self.count > 0 && self.busy_pct != Some(0)
    }

    pub fn are_busy(self) -> bool {
        self.busy_pct.is_some_and(|pct| pct >= Self::BUSY_PCT)
    }

    pub fn worst(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.max_by_key(|own| (own.are_busy(), own.may_disturb(), own.busy_pct, own.count))
    }

    /// "2 other processes (up to 40% busy)"
    pub fn phrase(self) -> String {
        let noun = if self.count == 1 { "process" } else { "processes" };
        let state = match self.busy_pct {
            None => String::new(),
            Some(0) => " (idle)".to_owned(),
            Some(pct) => format!(" (up to {pct}% busy)"),
        };
        format!("{} other {noun}{state}", self.count)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub time: Ns,
    pub device: DeviceId,
    #[serde(flatten)]
    pub vitals: Vitals,
    /// `None` where the driver lists no processes.
    pub neighbours: Option<Neighbours>,
}

impl Reading {
    /// The worst of a card's readings from the last before a span to the first after it. A short span has none inside.
    pub fn neighbours_around(readings: &[&Self], span: &std::ops::Range<Ns>) -> Option<Neighbours> {
        let first = readings.partition_point(|own| own.time < span.start).saturating_sub(1);
        let last = readings.partition_point(|own| own.time < span.end);
        Neighbours::worst(readings.iter().take(last + 1).skip(first).filter_map(|own| own.neighbours))
    }
}
