//! Metrics that come as text, in a CSV or on a page: their units, and numbers in any locale.

use super::{Budget, Launch, figures, unit};
use crate::error::problem;
use crate::import::table::number::{self, Convention, Reading};
use crate::model::*;
use crate::units::counted;
use anyhow::Result;
use rustc_hash::FxHashMap;

pub const EXPORT_AGAIN: &str =
    "Import the .ncu-rep itself, or export it again with `LC_ALL=C ncu -i REPORT --csv --print-units base`.";

/// A metric in the unit that it is printed in.
#[derive(Clone, Copy)]
pub struct Printed {
    pub id: MetricId,
    factor: f64,
    is_whole: bool,
}

/// A value that was stored as if its mark grouped thousands, until the whole file has been seen.
struct Doubt {
    launch: usize,
    metric: usize,
    mark: char,
    line: u64,
    cell: String,
}

/// Reads `(128, 1, 1)`, whose numbers may be grouped: `(65,536, 1, 1)`.
pub fn sides(cell: &str) -> Option<[u32; 3]> {
    let inner = cell.strip_prefix('(')?.strip_suffix(')')?;
    let side = |text: &str| u32::try_from(number::count(text.trim())?).ok();
    [", ", ","]
        .into_iter()
        .find_map(|comma| inner.splitn(4, comma).map(side).collect::<Option<Vec<_>>>()?.try_into().ok())
}

/// A spreadsheet takes the capability for a number, and may write 9.0 as 9 or 9,0.
pub fn capability(cell: &str) -> Option<(u32, u32)> {
    let (major, minor) = cell.split_once(['.', ',']).unwrap_or((cell, "0"));
    major.parse().ok().zip(minor.parse().ok())
}

pub fn speedup(pct: &str) -> Option<f64> {
    pct.replace(',', ".").parse().ok().filter(|pct: &f64| pct.is_finite())
}

#[derive(Default)]
pub struct Values {
    pub launches: Vec<Launch>,
    names: Interner<MetricId, MetricName>,
    printed: FxHashMap<[String; 3], Printed>,
    pub budget: Budget,
    convention: Convention,
    doubts: Vec<Doubt>,
    /// How many values have a unit but are no number.
    unreadable: u64,
    first_unreadable: Option<String>,
}

impl Values {
    pub fn printed(&mut self, section: &str, name: &str, unit: &str) -> Result<Printed> {
        let key = [section, name, unit].map(str::to_owned);
        if let Some(printed) = self.printed.get(&key) {
            return Ok(*printed);
        }
        // The name is kept as a key here, and twice by the interner.
        self.budget.spend::<[MetricName; 4]>(3 * (section.len() + name.len() + unit.len()))?;
        let (base, factor) = unit::base(unit);
        let id =
            self.names.intern(MetricName { section: section.to_owned(), name: name.to_owned(), unit: base });
        Ok(*self.printed.entry(key).or_insert(Printed { id, factor, is_whole: unit::is_whole(name, unit) }))
    }

    /// Returns its position.
    pub fn add_launch(&mut self, launch: Launch) -> Result<usize> {
        self.budget.spend::<(Launch, Profiled)>(launch.name.len())?;
        self.launches.push(launch);
        Ok(self.launches.len() - 1)
    }

    pub fn add_rule(&mut self, launch: usize, rule: Rule) -> Result<()> {
        self.budget.spend::<Rule>(rule.name.len() + rule.severity.len() + rule.message.len())?;
        self.launches[launch].rules.push(rule);
        Ok(())
    }

    pub fn add_value(&mut self, launch: usize, printed: Printed, cell: &str, line: u64) -> Result<()> {
        let name = &self.names.table[printed.id];
        // `--print-metric-instances` lists the parts after their total.
        let total = cell.split_once('(').map_or(cell, |(total, _)| total.trim_end());
        let total = if name.unit == "%" { total.trim_end_matches(['%', ' ']) } else { total };
        let metrics = &mut self.launches[launch].metrics;
        let value = match self.convention.read(total) {
            Some(Reading::Either { whole, mark }) if !printed.is_whole => {
                self.budget.spend::<Doubt>(total.len())?;
                self.doubts.push(Doubt { launch, metric: metrics.len(), mark, line, cell: total.to_owned() });
                Some(whole)
            }
            Some(Reading::Sure(value) | Reading::Either { whole: value, .. }) => Some(value),
            None => None,
        };
        let value = value.map(|value| value * printed.factor).filter(|value| value.is_finite());
        if value.is_none() && !name.unit.is_empty() && !number::is_absent(cell) {
            self.unreadable += 1;
            self.first_unreadable.get_or_insert_with(|| format!("{cell:.40} in line {line}"));
        }
        let text = (value.is_none() && !cell.is_empty()).then(|| cell.to_owned());
        self.budget.spend::<Metric>(text.as_ref().map_or(0, String::len))?;
        metrics.push(Metric { name: printed.id, value, text });
        Ok(())
    }

    fn settle_doubts(&mut self) -> Result<()> {
        for Doubt { launch, metric, mark, line, cell } in &self.doubts {
            let metric = &mut self.launches[*launch].metrics[*metric];
            let is_share = self.names.table[metric.name].unit == "%";
            match self.convention.groups(*mark) {
                Some(true) => {}
                None if !is_share => return Err(number::ambiguous(*line, cell, EXPORT_AGAIN)),
                _ => metric.value = metric.value.map(|whole| whole / 1000.0),
            }
        }
        Ok(())
    }

    fn check_duration_units(&self) -> Result<()> {
        let is_wrong = self.names.table.map(|name| figures::is_duration(name) && name.unit != "ns");
        let mut metrics = self.launches.iter().flat_map(|launch| &launch.metrics);
        let Some(metric) = metrics.find(|metric| is_wrong[metric.name] && metric.value.is_some()) else {
            return Ok(());
        };
        let MetricName { name, unit, .. } = &self.names.table[metric.name];
        Err(problem(
            Diagnostic::UnknownUnit,
            format!("{name} is given in {unit:?}, which is no unit of time"),
            EXPORT_AGAIN,
        ))
    }

    pub fn finish(mut self, mut warnings: Vec<Warning>, what: &str) -> Result<Layer> {
        self.settle_doubts()?;
        self.check_duration_units()?;
        if let Some(first) = self.first_unreadable {
            let values = counted(self.unreadable, "value");
            let message = format!("{values} kept as text, not as a number; the first is {first}.");
            warnings.push(Warning::new(Diagnostic::UnreadableValues, message));
        }
        super::layer(self.launches, self.names, LayerInfo { warnings, ..LayerInfo::new(Source::Ncu) }, what)
    }
}
