//! Per device, on unions of intervals: span = compute + exposed communication + exposed copies + idle.

use super::mask::Mask;
use crate::model::*;
use serde::{Deserialize, Serialize};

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
        (self.until, self.total_ns) = (self.until.max(end), self.total_ns + added);
        added
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Split {
    pub device: u32,
    pub rank: Option<u32>,
    pub name: Option<String>,
    pub span_ns: Ns,
    pub busy_ns: Ns,
    pub compute_ns: Ns,
    /// NCCL and RCCL kernels outside compute.
    pub exposed_comm_ns: Ns,
    /// Copies and memsets outside any kernel.
    pub exposed_copy_ns: Ns,
    pub idle_ns: Ns,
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

/// One split for each device with selected work.
pub fn splits(layer: &Layer, mask: &Mask) -> Vec<Split> {
    let roles = roles(layer);
    // The first start, and the unions of compute, of all kernels, and of everything.
    let mut devices = layer.devices.map(|_| (None, [Union::default(); 3]));
    for work in mask.work(layer) {
        let (first, unions) = &mut devices[layer.device_of(work)];
        first.get_or_insert(work.start);
        for union in &mut unions[roles[work.variant] as usize..] {
            union.add(work.start, work.end());
        }
    }
    let split = |(id, (first, [compute, kernels, all])): (DeviceId, &(Option<Ns>, [Union; 3]))| {
        let (device, span_ns) = (&layer.devices[id], all.until - (*first)?);
        Some(Split {
            device: device.index,
            rank: device.rank,
            name: device.name.clone(),
            span_ns,
            busy_ns: all.total_ns,
            compute_ns: compute.total_ns,
            exposed_comm_ns: kernels.total_ns - compute.total_ns,
            exposed_copy_ns: all.total_ns - kernels.total_ns,
            idle_ns: span_ns - all.total_ns,
        })
    };
    let mut splits: Vec<Split> =
        devices.iter().filter(|(_, device)| device.0.is_some()).filter_map(split).collect();
    splits.sort_by_key(|split| (split.rank, split.device));
    splits
}
