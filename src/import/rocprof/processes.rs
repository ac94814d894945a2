//! The recordings of one input, and the ranks that they make.

use super::recording::Recording;
use crate::error::code_and_hint;
use crate::import::Trace;
use crate::limits;
use crate::model::{Diagnostic, LayerInfo, Source, Warning};
use anyhow::Result;
use std::collections::BTreeMap;

/// The processes of one input, by whatever tells them apart there.
pub struct Processes<K> {
    recordings: BTreeMap<K, Recording>,
    pub warnings: Vec<Warning>,
}

impl<K: Ord> Processes<K> {
    pub fn new() -> Self {
        Self { recordings: BTreeMap::new(), warnings: Vec::new() }
    }

    pub fn get(&mut self, key: K) -> Result<&mut Recording> {
        if self.recordings.len() >= limits::PROCESSES && !self.recordings.contains_key(&key) {
            return Err(limits::exceeded("the number of processes", limits::PROCESSES));
        }
        Ok(self.recordings.entry(key).or_default())
    }

    /// A run that is given the name of an earlier one leaves those of its files that it does not write itself.
    pub fn forget_other_runs(&mut self) {
        let message = "Some files of this name are from another time than the kernels, and were left out. \
                       They may be those of an earlier run.";
        for recording in self.recordings.values_mut() {
            if recording.forget_other_runs() {
                self.warnings.push(Warning::new(Diagnostic::LayerMismatch, message));
            }
        }
        self.warnings.dedup();
    }

    /// A layer for each process that ran kernels. If there are several they are ranks, in order of their ids.
    pub fn finish(self, what: &str) -> Result<Trace> {
        let mut recordings: Vec<Recording> = self.recordings.into_values().collect();
        recordings.sort_by_key(|recording| recording.pid);
        let info = LayerInfo { warnings: self.warnings, ..LayerInfo::new(Source::Rocprof) };
        let mut layers = Vec::new();
        let mut without_work = None;
        for recording in recordings {
            match recording.finish(info.clone(), what) {
                Ok(layer) => layers.push(layer),
                Err(error) if code_and_hint(&error).0 == Diagnostic::NoKernels => without_work = Some(error),
                Err(error) => return Err(error),
            }
        }
        match (layers.len(), without_work) {
            (0, Some(error)) => return Err(error),
            (0, None) => layers.push(Recording::default().finish(info, what)?),
            (1, _) => {}
            _ => layers.iter_mut().zip(0..).for_each(|(layer, rank)| layer.set_rank(Some(rank))),
        }
        Ok(layers.into())
    }
}
