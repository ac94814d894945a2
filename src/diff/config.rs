//! The gate's settings, from `gate.toml` and the command line.

use super::both::Both;
use crate::error::problem;
use crate::model::{Diagnostic, worded_enum};
use anyhow::{Context, Result};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use std::path::Path;

/// Between runs of one program on one card, kernel time stays within about half a percent.
const THRESHOLD_PCT: f64 = 2.0;
/// On a second card of the same model, a small kernel can be 7% slower with nothing changed.
const MIN_SHARE_PCT: f64 = 0.5;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub threshold: Option<Percent>,
    min_share: Option<Percent>,
    pub ignore: Vec<String>,
    pub kernel: Vec<Rule>,
    pub region: Vec<Rule>,
    pub module: Vec<Rule>,
    pub kind: Vec<Rule<KindBudget>>,
    pub budget: Budget,
    /// From the command line only.
    #[serde(skip)]
    pub force: bool,
}

worded_enum! { Subject { Kernel = "kernel", Region = "region", Module = "module" } }

/// What has `name` in its name is judged by this rule, and not by the general one. A kind must have the whole name.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule<B = Time> {
    pub name: String,
    pub threshold: Option<Percent>,
    pub budget: Option<B>,
    #[serde(default)]
    pub ignore: bool,
}

impl<B> Rule<B> {
    /// A budget alone is a check beside the general rule.
    pub fn replaces_general_rule(&self) -> bool {
        self.ignore || self.threshold.is_some()
    }

    /// The smallest change of `ns` that fails its threshold, if it has one.
    pub fn least_ns(&self, ns: Both<f64>) -> Option<f64> {
        if self.ignore { None } else { Some(self.threshold?.0 / 100.0 * ns.least()) }
    }

    /// Its name, if it says nothing.
    fn name_if_empty(&self) -> Option<&str> {
        (!self.replaces_general_rule() && self.budget.is_none()).then_some(&self.name)
    }
}

/// Ceilings on the new side, per steady step.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub gpu_time: Option<Time>,
    pub step_time: Option<Time>,
    pub peak_memory: Option<Size>,
    pub transfer_bytes: Option<Size>,
    pub launches: Option<u64>,
    pub syncs: Option<u64>,
}

/// A table like `[budget]`, or else a time, which is that of the GPU's work.
#[derive(Clone, Debug)]
pub struct KindBudget(pub Budget);

impl<'de> Deserialize<'de> for KindBudget {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let budget = match toml::Value::deserialize(from)? {
            table @ toml::Value::Table(_) => table.try_into(),
            time => time.try_into().map(|time| Budget { gpu_time: Some(time), ..Budget::default() }),
        };
        budget.map(Self).map_err(D::Error::custom)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

/// `5`, `2.5` or `"5%"`.
impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match toml::Value::deserialize(from)? {
            toml::Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl TryFrom<f64> for Percent {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.is_finite() && value >= 0.0).then_some(Self(value)).ok_or("a percentage must be 0 or more")
    }
}

impl std::str::FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim()
            .trim_end_matches('%')
            .trim_end()
            .parse::<f64>()
            .map_err(|_| "give a percentage, such as 2.5")?
            .try_into()
    }
}

/// Nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub f64);

/// Bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub f64);

fn quantity<'de, D: Deserializer<'de>>(from: D, units: &[(&str, f64)]) -> Result<f64, D::Error> {
    let value = toml::Value::deserialize(from)?;
    let read = |text: &str| {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
        let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)?;
        units.iter().find(|(name, _)| *name == unit.trim()).map(|(_, factor)| number * factor)
    };
    let names: Vec<&str> = units.iter().map(|(name, _)| *name).collect();
    value
        .as_str()
        .and_then(read)
        .ok_or_else(|| D::Error::custom(format!("write a number and one of {} in quotes", names.join(", "))))
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let units = [("ns", 1.0), ("us", 1e3), ("\u{b5}s", 1e3), ("\u{3bc}s", 1e3), ("ms", 1e6), ("s", 1e9)];
        quantity(from, &units).map(Self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let binary = [("KiB", 1024.0), ("MiB", 1024_f64.powi(2)), ("GiB", 1024_f64.powi(3))];
        let decimal = [("B", 1.0), ("KB", 1e3), ("MB", 1e6), ("GB", 1e9)];
        quantity(from, &[&decimal[..], &binary].concat()).map(Self)
    }
}

impl Config {
    /// Reads `path`, or else the catalogue's `gate.toml` if it has one.
    pub fn load(path: Option<&Path>, catalogue: &crate::store::Catalogue) -> Result<Self> {
        let usual = catalogue.folder.join("gate.toml");
        let Some(path) = path.or(Some(usual.as_path()).filter(|usual| usual.exists())) else {
            return Ok(Self::default());
        };
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let invalid = |why: String| {
            problem(
                Diagnostic::BadConfig,
                format!("{} is not valid: {}", path.display(), why.trim_end()),
                "docs/gate.md lists the keys.",
            )
        };
        let config: Self = toml::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(error.to_string()))?;
        let of_kinds = config.kind.iter().filter_map(Rule::name_if_empty);
        let empty = config.rules().filter_map(|(_, rule)| rule.name_if_empty()).chain(of_kinds).next();
        match empty {
            Some(name) => Err(invalid(format!("the rule for {name:?} has no threshold, budget or ignore"))),
            None => Ok(config),
        }
    }

    /// Those for parts of a step.
    pub fn rules(&self) -> impl Iterator<Item = (Subject, &Rule)> {
        let lists = [
            (Subject::Kernel, &self.kernel),
            (Subject::Region, &self.region),
            (Subject::Module, &self.module),
        ];
        lists.into_iter().flat_map(|(subject, rules)| rules.iter().map(move |rule| (subject, rule)))
    }

    pub fn kind_rule(&self, kind: Option<&str>) -> Option<&Rule<KindBudget>> {
        self.kind.iter().find(|rule| kind.is_some_and(|kind| kind.eq_ignore_ascii_case(&rule.name)))
    }

    /// With the threshold that holds in this kind of step.
    pub fn for_kind(&self, kind: Option<&str>) -> Self {
        Self {
            threshold: self.kind_rule(kind).and_then(|rule| rule.threshold).or(self.threshold),
            ..self.clone()
        }
    }

    pub fn threshold(&self) -> f64 {
        self.threshold.map_or(THRESHOLD_PCT, |percent| percent.0)
    }

    pub fn min_share(&self) -> f64 {
        self.min_share.map_or(MIN_SHARE_PCT, |percent| percent.0)
    }

    /// The threshold is a share of the smaller value, so that it does not matter which side is the base.
    pub fn least_change(&self, value: Both<f64>) -> f64 {
        self.threshold() / 100.0 * value.least()
    }

    /// Whether a value moved by the threshold.
    pub fn has_moved(&self, value: Both<f64>) -> bool {
        value.delta().abs() > 1e-9 * value.most() && value.delta().abs() >= self.least_change(value)
    }

    pub fn has_budgets(&self) -> bool {
        self.budget != Budget::default()
            || self.rules().any(|(_, rule)| rule.budget.is_some())
            || self.kind.iter().any(|rule| rule.budget.is_some())
    }
}
