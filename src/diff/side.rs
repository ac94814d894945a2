//! One side of a comparison: the profiles of a session, a trace or a summary baseline.

use super::baseline::Baseline;
use super::both::{Both, Which};
use crate::analysis::mask::Filter;
use crate::analysis::profile::{Costs, Entry, Profile};
use crate::derive::{DERIVED_VERSION, StepChoice};
use crate::error::problem;
use crate::model::{Diagnostic, Kind, Warning};
use crate::query::{Inquiry, Need, Selection};
use crate::store::Session;
use anyhow::Result;
use std::collections::BTreeMap;

pub struct Side {
    pub name: String,
    pub meta: BTreeMap<String, String>,
    /// Each run's profile of each rank. Neither list is empty.
    pub runs: Vec<Vec<Profile>>,
    /// `focus`, `ignore` and `kind`, which apply to a profile, so that they serve summaries too.
    pub(super) names: Filter,
    /// Whether any filter leaves out a part of each step.
    pub(super) is_partial: bool,
    pub(super) derived_version: u32,
    warnings: Vec<Warning>,
}

fn step_tables(profile: &Profile) -> impl Iterator<Item = &Costs> {
    profile.kinds.iter().flat_map(|kind| &kind.processes)
}

fn name_filter(selection: &Selection) -> Filter {
    Filter {
        focus: selection.filter.focus.clone(),
        ignore: selection.filter.ignore.clone(),
        kind: selection.filter.kind.clone(),
        ..Filter::default()
    }
}

impl Side {
    pub fn of_session(session: &Session, selection: &Selection) -> Result<Self> {
        let filter = Filter { focus: Vec::new(), ignore: Vec::new(), kind: None, ..selection.filter.clone() };
        let inquiry = Inquiry::new(session, Selection { filter, ..selection.clone() }, None);
        let layers = inquiry.all_runs(inquiry.best_source(Need::Totals)?);
        layers.iter().for_each(|stored| inquiry.pass_on_warnings(stored));
        let runs = layers
            .chunk_by(|a, b| a.info.run == b.info.run)
            .map(|run| run.iter().map(|stored| inquiry.profile(stored)).collect());
        let runs = runs.collect::<Result<_>>()?;
        let side = Self {
            name: session.name.clone(),
            meta: session.meta.clone(),
            runs,
            names: name_filter(selection),
            is_partial: selection.filter.splits_steps(),
            derived_version: DERIVED_VERSION,
            warnings: inquiry.take_warnings(),
        };
        side.of_run(selection.run)
    }

    pub(super) fn of_baseline(
        Baseline { meta, steps, mut runs, derived_version, .. }: Baseline,
        name: &str,
        selection: &Selection,
    ) -> Result<Self> {
        let found = runs[0][0].steps().and_then(|found| found.region.clone());
        if selection.steps != steps && selection.steps != (StepChoice { region: found, ..steps }) {
            let hint = "Save it again with the same flags: `dbg gpu save NAME --summary --force --step REGION --skip N`.";
            return Err(problem(
                Diagnostic::SummaryOnly,
                format!("{name} is a summary baseline, saved with another --step or --skip"),
                hint,
            ));
        }
        let unserved = [
            ("--region", selection.filter.region.is_some()),
            ("--kind", selection.filter.kind.is_some() && derived_version == 0),
            ("--device", selection.filter.device.is_some()),
            ("--source", selection.source.is_some_and(|source| source != runs[0][0].source)),
        ];
        if let Some((flag, _)) = unserved.into_iter().find(|(_, is_given)| *is_given) {
            let hint = "Compare against the full session. For regions, a [[region]] rule in gate.toml works on summaries too.";
            return Err(problem(
                Diagnostic::SummaryOnly,
                format!("{name} is a summary baseline, which cannot serve {flag}"),
                hint,
            ));
        }
        for run in &mut runs {
            run.retain(|profile| selection.rank.is_none_or(|rank| rank == profile.rank.unwrap_or(0)));
        }
        if runs.iter().any(Vec::is_empty) {
            return Err(problem(Diagnostic::NoData, format!("{name} lacks that rank"), "Leave out --rank."));
        }
        let mut warnings = Vec::new();
        if derived_version != DERIVED_VERSION {
            let message = "Another release saved this summary, and may have told steps and warm-up in another way. \
                           If the verdict surprises you, save it again with `dbg gpu save NAME --summary --force`.";
            warnings.push(Warning::new(Diagnostic::OtherVersion, message));
        }
        let side = Self {
            name: name.to_owned(),
            meta,
            runs,
            names: name_filter(selection),
            is_partial: selection.filter.splits_steps(),
            derived_version,
            warnings,
        };
        side.of_run(selection.run)
    }

