//! `layers`: what each layer holds, and whether the layers are of one program.

use super::partners::match_layers;
use super::{Inquiry, Need, kernels};
use crate::model::*;

use crate::store::Depth;
use crate::units::{counted, share};
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

/// Tools see a few kernels more or less (start-up, autotuning). Most of them differing means another program.
const MISMATCH_PCT: f64 = 50.0;

#[derive(Serialize)]
pub struct Layers {
    pub layers: Vec<LayerRow>,
    pub failures: Vec<Failure>,
}

#[derive(Serialize)]
pub struct LayerRow {
    pub id: i64,
    pub source: Source,
    pub run: u32,
    pub rank: Option<u32>,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// Those of its kernels that the timeline lacks.
    pub unmatched_kernels: usize,
    /// Those of the unmatched that several of the timeline's would fit.
    pub ambiguous_kernels: Vec<String>,
    /// The share of the timeline's kernel time that is in kernels which this layer has.
    pub covers_pct: f64,
    pub file: Option<String>,
    pub command: Option<String>,
    pub target_hash: Option<String>,
    pub collected_at: Option<String>,
    pub collection_secs: Option<f64>,
}

/// Describes every layer. Warns of what each lost, of failed phases, and of layers that do not belong together.
pub fn layers(inquiry: &Inquiry) -> Result<Layers> {
    let session = inquiry.session;
    let main_source = inquiry.best_source(Need::Anything)?;
    let has_others = session.layers.iter().any(|stored| stored.info.source != main_source);
    let main = has_others.then(|| inquiry.peek(main_source, Depth::Sums)).transpose()?;
    let mut layers = Vec::new();
    for stored in &session.layers {
        inquiry.pass_on_warnings(stored);
        let info = stored.info.clone();
        let mut row = LayerRow {
            id: stored.id,
            source: info.source,
            run: info.run,
            rank: info.rank,
            coverage: info.coverage,
            unmatched_kernels: 0,
            ambiguous_kernels: Vec::new(),
            covers_pct: 100.0,
            file: info.file,
            command: info.command,
            target_hash: info.target_hash,
            collected_at: info.collected_at,
            collection_secs: info.collection_secs,
        };
        if let Some(main) = main.as_ref()
            && row.source != main_source
            && row.source != Source::Snapshot
        {
            compare(inquiry, &mut row, &session.load(stored, Depth::Sums)?, main);
        }
        layers.push(row);
    }
    if layers.iter().filter_map(|row| row.target_hash.as_ref()).collect::<BTreeSet<_>>().len() > 1 {
        let message = "The target changed between the layers, so they may not describe the same code. Collect them anew.";
        inquiry.warn(Warning::new(Diagnostic::TargetChanged, message));
    }
    for failure in &session.failures {
        let cause = failure.error.lines().next().unwrap_or_default();
        let message = format!("The {} phase failed: {cause}", failure.phase);
        inquiry.warn(Warning::new(Diagnostic::PhaseFailed, message));
    }
    Ok(Layers { layers, failures: session.failures.clone() })
}

fn compare(inquiry: &Inquiry, row: &mut LayerRow, own: &Layer, main: &Layer) {
    let matches = match_layers(own, main);
    let matched: BTreeSet<usize> = matches.partner.iter().flatten().copied().collect();
    let sums = kernels::sums(main, main.derived.tallies.iter());
    let covered_ns =
        sums.iter().filter(|sum| matched.contains(&sum.id.index())).map(|sum| sum.total_ns).sum();
    row.covers_pct = share(covered_ns, sums.iter().map(|sum| sum.total_ns).sum());
    row.unmatched_kernels = own.kernels.len() - matched.len();
    row.ambiguous_kernels = matches.ambiguous.iter().map(|at| own.kernels.rows()[*at].name.clone()).collect();

    let source = row.source;
    let main_source = main.info.source;
    let absent = row.unmatched_kernels - matches.ambiguous.len();
    if share(absent as i64, own.kernels.len() as i64) > MISMATCH_PCT {
        let message = format!(
            "{absent} of the {source} layer's {} are not in the {main_source} layer. They seem to come from different programs.",
            counted(own.kernels.len() as u64, "kernel")
        );
        inquiry.warn(Warning::new(Diagnostic::LayerMismatch, message));
    }
    if let Some(at) = matches.ambiguous.first() {
        let message = format!(
            "{} of the {source} layer (such as {}) could each be several of {main_source}'s, and stay unmatched. \
             Record with whole names (ncu --rename-kernels 0).",
            counted(matches.ambiguous.len() as u64, "kernel"),
            own.kernels.rows()[*at].short
        );
        inquiry.warn(Warning::new(Diagnostic::AmbiguousKernels, message));
    }
}
