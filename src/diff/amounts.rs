//! A side's amounts on the common basis: the mean over its ranks, in each of its runs.

use super::samples::Samples;
use super::{Basis, Config, Side};
use crate::analysis::mask::contains_text;
use crate::analysis::profile::{HostMeasures, Measures, Profile, Row};
use crate::error::problem;
use crate::model::{Source, Warning};
use crate::stats::median;
use anyhow::Result;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// A kernel or a kind of copy. All but `ns` are means over the runs.
pub struct Amount<'a> {
    /// The first of its rows, for the names, the class and the position.
    pub row: &'a Row,
    pub ns: Samples,
    pub count: f64,
    pub bytes: f64,
    pub blocks: f64,
    presence: f64,
    /// Time by regions and operator.
    pub places: BTreeMap<(&'a [String], Option<&'a str>), f64>,
}

impl Amount<'_> {
    pub fn is_named(&self, text: &str) -> bool {
        contains_text(&self.row.name, text) || contains_text(&self.row.short_name, text)
    }

    /// The share of its time that no `[[region]]` rule has taken over.
    pub fn share_outside_rules(&self, config: &Config) -> f64 {
        let is_ruled = |region: &str| {
            config.region.iter().any(|rule| rule.replaces_general_rule() && contains_text(region, &rule.name))
        };
        1.0 - self.ns_within(is_ruled) / self.ns.mean().max(f64::MIN_POSITIVE)
    }

    fn scale(&mut self, factor: f64) {
        let means = [&mut self.count, &mut self.bytes, &mut self.blocks];
        self.ns.0.iter_mut().chain(self.places.values_mut()).chain(means).for_each(|value| *value *= factor);
    }

    /// Its time inside regions that `wanted` accepts.
    pub fn ns_within(&self, wanted: impl Fn(&str) -> bool) -> f64 {
        self.places
            .iter()
            .filter(|((regions, _), _)| regions.iter().any(|region| wanted(region)))
            .map(|(_, ns)| ns)
            .sum()
    }
}

pub struct Amounts<'a> {
    pub rows: Vec<Amount<'a>>,
    /// By run, then by rank. `None` without a timeline.
    host: Option<Vec<Vec<HostMeasures>>>,
    /// The most on any rank, by run.
    pub peak_bytes: Option<Samples>,
}

fn measures(profile: &Profile, basis: Basis) -> &Measures {
    profile.per_step.as_ref().filter(|_| basis == Basis::Step).unwrap_or(&profile.total)
}

/// The [`launch_ratio`] of runs that are equally long.
pub const SAME_LENGTH: std::ops::Range<f64> = 0.9..1.1;

/// The [`launch_ratio`] of steps that are the same unit.
const SAME_UNIT: std::ops::Range<f64> = 0.6..1.7;

/// The usual ratio of launch counts between two profiles, over the kernels that both have.
pub fn launch_ratio(before: &Measures, after: &Measures) -> Option<f64> {
    let counts: FxHashMap<&str, f64> = before.rows.iter().map(|row| (row.name.as_str(), row.count)).collect();
    median(after.rows.iter().filter_map(|row| Some(row.count / counts.get(row.name.as_str())?)))
}

/// Each run's kernel time on the rank that has most. The other ranks wait for that one.
pub fn slowest_rank(side: &Side, basis: Basis, config: &Config) -> Samples {
    let names = side.names(config);
    let is_judged = |row: &&Row| row.computes() && names.passes(&[&row.name, &row.short_name]);
    let ns = |profile: &Profile| {
        measures(profile, basis).rows.iter().filter(is_judged).map(|row| row.ns).sum::<f64>()
    };
    Samples(side.runs.iter().map(|ranks| ranks.iter().map(ns).fold(0.0, f64::max)).collect())
}

/// The ratio of launches per step, if the steps are of different regions and it shows that they are other units.
pub fn other_unit(sides: [&Side; 2]) -> Option<f64> {
    let [before, after] = sides.map(Side::first);
    let ratio = launch_ratio(before.per_step.as_ref()?, after.per_step.as_ref()?)?;
    (before.steps.as_ref()?.region != after.steps.as_ref()?.region && !SAME_UNIT.contains(&ratio))
        .then_some(ratio)
}

