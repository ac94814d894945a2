//! Keeps a log of the cards while something is measured.

use crate::model::{Ns, Vitals, uuid_digits};
use crate::toolkit::Gauges;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

/// A longer log loses every other look, and is then kept half as often.
const MOST_LOOKS: usize = 1024;
/// The driver measures each process's load over periods of up to this long.
const LOAD_PERIOD_US: u64 = 1_000_000;
/// Processes come and go more slowly than clocks change, and are listed less often.
const LISTING_PERIOD_NS: Ns = 90_000_000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Look {
    pub time: Ns,
    pub vitals: Vitals,
    pub pids: Option<Vec<u32>>,
}

/// What was seen of one card.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Log {
    uuid: String,
    /// The highest load of each process that worked.
    pub busy_pct: BTreeMap<u32, u32>,
    pub looks: Vec<Look>,
}

pub struct Monitor {
    gauges: Gauges,
    pub log: Log,
    loads_until_us: u64,
    listed_at: Option<Ns>,
    /// It looks once in this many turns.
    stride: u64,
    turns: u64,
}

pub fn unix_ns() -> Ns {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_nanos() as Ns)
}

/// The server runs its clients' work, and so is no neighbour.
fn is_mps_server(pid: u32) -> bool {
    std::fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name.starts_with(b"nvidia-cuda-mps"))
}

impl Monitor {
    /// One for each card, and none without NVML: `check` says why.
    pub fn of_all_cards() -> Vec<Self> {
        let now_us = unix_ns().unsigned_abs() / 1000;
        let monitor = |gauges: Gauges| Self {
            log: Log { uuid: gauges.uuid.clone(), ..Log::default() },
            gauges,
            loads_until_us: now_us.saturating_sub(LOAD_PERIOD_US),
            listed_at: None,
            stride: 1,
            turns: 0,
        };
        Gauges::of_all_cards().into_iter().flatten().map(monitor).collect()
    }

    /// Lists the card's processes, and notes their loads.
    fn list_processes(&mut self) -> Option<Vec<u32>> {
        for load in self.gauges.loads_since(self.loads_until_us).into_iter().flatten() {
            self.loads_until_us = self.loads_until_us.max(load.unix_us);
            if load.sm_pct > 0 {
                let most = self.log.busy_pct.entry(load.pid).or_default();
                *most = load.sm_pct.min(100).max(*most);
            }
        }
        let mut pids = self.gauges.processes()?;
        pids.retain(|pid| !is_mps_server(*pid));
        Some(pids)
    }

    /// Returns whether the card's processes have changed.
    pub fn take_turn(&mut self, now: impl Fn() -> Ns) -> bool {
        self.turns += 1;
        if !self.turns.is_multiple_of(self.stride) {
            return false;
        }
        let vitals = self.gauges.vitals();
        let pids = if self.listed_at.is_some_and(|last| now() - last < LISTING_PERIOD_NS) {
            self.log.looks.last().and_then(|last| last.pids.clone())
        } else {
            self.listed_at = Some(now());
            self.list_processes()
        };
        let look = Look { time: now(), vitals, pids };
        let looks = &mut self.log.looks;
        let has_changed = looks.last().is_none_or(|last| last.pids != look.pids);
        if looks.len() == MOST_LOOKS {
            *looks = looks.iter().step_by(2).cloned().collect();
            self.stride *= 2;
        }
        looks.push(look);
        has_changed
    }
}

impl Log {
    pub fn is_of(&self, uuid: &str) -> bool {
        uuid_digits(&self.uuid) == uuid_digits(uuid)
    }

    pub fn vitals(&self) -> impl Iterator<Item = Vitals> {
        self.looks.iter().map(|look| look.vitals)
    }
}
