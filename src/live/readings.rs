//! Makes a layer's readings of the cards' logs, and tells the program's processes from their neighbours.

use super::monitor::{Log, Look};
use crate::model::*;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The program's processes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Own {
    pub pids: BTreeSet<u32>,
    /// How many of them may have used CUDA at once.
    pub most_at_once: usize,
    /// When the first of them started, on the clock of the logs.
    pub started: Option<Ns>,
}

impl Log {
    fn was_there_before(&self, pid: u32, own: &Own) -> bool {
        let Some(first) = self.looks.first() else { return false };
        let is_before = own.started.is_some_and(|started| first.time < started);
        is_before && first.pids.as_ref().is_some_and(|pids| pids.contains(&pid))
    }

    /// In a container the driver may give the host's ids, of which none is the program's. Neighbours are then those
    /// that were there before it, or as many as it cannot account for.
    fn neighbours(&self, pids: &[u32], own: &Own, knows_ids: bool) -> Neighbours {
        let is_stranger =
            |pid: &&u32| if knows_ids { !own.pids.contains(pid) } else { self.was_there_before(**pid, own) };
        let strangers: BTreeSet<&u32> = pids.iter().filter(is_stranger).collect();
        let surplus = if knows_ids { 0 } else { pids.len().saturating_sub(own.most_at_once) };
        let busy_pct = strangers.iter().map(|pid| self.busy_pct.get(pid).copied().unwrap_or(0)).max();
        // A driver that names no busy process, not even the program, does not tell.
        let are_surely_idle = !self.busy_pct.is_empty() && surplus <= strangers.len();
        Neighbours {
            count: strangers.len().max(surplus) as u32,
            busy_pct: busy_pct.filter(|pct| *pct > 0 || are_surely_idle),
        }
    }

    fn readings(&self, device: DeviceId, own: &Own, origin: Ns) -> Vec<Reading> {
        let mut listed = self.looks.iter().flat_map(|look| look.pids.iter().flatten());
        let knows_ids = listed.any(|pid| own.pids.contains(pid));
        let reading = |look: &Look| Reading {
            time: look.time - origin,
            device,
            vitals: look.vitals,
            neighbours: look.pids.as_ref().map(|pids| self.neighbours(pids, own, knows_ids)),
        };
        self.looks.iter().map(reading).collect()
    }
}

fn neighbours_of_work(layer: &Layer, device: DeviceId, readings: &[Reading]) -> Option<Neighbours> {
    let span = Work::span(layer.events.work.iter().filter(|work| layer.device_of(work) == device))?;
    Reading::neighbours_around(&Vec::from_iter(readings), &span).filter(|own| own.count > 0)
}

fn note_neighbours(layer: &mut Layer, device: DeviceId, neighbours: Neighbours) {
    let consequence = if neighbours.may_disturb() {
        "Processes take turns on a card, so kernels may seem slower and the GPU idle. nvidia-smi lists them."
    } else {
        "That costs memory, and no time."
    };
    let label = layer.devices[device].label();
    let message = format!("{label} was shared with {}. {consequence}", neighbours.phrase());
    layer.info.warnings.push(Warning::new(Diagnostic::SharedGpu, message));
    // A kernel that is interrupted seems to run on, and would be given the neighbour's loads.
    let samples = &mut layer.events.counter_samples;
    if neighbours.are_busy() && samples.iter().any(|sample| sample.device == device) {
        samples.retain(|sample| sample.device != device);
        layer.info.coverage.counter_samples = samples.len() as u64;
        let message =
            format!("The samples of {label} were left out, since they count the other processes' work too.");
        layer.info.warnings.push(Warning::new(Diagnostic::LostSamples, message));
    }
}

/// Gives a layer the readings of its cards. `origin` is the layer's time 0 on the clock of the logs.
pub fn attach_readings(layer: &mut Layer, logs: &[Log], own: &Own, origin: Ns) {
    for (id, device) in layer.devices.clone().iter() {
        let log = match (&device.uuid, logs) {
            (Some(uuid), _) => logs.iter().find(|log| log.is_of(uuid)),
            (None, [only]) => Some(only),
            (None, _) => None,
        };
        let Some(log) = log else { continue };
        let readings = log.readings(id, own, origin);
        if let Some(neighbours) = neighbours_of_work(layer, id, &readings) {
            note_neighbours(layer, id, neighbours);
        }
        layer.events.readings.extend(readings);
    }
    layer.events.readings.sort_by_key(|reading| reading.time);
}
