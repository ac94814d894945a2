//! One question to one session: what it is about, and the warnings that answering it gathers.
//! `sources` picks the layers that can answer it, `data` reads them, and `digests` reads what was stored with them.

use super::{Listing, Need};
use crate::analysis::mask::{Filter, Mask};
use crate::analysis::recorded::{lead_in_ns, unrecorded_wait_ns};
use crate::derive::StepChoice;
use crate::model::{Diagnostic, Layer, Source, Warning};
use crate::store::Session;
use crate::units::time;
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

/// The part of a session that a question is about.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub filter: Filter,
    pub rank: Option<u32>,
    /// The last run, unless given.
    pub run: Option<u32>,
    /// The best source that can answer, unless given.
    pub source: Option<Source>,
    pub steps: StepChoice,
}

pub struct Inquiry<'a> {
    pub session: &'a Session,
    pub selection: Selection,
    pub limit: Option<usize>,
    /// Of the selected ranks, only these.
    some_ranks: Option<BTreeSet<u32>>,
    warnings: RefCell<Vec<Warning>>,
    pub(super) answered_by: Cell<Option<Source>>,
    /// The texts by which the question names regions.
    pub(super) region_texts: RefCell<Vec<String>>,
}

impl<'a> Inquiry<'a> {
    pub fn new(session: &'a Session, selection: Selection, limit: Option<usize>) -> Self {
        let region_texts = Vec::from_iter(selection.filter.region.clone()).into();
        Self {
            session,
            selection,
            limit,
            region_texts,
            some_ranks: None,
            warnings: RefCell::default(),
            answered_by: Cell::default(),
        }
    }

    /// Another question about the same work, with warnings of its own.
    pub fn with_limit(&self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self.of_ranks(self.some_ranks.clone()) }
    }

    /// Another question, about only some of the selected ranks.
    pub fn of_ranks(&self, some_ranks: Option<BTreeSet<u32>>) -> Self {
        Self { some_ranks, ..Self::new(self.session, self.selection.clone(), self.limit) }
    }

    pub fn selects_rank(&self, rank: Option<u32>) -> bool {
        let rank = rank.unwrap_or(0);
        self.selection.rank.is_none_or(|selected| selected == rank)
            && self.some_ranks.as_ref().is_none_or(|ranks| ranks.contains(&rank))
    }

    pub fn warn(&self, warning: Warning) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    /// Warns that a part of the answer is missing for want of `need`.
    pub fn warn_partial(&self, need: Need) {
        let message = format!("The session has no {}. {}", need.what(), need.remedy());
        self.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }

    /// For an answer that names lines of `layer`.
    pub fn note_definition_lines(&self, layer: &Layer) {
        if layer.has_definition_lines() && layer.info.coverage.frames > 0 {
            let message = "PyTorch's profiler gives the line where a function is defined, not the line that ran. \
                           `dbg gpu collect -- COMMAND` records that.";
            self.warn(Warning::new(Diagnostic::DefinitionLines, message));
        }
    }

    /// For an answer about idle time. That of a whole trace runs from its first work, whatever came before.
    pub fn note_start_of_trace(&self, layer: &Layer, mask: &Mask) {
        if mask.selects_steps() {
            return;
        }
        let warn = |message| self.warn(Warning::new(Diagnostic::PartialAnswer, message));
        if let Some(ns) = lead_in_ns(layer) {
            warn(format!(
                "The first step also idles for {} before any work. --steady counts that.",
                time(ns)
            ));
        }
        if let Some(ns) = unrecorded_wait_ns(layer) {
            warn(format!(
                "{} of this is a wait behind work that the trace lacks. --steady leaves that out.",
                time(ns)
            ));
        }
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        self.warnings.take()
    }

    /// The source of the first data that was used.
    pub fn answered_by(&self) -> Option<Source> {
        self.answered_by.get()
    }

    pub fn list<T>(&self, rows: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Listing<T> {
        Listing::new(rows, self.limit)
    }
}
