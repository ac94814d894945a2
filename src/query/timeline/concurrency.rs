//! `concurrency`: how many pieces of work each device runs at once.

use crate::analysis::recorded::Resumptions;
use crate::model::*;
use crate::query::piece::Gpu;
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Serialize)]
pub struct Concurrency {
    pub devices: Listing<ConcurrencyRow>,
}

#[derive(Serialize)]
pub struct ConcurrencyRow {
    #[serde(flatten)]
    pub gpu: Gpu,
    pub streams: usize,
    pub span_ns: Ns,
    pub idle_ns: Ns,
    /// The time in which one piece of work runs, and two, and more.
    pub one_ns: Ns,
    pub two_ns: Ns,
    pub more_ns: Ns,
    pub most_at_once: usize,
    /// The mean number at once while the device is busy.
    pub mean_at_once: f64,
}

#[derive(Default)]
struct Sweep {
    now: Option<Ns>,
    ends: BinaryHeap<Reverse<Ns>>,
    at_depth: [Ns; 4],
    most: usize,
    work_ns: Ns,
    streams: usize,
}

impl Sweep {
    fn pass(&mut self, time: Ns) {
        self.at_depth[self.ends.len().min(3)] += time - self.now.unwrap_or(time);
        self.now = Some(time);
    }

    fn end_until(&mut self, time: Ns) {
        while let Some(Reverse(end)) = self.ends.peek().copied().filter(|end| end.0 <= time) {
            self.pass(end);
            self.ends.pop();
        }
    }

    fn add(&mut self, work: &Work, resumptions: &Resumptions) {
        self.end_until(work.start);
        if self.ends.is_empty() {
            self.now = self.now.map(|now| resumptions.idle_from(now, work));
        }
        self.pass(work.start);
        self.ends.push(Reverse(work.end()));
        self.most = self.most.max(self.ends.len());
        self.work_ns += work.duration;
    }
}

pub fn concurrency(inquiry: &Inquiry) -> Result<Concurrency> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let mut sweeps = layer.devices.map(|_| Sweep::default());
    let mut is_used = layer.lanes.map(|_| false);
    let resumptions = Resumptions::of(layer);
    for work in data.mask.work(layer) {
        let sweep = &mut sweeps[layer.device_of(work)];
        sweep.add(work, &resumptions);
        if !is_used[work.lane] {
            is_used[work.lane] = true;
            sweep.streams += 1;
        }
    }
    for sweep in sweeps.rows_mut() {
        sweep.end_until(Ns::MAX);
    }
    let rows = sweeps.iter().filter(|(_, sweep)| sweep.streams > 0).map(|(device, sweep)| {
        let [idle_ns, one_ns, two_ns, more_ns] = sweep.at_depth;
        let busy_ns = one_ns + two_ns + more_ns;
        ConcurrencyRow {
            gpu: Gpu::of(layer, device),
            streams: sweep.streams,
            span_ns: idle_ns + busy_ns,
            idle_ns,
            one_ns,
            two_ns,
            more_ns,
            most_at_once: sweep.most,
            mean_at_once: sweep.work_ns as f64 / busy_ns.max(1) as f64,
        }
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| row.gpu);
    Ok(Concurrency { devices: inquiry.list(rows) })
}
