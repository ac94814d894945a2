//! The rows of `kernels`, each with the distribution of its launches' durations.

use crate::model::*;
use crate::query::kernels::{KernelRow, kernels};
use crate::query::{Data, Inquiry};
use crate::stats::{quantile, sorted};
use crate::text::elided;
use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

const MOST_KERNELS: usize = 1_000;
/// All full names together. PyTorch's longest has 700 characters, and a program has about a hundred.
const NAMES_WIDTH: usize = 600_000;
const SHORT_NAME_WIDTH: usize = 120;
const BINS: usize = 24;
/// The bins span at least this factor, so that a steady kernel shows as one spike and not as its noise.
const LEAST_RANGE: f64 = 1.5;

#[derive(Serialize)]
pub struct KernelTable {
    rows: Vec<Row>,
    left_out: usize,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    totals: KernelRow,
    spread: Option<Spread>,
}

#[derive(Serialize)]
struct Spread {
    min_ns: Ns,
    median_ns: Ns,
    p95_ns: Ns,
    max_ns: Ns,
    /// Launches in equal steps of the logarithm of their duration, over `bins_ns`.
    bins: [u32; BINS],
    bins_ns: [Ns; 2],
    /// When the longest began, on the layer's clock.
    slowest_at_ns: Ns,
}

fn spread(launches: &[&Work]) -> Option<Spread> {
    let durations = sorted(launches.iter().map(|work| work.duration as f64));
    let at = |share| quantile(&durations, share).map(|ns| ns.round() as Ns);
    let shortest = durations.first()?.ln_1p();
    let longest = durations.last()?.ln_1p();
    let range = (longest - shortest).max(LEAST_RANGE.ln());
    let low = (shortest + longest - range) / 2.0;
    let mut bins = [0; BINS];
    for duration in &durations {
        bins[(((duration.ln_1p() - low) / range * BINS as f64) as usize).min(BINS - 1)] += 1;
    }
    let bins_ns = [low, low + range].map(|end| end.exp_m1().round() as Ns);
    let slowest_at_ns = launches.iter().max_by_key(|work| work.duration)?.start;
    Some(Spread {
        min_ns: at(0.0)?,
        median_ns: at(0.5)?,
        p95_ns: at(0.95)?,
        max_ns: at(1.0)?,
        bins,
        bins_ns,
        slowest_at_ns,
    })
}

/// `events` must be of the source that gives the totals.
pub fn kernel_table(inquiry: &Inquiry, events: Option<&Data>) -> Result<KernelTable> {
    let mut by_name: FxHashMap<&str, Vec<&Work>> = FxHashMap::default();
    if let Some(Data { layer, mask }) = events {
        let mut launches = layer.kernels.map(|_| Vec::new());
        for work in mask.work(layer) {
            if let Some(kernel) = layer.activity(work.variant).kernel() {
                launches[kernel].push(work);
            }
        }
        let names = layer.kernels.rows().iter().map(|kernel| kernel.name.as_str());
        by_name.extend(names.zip(launches.rows_mut().iter_mut().map(std::mem::take)));
    }
    let all = kernels(inquiry, None)?.kernels;
    let shown = all.len().min(MOST_KERNELS);
    let row = |totals: &KernelRow| Row {
        spread: by_name.get(totals.name.as_str()).and_then(|launches| spread(launches)),
        totals: KernelRow {
            name: elided(&totals.name, NAMES_WIDTH / shown),
            short_name: elided(&totals.short_name, SHORT_NAME_WIDTH),
            ..totals.clone()
        },
    };
    Ok(KernelTable { rows: all[..shown].iter().map(row).collect(), left_out: all.len() + all.more - shown })
}