    fn of_run(mut self, run: Option<u32>) -> Result<Self> {
        let Some(run) = run.map(|run| run as usize) else { return Ok(self) };
        if !(1..=self.runs.len()).contains(&run) {
            let hint = format!("Its runs are 1 to {}.", self.runs.len());
            return Err(problem(Diagnostic::NoData, format!("{} has no run {run}", self.name), hint));
        }
        self.runs = vec![self.runs.swap_remove(run - 1)];
        Ok(self)
    }

    pub fn summarise(session: &Session, steps: StepChoice) -> Result<Baseline> {
        let side = Self::of_session(session, &Selection { steps: steps.clone(), ..Selection::default() })?;
        Ok(Baseline::new(side.meta, steps, side.runs))
    }

    pub fn profiles(&self) -> impl Iterator<Item = &Profile> + Clone {
        self.runs.iter().flatten()
    }

    /// Whether `names` leave any work, in the run or in its steady steps.
    pub(super) fn has_work(&self, names: &Filter, in_steps: bool) -> bool {
        self.profiles().any(|profile| {
            let is_work = |entry: &Entry| {
                let row = &profile.rows[entry.row];
                names.passes(&[&row.name, &row.short_name]) && entry.mean_ns() > 0.0
            };
            let has_any = |costs: &Costs| costs.entries.iter().any(is_work);
            if in_steps { step_tables(profile).any(has_any) } else { has_any(&profile.total) }
        })
    }

    /// Whether the data decides the size of a good part of the work in some kind of step.
    pub(super) fn has_varying_sizes(&self) -> bool {
        self.profiles().flat_map(step_tables).any(Costs::sizes_vary)
    }

    pub(super) fn has_lines(&self) -> bool {
        self.first().places.iter().any(|place| place.line.is_some())
    }

    pub(super) fn is_format_1(&self) -> bool {
        self.derived_version == 0
    }

    /// The main one first.
    fn kinds(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for kind in self.profiles().flat_map(|profile| &profile.kinds) {
            if !names.contains(&kind.kind.as_str()) {
                names.push(kind.kind.as_str());
            }
        }
        names
    }

    /// Each kind's name on each side, the base's main kind first. Main kinds without a namesake are one kind, unless
    /// both names say what the steps do: the others depend on the marks in the program and on the tool.
    pub(super) fn paired_kinds(sides: Both<&Self>) -> Vec<Both<Option<&str>>> {
        let mut names = sides.map(Self::kinds);
        let mut pairs = Vec::new();
        if let Some(mains) = names.as_ref().try_map(|names| names.first().copied())
            && Which::BOTH.all(|side| !names[side.other()].contains(&mains[side]))
            && !mains.all(|name| [Kind::TRAIN, Kind::EVAL, Kind::PREFILL, Kind::DECODE].contains(&name))
        {
            pairs.push(Which::BOTH.map(|side| Some(names[side].remove(0))));
        }
        for name in &names.base {
            pairs.push(Both { base: Some(*name), new: names.new.contains(name).then_some(*name) });
        }
        let added = names.new.iter().filter(|name| !names.base.contains(name));
        pairs.extend(added.map(|name| Both { base: None, new: Some(*name) }));
        pairs
    }

    pub(super) fn first(&self) -> &Profile {
        &self.runs[0][0]
    }

    pub(super) fn step_region(&self) -> Option<&str> {
        self.first().steps()?.region.as_deref()
    }

    pub(super) fn labelled_warnings(&self) -> impl Iterator<Item = Warning> {
        self.warnings
            .iter()
            .map(|warning| Warning::new(warning.code, format!("{}: {}", self.name, warning.message)))
    }
}
