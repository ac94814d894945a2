//! Pairs each kind of step with its own kind, and says how often each comes.

use super::basis::Basis;
use super::both::{Both, Which};
use super::config::Config;
use super::report::{Cause, CauseKind, Change};
use super::sheet::{Part, Sheet, Terms};
use super::side::Side;
use crate::analysis::profile::{KindProfile, Profile, Rhythm};
use crate::stats::mean;

/// A kind of step on one side.
pub struct OwnKind<'a> {
    /// Of each rank and run that has the kind.
    pub profiles: Vec<&'a KindProfile>,
    /// The parts of each run that has steady steps of it.
    pub runs: Vec<Vec<Part<'a>>>,
    is_main: bool,
}

/// A kind of step on both sides, or else the whole runs.
pub struct Pair<'a> {
    /// `None` for the whole runs.
    pub name: Option<&'a str>,
    pub sides: Both<OwnKind<'a>>,
}

impl<'a> OwnKind<'a> {
    fn of(side: &'a Side, name: Option<&str>) -> Self {
        let parts = |profile: &'a Profile| {
            let tables =
                name.and_then(|name| profile.kind(name)).into_iter().flat_map(|kind| &kind.processes);
            tables.map(move |costs| Part { profile, costs })
        };
        let runs = side.runs.iter().map(|ranks| Vec::from_iter(ranks.iter().flat_map(parts)));
        Self {
            profiles: side.profiles().filter_map(|profile| profile.kind(name?)).collect(),
            runs: runs.filter(|parts| !parts.is_empty()).collect(),
            is_main: side.first().kinds.first().is_some_and(|main| Some(main.kind.as_str()) == name),
        }
    }

    fn whole(side: &'a Side) -> Self {
        let parts = |ranks: &'a Vec<Profile>| {
            ranks.iter().map(|profile| Part { profile, costs: &profile.total }).collect()
        };
        Self { profiles: Vec::new(), runs: side.runs.iter().map(parts).collect(), is_main: true }
    }

    /// Its steps in a process. A whole run is one.
    pub fn count(&self) -> f64 {
        mean(&Vec::from_iter(self.profiles.iter().map(|kind| kind.count as f64)))
            .unwrap_or(self.runs.len().min(1) as f64)
    }
}

pub fn pairs(sides: Both<&Side>, basis: Basis) -> Vec<Pair<'_>> {
    if basis != Basis::Step {
        return vec![Pair { name: None, sides: sides.map(OwnKind::whole) }];
    }
    let pair = |names: Both<Option<_>>| Pair {
        name: names.new.or(names.base),
        sides: sides.zip(names).map(|(side, name)| OwnKind::of(side, name)),
    };
    Side::paired_kinds(sides).into_iter().map(pair).collect()
}

impl<'a> Pair<'a> {
    pub fn is_named(&self, name: &str) -> bool {
        self.sides.as_ref().any(|own| own.profiles.iter().any(|kind| kind.kind.eq_ignore_ascii_case(name)))
    }

    pub fn is_main(&self) -> bool {
        self.sides.as_ref().all(|own| own.is_main)
    }

    /// Whether both have steady steps of the kind.
    pub fn is_on_both_sides(&self) -> bool {
        self.sides.as_ref().all(|own| !own.runs.is_empty())
    }

    fn is_traffic(&self) -> bool {
        self.sides.as_ref().any(|own| own.profiles.iter().any(|kind| kind.is_traffic()))
    }

    pub fn sheet(&self, terms: &'a Terms<'a>) -> Option<Sheet<'a>> {
        let runs = self.sides.as_ref().map(|own| own.runs.as_slice());
        self.is_on_both_sides().then(|| Sheet::new(terms, runs, self.is_traffic()))
    }

    /// One side against itself, which gives its figures as it ran.
    pub fn sheet_of(&self, side: Which, terms: &'a Terms<'a>) -> Option<Sheet<'a>> {
        let runs = self.sides[side].runs.as_slice();
        (!runs.is_empty()).then(|| Sheet::of_one_side(terms, side, runs))
    }

    /// Its steps per step of the main kind, if the runs show that this changed.
    fn rates(&self, main: &Pair) -> Option<Both<f64>> {
        let rhythms = Which::BOTH.map(|side| {
            let own: Vec<Rhythm> = self.sides[side].profiles.iter().map(|kind| kind.rhythm).collect();
            Rhythm::joint(&own).unwrap_or(Rhythm::absent(main.sides[side].count() as usize))
        });
        let rounds =
            self.sides.as_ref().map(|own| own.profiles.iter().map(|kind| kind.round).max().unwrap_or(0));
        // The end of a recording can cut a round short, but only the last.
        let has_other_rounds =
            rounds.differ() && rhythms[rounds.map(|steps| steps as f64).larger().other()].longest.is_some();
        let rates = rhythms.map(|own| own.rate);
        let paces = if rhythms.base.differs_from(&rhythms.new) {
            rates
        } else if has_other_rounds {
            rates.map(|_| rates.least())
        } else {
            return None;
        };
        Some(paces.zip(rounds).map(|(pace, steps)| pace * steps as f64))
    }

    /// What it costs a step of `main`, of `main_ns`, that this kind comes more or less often. A step of it takes `own_ns`.
    pub fn frequency(&self, main: &Pair, own_ns: f64, main_ns: f64, config: &Config) -> Option<Cause> {
        if self.is_traffic() || main.is_traffic() {
            return None;
        }
        let rates = self.rates(main)?;
        let ns = rates.map(|rate| rate * own_ns);
        let cause =
            Cause::plain(CauseKind::Frequency, format!("{} steps", self.name?), Change::rounded(ns), true);
        config.has_moved(ns.map(|ns| ns + main_ns)).then(|| cause.with_counts(rates))
    }
}
