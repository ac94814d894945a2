//! Per device, on unions of intervals: span = compute + exposed communication + exposed copies + idle.
//! Time that was not recorded is no part of the span.

use super::mask::Mask;
use super::recorded::Resumptions;
use crate::model::*;
use serde::{Deserialize, Serialize};
use std::ops::Range as Span;

/// The length of a union of intervals that are added in order of their start.
#[derive(Clone, Copy, Debug)]
pub struct Union {
    pub until: Ns,
    pub total_ns: Ns,
}

impl Default for Union {
    fn default() -> Self {
        Self { until: Ns::MIN, total_ns: 0 }
    }
}

impl Union {
    /// Returns how much the interval adds.
    pub fn add(&mut self, start: Ns, end: Ns) -> Ns {
        let added = (end - start.max(self.until)).max(0);
        self.until = self.until.max(end);
        self.total_ns += added;
        added
    }
}

/// When each device runs any of `work`, which is in order of its start. The spans are in order and do not touch.
pub fn busy_spans<'a>(layer: &Layer, work: impl Iterator<Item = &'a Work>) -> Table<DeviceId, Vec<Span<Ns>>> {
    let mut spans = layer.devices.map(|_| Vec::<Span<Ns>>::new());
    for work in work {
        let own = &mut spans[layer.device_of(work)];
        match own.last_mut() {
            Some(last) if work.start <= last.end => last.end = last.end.max(work.end()),
            _ => own.push(work.start..work.end()),
        }
    }
    spans
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub device: u32,
    pub rank: Option<u32>,
    pub name: Option<String>,
    pub span_ns: Ns,
    pub busy_ns: Ns,
    pub compute_ns: Ns,
    /// Collectives outside compute.
    pub exposed_comm_ns: Ns,
    /// Copies and memsets outside any kernel.
    pub exposed_copy_ns: Ns,
    pub idle_ns: Ns,
}

impl Split {
    pub fn device_in(&self, layer: &Layer) -> Option<DeviceId> {
        let is_own = |device: &Device| device.rank == self.rank && device.index == self.device;
        layer.devices.iter().find(|(_, device)| is_own(device)).map(|(id, _)| id)
    }

    /// "rank 3", or "GPU 0" where there are no ranks.
    pub fn gpu_name(&self) -> String {
        self.rank.map_or_else(|| format!("GPU {}", self.device), |rank| format!("rank {rank}"))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Compute,
    Comm,
    Copy,
}

pub fn roles(layer: &Layer) -> Table<VariantId, Role> {
    layer.variants.map(|variant| match variant.activity {
        Activity::Kernel { kernel, .. } if layer.kernels[kernel].class == Class::Comm => Role::Comm,
        Activity::Kernel { .. } | Activity::Graph => Role::Compute,
        Activity::Copy { .. } | Activity::Memset { .. } => Role::Copy,
    })
}

/// What a device has run so far.
#[derive(Default)]
struct Sums {
    first_start: Option<Ns>,
    compute: Union,
    kernels: Union,
    all: Union,
    unrecorded_ns: Ns,
}

impl Sums {
    fn add(&mut self, work: &Work, role: Role, resumptions: &Resumptions) {
        if self.first_start.is_some() && self.all.until < work.start {
            self.unrecorded_ns += resumptions.idle_from(self.all.until, work) - self.all.until;
        }
        self.first_start.get_or_insert(work.start);
        self.all.add(work.start, work.end());
        if role != Role::Copy {
            self.kernels.add(work.start, work.end());
        }
        if role == Role::Compute {
            self.compute.add(work.start, work.end());
        }
    }

    fn split(&self, device: &Device) -> Option<Split> {
        let first_start = self.first_start?;
        let span_ns = self.all.until - first_start - self.unrecorded_ns;
        Some(Split {
            device: device.index,
            rank: device.rank,
            name: device.name.clone(),
            span_ns,
            busy_ns: self.all.total_ns,
            compute_ns: self.compute.total_ns,
            exposed_comm_ns: self.kernels.total_ns - self.compute.total_ns,
            exposed_copy_ns: self.all.total_ns - self.kernels.total_ns,
            idle_ns: span_ns - self.all.total_ns,
        })
    }
}

/// One split for each device with selected work.
pub fn splits(layer: &Layer, mask: &Mask) -> Vec<Split> {
    let roles = roles(layer);
    let resumptions = Resumptions::of(layer);
    let mut sums = layer.devices.map(|_| Sums::default());
    for work in mask.work(layer) {
        sums[layer.device_of(work)].add(work, roles[work.variant], &resumptions);
    }
    let mut splits: Vec<Split> =
        sums.iter().filter_map(|(id, sums)| sums.split(&layer.devices[id])).collect();
    splits.sort_by_key(|split| (split.rank, split.device));
    splits
}
