//! `transfers`: copies by direction and by pinned or pageable memory, and the costliest by size and place.

use super::piece::{Names, Site};
use super::{Inquiry, Listing, Need};
use crate::model::*;
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Transfers {
    pub count: u64,
    pub bytes: u64,
    pub total_ns: Ns,
    pub routes: Vec<Flow>,
    pub transfers: Listing<Copies>,
}

#[derive(Clone, Serialize)]
pub struct Flow {
    pub kind: CopyKind,
    pub pageable: Option<bool>,
    pub count: u64,
    /// `None` where the tool gives no sizes.
    pub bytes: Option<u64>,
    pub total_ns: Ns,
    pub gb_s: Option<f64>,
    /// Means over the steady steps.
    pub count_per_step: Option<f64>,
    pub bytes_per_step: Option<f64>,
}

/// The copies of one size from one place.
#[derive(Serialize)]
pub struct Copies {
    #[serde(flatten)]
    pub flow: Flow,
    pub each_bytes: Option<u64>,
    #[serde(flatten)]
    pub site: Site,
}

#[derive(Default)]
struct Sum {
    count: u64,
    total_ns: Ns,
    /// Of the copies whose size is known, if any is.
    bytes: Option<u64>,
    sized_ns: Ns,
    steady_count: u64,
    steady_bytes: f64,
}

impl Sum {
    fn add(&mut self, tally: &Tally, each_bytes: Option<u64>, is_judged: bool) {
        self.count += tally.count;
        self.total_ns += tally.total_ns;
        let bytes = each_bytes.map(|each| each.saturating_mul(tally.count));
        if let Some(bytes) = bytes {
            self.bytes = Some(self.bytes.unwrap_or(0).saturating_add(bytes));
            self.sized_ns += tally.total_ns;
        }
        if is_judged {
            self.steady_count += tally.count;
            self.steady_bytes += bytes.unwrap_or(0) as f64;
        }
    }

    fn flow(&self, (kind, pageable): (CopyKind, Option<bool>), steps: Option<f64>) -> Flow {
        Flow {
            kind,
            pageable,
            count: self.count,
            bytes: self.bytes,
            total_ns: self.total_ns,
            gb_s: if self.sized_ns > 0 {
                self.bytes.map(|bytes| bytes as f64 / self.sized_ns as f64)
            } else {
                None
            },
            count_per_step: steps.map(|steps| self.steady_count as f64 / steps),
            bytes_per_step: self.bytes.and(steps).map(|steps| self.steady_bytes / steps),
        }
    }
}

pub fn transfers(inquiry: &Inquiry) -> Result<Transfers> {
    let data = inquiry.data(Need::Totals, Depth::Sums)?;
    if !inquiry.has(Need::Timeline) && data.layer.info.coverage.transfers == 0 {
        inquiry.sources(Need::Timeline)?;
    }
    let layer = &data.layer;
    let names = Names::grouped(&data.layer);
    let steps = inquiry.steady_steps(layer.info.source)?;
    let judged = data.mask.judged(layer);
    let mut routes = BTreeMap::<_, Sum>::new();
    let mut places = BTreeMap::<_, Sum>::new();
    for tally in data.mask.tallies(layer) {
        if let Activity::Copy { kind, pageable, bytes } = *layer.activity(tally.variant) {
            let is_judged = judged.admits(tally.standing);
            let route = (kind, pageable);
            routes.entry(route).or_default().add(tally, bytes, is_judged);
            let place = (route, bytes, names.site(tally.context));
            places.entry(place).or_default().add(tally, bytes, is_judged);
        }
    }
    let mut routes: Vec<Flow> = routes.into_iter().map(|(route, sum)| sum.flow(route, steps)).collect();
    routes.sort_by_key(|flow| std::cmp::Reverse(flow.total_ns));
    let mut places: Vec<_> = places.into_iter().collect();
    places.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.total_ns));
    let row = |((route, each_bytes, site), sum): (_, Sum)| Copies {
        flow: sum.flow(route, steps),
        each_bytes,
        site,
    };
    Ok(Transfers {
        count: routes.iter().map(|flow| flow.count).sum(),
        bytes: routes.iter().filter_map(|flow| flow.bytes).fold(0, u64::saturating_add),
        total_ns: routes.iter().map(|flow| flow.total_ns).sum(),
        routes,
        transfers: inquiry.list(places.into_iter().map(row)),
    })
}
