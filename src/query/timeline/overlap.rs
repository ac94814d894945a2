//! `overlap`: how much of each device's copies and collectives runs beside other work.

use crate::analysis::split::{Role, Split, Union, roles, splits};
use crate::model::*;
use crate::query::piece::Gpu;
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;

use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Overlap {
    pub devices: Listing<OverlapRow>,
}

#[derive(Serialize)]
pub struct OverlapRow {
    #[serde(flatten)]
    pub split: Split,
    /// The time in which a copy or a memset runs.
    pub copy_ns: Ns,
    pub hidden_copy_pct: Option<f64>,
    pub comm_ns: Ns,
    pub hidden_comm_pct: Option<f64>,
}

pub fn overlap(inquiry: &Inquiry) -> Result<Overlap> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let roles = roles(&data.layer);
    let mut unions = layer.devices.map(|_| [Union::default(); 3]);
    for work in data.mask.work(layer) {
        unions[layer.device_of(work)][roles[work.variant] as usize].add(work.start, work.end());
    }
    let unions: BTreeMap<_, _> = unions.iter().map(|(id, unions)| (Gpu::of(layer, id), unions)).collect();
    let row = |split: Split| {
        let own = unions.get(&Gpu::from(&split));
        let [copy_ns, comm_ns] =
            [Role::Copy, Role::Comm].map(|role| own.map_or(0, |own| own[role as usize].total_ns));
        let hidden = |ns: Ns, exposed_ns: Ns| (ns > 0).then(|| share(ns - exposed_ns, ns));
        OverlapRow {
            copy_ns,
            hidden_copy_pct: hidden(copy_ns, split.exposed_copy_ns),
            comm_ns,
            hidden_comm_pct: hidden(comm_ns, split.exposed_comm_ns),
            split,
        }
    };
    Ok(Overlap { devices: inquiry.list(splits(layer, &data.mask).into_iter().map(row)) })
}