/// Steps where both sides have the same kind, else totals.
pub fn basis(base: &Side, new: &Side, warnings: &mut Vec<Warning>) -> Basis {
    let (before, after) = (base.first(), new.first());
    if before.source == Source::Bench {
        return Basis::Launch;
    }
    let mut profiles = base.profiles().chain(new.profiles());
    let mut totals = |why: &str| {
        warnings.push(Warning::new(
            "totals_compared",
            format!(
                "{why}, so totals are compared, and the runs must be equally long. --step names the steps."
            ),
        ));
        Basis::Total
    };
    match (
        profiles.clone().all(|profile| profile.per_step.is_some()),
        profiles.any(|profile| profile.per_step.is_some()),
    ) {
        (false, false) => Basis::Total,
        (false, true) => totals("Steps were not found in every run"),
        (true, _)
            if [base, new].iter().all(|side| {
                !measures(side.first(), Basis::Step)
                    .rows
                    .iter()
                    .any(|row| side.names.passes(&[&row.name, &row.short_name]))
            }) =>
        {
            totals("Nothing that the filters select is in a steady step")
        }
        (true, _) => {
            // Work that a change adds to every other step doubles the period, and no step got slower for that.
            let regions =
                [before, after].map(|profile| profile.steps.as_ref().and_then(|steps| steps.region.as_ref()));
            let ratio = |basis| launch_ratio(measures(before, basis), measures(after, basis)).unwrap_or(1.0);
            let is_other_unit =
                !SAME_UNIT.contains(&ratio(Basis::Step)) && SAME_LENGTH.contains(&ratio(Basis::Total));
            if is_other_unit && (regions[0].is_none() || regions[0] != regions[1]) {
                totals("The two sides' steps are not the same unit")
            } else {
                Basis::Step
            }
        }
    }
}

impl<'a> Amounts<'a> {
    pub fn of(side: &'a Side, basis: Basis, config: &Config) -> Result<Self> {
        let (mut rows, mut by_name) = (Vec::<Amount>::new(), FxHashMap::default());
        let names = side.names(config);
        for (run, ranks) in side.runs.iter().enumerate() {
            let (per_rank, per_profile) =
                (1.0 / ranks.len() as f64, 1.0 / (ranks.len() * side.runs.len()) as f64);
            for row in ranks
                .iter()
                .flat_map(|profile| &measures(profile, basis).rows)
                .filter(|row| names.passes(&[&row.name, &row.short_name]))
            {
                let at = *by_name.entry(&row.name).or_insert_with(|| {
                    let ns = Samples(vec![0.0; side.runs.len()]);
                    rows.push(Amount {
                        row,
                        ns,
                        count: 0.0,
                        bytes: 0.0,
                        blocks: 0.0,
                        presence: 0.0,
                        places: BTreeMap::new(),
                    });
                    rows.len() - 1
                });
                let amount = &mut rows[at];
                amount.ns.0[run] += row.ns * per_rank;
                amount.count += row.count * per_profile;
                amount.bytes += row.bytes * per_profile;
                amount.presence += row.presence * per_profile;
                amount.blocks += row.blocks * per_profile;
                for place in &row.places {
                    *amount.places.entry((&place.regions, place.operator.as_deref())).or_default() +=
                        place.ns * per_profile;
                }
            }
        }
        if !rows.iter().any(|amount| amount.ns.mean() > 0.0) {
            let hint =
                "An empty side is no speed-up. Check the filters, and that the recording ran its kernels.";
            return Err(problem("no_data", format!("{} has no GPU work to compare", side.name), hint));
        }
        let peak = |ranks: &Vec<Profile>| {
            ranks.iter().filter_map(|profile| profile.peak_bytes).max().map(|bytes| bytes as f64)
        };
        Ok(Self {
            rows,
            host: side
                .runs
                .iter()
                .map(|ranks| ranks.iter().map(|profile| measures(profile, basis).host).collect())
                .collect(),
            peak_bytes: side.runs.iter().map(peak).collect::<Option<_>>().map(Samples),
        })
    }

    /// Work that runs every so many steps falls into a run once more or less, as the run's length has it.
    /// Where that explains how often it runs here, it is taken to run as often as in `base`.
    pub fn even_out(&mut self, base: &Amounts, fewest_steps: usize) {
        let presences: FxHashMap<&str, f64> =
            base.rows.iter().map(|amount| (amount.row.name.as_str(), amount.presence)).collect();
        for amount in self.rows.iter_mut().filter(|amount| amount.presence < 0.99) {
            let is_chance = |usual: &&f64| {
                **usual < 0.99 && (**usual - amount.presence).abs() * (fewest_steps as f64) < 1.0
            };
            if let Some(usual) = presences.get(amount.row.name.as_str()).filter(is_chance) {
                amount.scale(usual / amount.presence);
            }
        }
    }

    pub fn host(&self, value: fn(&HostMeasures) -> f64) -> Option<Samples> {
        let mean = |ranks: &Vec<HostMeasures>| ranks.iter().map(value).sum::<f64>() / ranks.len() as f64;
        Some(Samples(self.host.as_ref()?.iter().map(mean).collect()))
    }

    pub fn gpu_ns(&self) -> f64 {
        self.rows.iter().map(|amount| amount.ns.mean()).sum()
    }

    /// Each kernel's launches count by its `weight`.
    pub fn launches(&self, weight: impl Fn(&Amount) -> f64) -> f64 {
        self.rows
            .iter()
            .filter(|amount| amount.row.class.is_some())
            .map(|amount| amount.count * weight(amount))
            .sum()
    }
}
