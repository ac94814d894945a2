//! `fuse`: sequences of light kernels that run back to back.

use super::small::SMALL_NS;
use crate::analysis::findings::chains;
use crate::model::*;
use crate::query::piece::{Name, Names, Site};
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct Fusions {
    pub saving_ns: Ns,
    pub chains: Listing<ChainRow>,
}

#[derive(Serialize)]
pub struct ChainRow {
    /// The time of all but the longest kernel of each occurrence.
    pub saving_ns: Ns,
    pub total_ns: Ns,
    /// The time between its kernels, which fusing would win too.
    pub gaps_ns: Ns,
    pub occurrences: u64,
    #[serde(flatten)]
    pub site: Site,
    pub kernels: Vec<Name>,
}

pub fn fuse(inquiry: &Inquiry) -> Result<Fusions> {
    let data = inquiry.data(Need::Timeline, Depth::Events)?;
    let layer = &data.layer;
    let names = Names::grouped(&data.layer);
    let chains = chains(layer, &data.mask, |at, kernel| match kernel.class {
        Class::Elementwise | Class::Foreach => true,
        Class::Matmul | Class::Attention | Class::Conv | Class::Comm | Class::Fft | Class::Sort => false,
        _ => layer.events.work[at].duration < SMALL_NS,
    });
    let shorts: Table<KernelId, Name> = layer.kernels.map(|kernel| kernel.short.as_str().into());
    let rows = chains.iter().map(|chain| ChainRow {
        saving_ns: chain.saving_ns,
        total_ns: chain.total_ns,
        gaps_ns: chain.gaps_ns,
        occurrences: chain.occurrences,
        site: names.site(chain.context),
        kernels: chain.kernels.iter().map(|kernel| shorts[*kernel].clone()).collect(),
    });
    Ok(Fusions { saving_ns: chains.iter().map(|chain| chain.saving_ns).sum(), chains: inquiry.list(rows) })
}
