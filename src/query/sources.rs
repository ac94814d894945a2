//! Picks the layers that answer a question: the best source that can, and its selected run and ranks.

use super::{Inquiry, Need, Selection};
use crate::error::problem;
use crate::model::{Coverage, Diagnostic, LayerInfo, Source, Warning};
use crate::store::StoredLayer;
use anyhow::Result;
use std::collections::BTreeSet;

impl<'a> Inquiry<'a> {
    /// Whether any layer of the session meets `need`.
    pub fn has(&self, need: Need) -> bool {
        self.infos().any(|info| need.is_met(&info.coverage))
    }

    fn infos(&self) -> impl Iterator<Item = &'a LayerInfo> {
        self.session.layers.iter().map(|stored| &stored.info)
    }

    fn check_rank(&self) -> Result<()> {
        let Some(rank) = self.selection.rank else { return Ok(()) };
        let ranks: BTreeSet<u32> = self.infos().map(|info| info.rank.unwrap_or(0)).collect();
        if ranks.contains(&rank) {
            return Ok(());
        }
        Err(problem(
            Diagnostic::NoData,
            format!("the session has no rank {rank}"),
            format!("Its ranks are {ranks:?}."),
        ))
    }

    fn unmet(&self, need: Need) -> anyhow::Error {
        let source = self.selection.source;
        let lacks_source = source.is_some_and(|source| self.infos().all(|info| info.source != source));
        let hint = if lacks_source {
            "`dbg gpu layers` lists its sources, and `dbg gpu collect --add --with TOOL -- COMMAND` adds one."
        } else {
            need.remedy()
        };
        let within = source.map(|source| format!(" from {source}")).unwrap_or_default();
        let message = format!("the session {} has no {}{within}", self.session.name, need.what());
        problem(Diagnostic::NoData, message, hint)
    }

    /// The sources that meet `need`, best first. There is at least one.
    pub fn sources(&self, need: Need) -> Result<Vec<Source>> {
        self.check_rank()?;
        let Selection { source, rank, filter, .. } = &self.selection;
        // Counters of a kernel hold for every rank that runs it.
        let is_selected = |info: &LayerInfo| {
            matches!(need, Need::Counters | Need::Profiled)
                || (source.is_none_or(|source| source == info.source)
                    && rank.is_none_or(|rank| rank == info.rank.unwrap_or(0)))
        };
        let able = self.infos().filter(|info| is_selected(info) && need.is_met(&info.coverage));
        let is_poor = |coverage: &Coverage| {
            let lacks_places = coverage.regions + coverage.operators + coverage.frames == 0;
            (filter.region.is_some() && lacks_places)
                || (need == Need::Operators && coverage.untimed_operators)
                || (need == Need::Memory && coverage.tensor_pools == 0)
        };
        let ranked: BTreeSet<(bool, Source)> =
            able.map(|info| (is_poor(&info.coverage), info.source)).collect();
        if ranked.is_empty() {
            return Err(self.unmet(need));
        }
        Ok(ranked.into_iter().map(|(_, source)| source).collect())
    }

    pub fn best_source(&self, need: Need) -> Result<Source> {
        Ok(self.sources(need)?[0])
    }

    /// The layers of a source that `--rank` selects, of every run.
    pub fn all_runs(&self, source: Source) -> Vec<&'a StoredLayer> {
        let of_source = || self.session.layers.iter().filter(move |stored| stored.info.source == source);
        let mut layers: Vec<_> = of_source().filter(|stored| self.selects_rank(stored.info.rank)).collect();
        if layers.is_empty() {
            layers.extend(of_source());
        }
        layers.sort_by_key(|stored| (stored.info.run, stored.info.rank));
        layers
    }

    /// The selected run's layers of a source, one for each rank. There is at least one.
    pub(super) fn layers(&self, source: Source) -> Result<Vec<&'a StoredLayer>> {
        let mut layers = self.all_runs(source);
        let runs = layers.last().map_or(0, |stored| stored.info.run);
        let has_repeats = self.infos().any(|info| info.run > 1);
        // Repeats of the timeline share the one run of counters or operators.
        let run = if runs > 1 || !has_repeats { self.selection.run.unwrap_or(runs) } else { runs };
        layers.retain(|stored| stored.info.run == run);
        if layers.is_empty() {
            return Err(problem(
                Diagnostic::NoData,
                format!("the session has no run {run} from {source}"),
                format!("Its runs are 1 to {runs}."),
            ));
        }
        Ok(layers)
    }

    /// Notes that the answer comes from `source`, and takes over the warnings of its layers.
    pub fn answer_from(&self, source: Source) -> Result<Vec<&'a StoredLayer>> {
        self.answered_by.set(self.answered_by.get().or(Some(source)));
        let layers = self.layers(source)?;
        layers.iter().for_each(|stored| self.pass_on_warnings(stored));
        let run = layers[0].info.run;
        if self.selection.run.is_none() && run > 1 {
            let message = format!("This is run {run}, the last of {run}. --run N picks another.");
            self.warn(Warning::new(Diagnostic::LastRun, message));
        }
        Ok(layers)
    }

    pub fn pass_on_warnings(&self, stored: &StoredLayer) {
        let info = &stored.info;
        let origin = match (self.session.layers.len(), info.rank) {
            (1, _) => String::new(),
            (_, Some(rank)) => format!("{} rank {rank}: ", info.source),
            (_, None) => format!("{}: ", info.source),
        };
        for warning in &info.warnings {
            self.warn(Warning::new(warning.code, format!("{origin}{}", warning.message)));
        }
    }
}
