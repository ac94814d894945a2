//! Turns the spools of a run or a take into layers.

use super::cards::Watched;
use super::python;
use super::sites::{Cells, Namer};
use super::spool::{self, Spool};
use super::subject::Subject;
use crate::error::problem;
use crate::ingest::Builder;
use crate::model::{Diagnostic, Layer, LayerInfo, Warning};
use crate::progress::Progress;
use crate::session::Draft;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

pub struct Recording<'a> {
    pub subject: &'a Subject,
    /// Where its processes keep their own spools.
    pub folder: &'a Path,
    /// The folder of one take, if they are recorded in takes.
    pub take: Option<&'a Path>,
    /// For an error: what it is, and what to do if it holds no kernels.
    pub what: String,
    pub hint: &'a str,
    pub warnings: Vec<Warning>,
}

impl Recording<'_> {
    /// A layer for each rank that ran kernels.
    pub fn layers(self) -> Result<Vec<Layer>> {
        let Self { subject, folder, take, what, hint, warnings } = self;
        let (spools, cells) = match take {
            Some(take) => (Spool::of_take(folder, take)?, Cells::read(take)?),
            None => (Spool::all_in(folder)?, Cells::default()),
        };
        let bytes = spools.iter().map(|spool| spool.bytes).sum();
        let mut by_rank: BTreeMap<Option<u32>, Vec<Spool>> = BTreeMap::new();
        for spool in spools {
            by_rank.entry(spool.rank()).or_default().push(spool);
        }
        let mut layers = Vec::new();
        let mut refusals = Vec::new();
        let mut namer = Namer::new(subject, cells);
        Progress::during(bytes, |progress| {
            progress.stage("reading the recording");
            for (rank, spools) in by_rank {
                let mut builder = Builder::default();
                let mut info = LayerInfo { rank, ..subject.info.clone() };
                let failure =
                    spool::read(spools, &mut namer, &mut builder, &mut info, take.is_some(), progress)?;
                match builder.finish(info, &what, hint) {
                    Ok(mut layer) => {
                        // A window opens and closes in the middle of a launch. Real losses have warnings of their own.
                        layer.info.warnings.retain(|warning| warning.code != Diagnostic::MissingEnds);
                        layer.info.warnings.extend(failure.map(|error| {
                            Warning::new(
                                Diagnostic::DroppedRecords,
                                format!("A process was not recorded: {error}."),
                            )
                        }));
                        layers.push(layer);
                    }
                    Err(error) => refusals.push((rank, failure.unwrap_or(error))),
                }
            }
            anyhow::Ok(())
        })?;
        let Some(first) = layers.first_mut() else {
            let never_started = || {
                problem(
                    Diagnostic::NoKernels,
                    format!("{what} holds no GPU kernels: no process started CUDA"),
                    hint,
                )
            };
            return Err(refusals.pop().map_or_else(never_started, |(_, error)| error));
        };
        // A launcher has no rank and no kernels, which is as it should be.
        let ranks_without = refusals.iter().filter_map(|(rank, error)| {
            Some(Warning::new(Diagnostic::RankMissing, format!("Rank {}: {error}", (*rank)?)))
        });
        first.info.warnings.extend(ranks_without.chain(python::notes(folder)?).chain(warnings));
        Ok(layers)
    }

    /// Makes a take the whole of a session.
    pub fn add_to(self, watched: Watched, draft: &mut Draft) -> Result<()> {
        let subject = self.subject;
        let mut layers = self.layers()?;
        watched.attach_to(&mut layers);
        for mut layer in layers {
            crate::live::attach_cached_ceilings(&mut layer);
            draft.add(layer)?;
        }
        subject.provenance.iter().try_for_each(|(key, value)| draft.set_meta(key, value))?;
        draft.set_recorded_here()?;
        draft.set_meta("status", "ok")
    }
}
