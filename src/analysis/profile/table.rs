//! What some steps cost: a row for each kernel, and a column for each step.

use super::rhythm::Rhythm;
use crate::analysis::idle_places::Doing;
use crate::model::*;
use crate::stats::trimmed_mean;
use serde::{Deserialize, Serialize};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A value for each column. One value stands for all, and none for zeros.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series(Vec<i64>);

impl Series {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<i64> = values.into_iter().map(|value| value.round() as i64).collect();
        if values.iter().all(|value| *value == values[0]) {
            values.truncate(1);
            values.retain(|value| *value != 0);
        }
        Self(values)
    }

    pub fn at(&self, column: usize) -> f64 {
        self.0.get(column).or(self.0.first()).map_or(0.0, |value| *value as f64)
    }

    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.0.iter().map(|value| *value as f64)
    }

    pub fn mean(&self) -> f64 {
        self.values().sum::<f64>() / self.0.len().max(1) as f64
    }

    pub fn varies(&self) -> bool {
        self.0.len() > 1
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}

/// A kernel, or a kind of copy.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub short_name: String,
    /// `None` for copies, memsets and whole graphs.
    pub class: Option<Class>,
    pub is_transfer: bool,
}

impl Row {
    pub fn is_named(&self, text: &str) -> bool {
        contains_text(&self.name, text) || contains_text(&self.short_name, text)
    }

    pub fn is_collective(&self) -> bool {
        self.class == Some(Class::Comm)
    }

    /// Whether it is neither a copy nor a collective, whose times depend on more than the program.
    pub fn computes(&self) -> bool {
        !self.is_transfer && !self.is_collective()
    }
}

/// Where in the program something was launched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// Outermost first, without the step's own region.
    #[serde(skip_serializing_if = "is_default")]
    pub regions: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub operator: Option<String>,
    /// `model.layers.*.mlp`
    #[serde(skip_serializing_if = "is_default")]
    pub module: Option<String>,
    /// `file(line): function`
    #[serde(skip_serializing_if = "is_default")]
    pub line: Option<String>,
    /// What stands on that line.
    #[serde(skip_serializing_if = "is_default")]
    pub text: Option<String>,
}

/// The steady steps of one kind in one process, or else a whole run as one column.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Costs {
    pub steps: usize,
    /// In a long run, a column is the mean of several steps of like size.
    pub columns: usize,
    /// `None` without a timeline.
    pub host: Option<HostCosts>,
    /// In order of their first launch.
    pub entries: Vec<Entry>,
}

impl Costs {
    /// Whether the data decides the size of a tenth of the work or more. A kernel or two can have a size of their own,
    /// as one that lists the nonzero elements does.
    pub fn sizes_vary(&self) -> bool {
        let varying = self.entries.iter().filter(|entry| entry.blocks.varies() || entry.elements.varies());
        10.0 * varying.map(Entry::mean_ns).sum::<f64>() > self.entries.iter().map(Entry::mean_ns).sum::<f64>()
    }
}

/// A row's launches.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    /// Its position among the profile's rows.
    pub row: usize,
    /// The blocks of all its launches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub blocks: Series,
    /// The elements of its operators' inputs, where all of those are known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub elements: Series,
    pub slots: Vec<Slot>,
}

impl Entry {
    pub fn mean_ns(&self) -> f64 {
        self.slots.iter().map(Slot::mean_ns).sum()
    }
}

/// A row's launches at one place, in a step without rare work.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Slot {
    /// Its position among the profile's places.
    pub place: usize,
    pub count: f64,
    /// Whether the steps differ in their number of these launches.
    #[serde(skip_serializing_if = "is_default")]
    pub count_varies: bool,
    /// Of those launches, the ones that an earlier one's call made too, as in a CUDA graph.
    #[serde(skip_serializing_if = "is_default")]
    pub replayed: f64,
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: f64,
    /// The time that they add to their streams.
    pub ns: Series,
    /// The rest of their duration, in which the work before them was still running.
    #[serde(skip_serializing_if = "is_default")]
    pub overlap_ns: f64,
    /// The host's own time on its way to them from the launch before.
    #[serde(skip_serializing_if = "is_default")]
    pub lead_ns: Series,
    #[serde(skip_serializing_if = "is_default")]
    pub held: Option<Held>,
    #[serde(skip_serializing_if = "is_default")]
    pub rare: Option<Rare>,
}

impl Slot {
    /// Its time in a mean step, with the rare work.
    pub fn mean_ns(&self) -> f64 {
        trimmed_mean(self.ns.values()).unwrap_or(0.0) + self.rare_ns()
    }

    /// The rare work's part of a mean step.
    pub fn rare_ns(&self) -> f64 {
        self.rare.map_or(0.0, |rare| rare.ns * rare.rhythm.rate)
    }
}

/// Where the host mostly was while the GPU waited long for some launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Held {
    pub place: usize,
    pub doing: Doing,
    /// The row that the host was about to launch. A memset only prepares for it.
    pub row: usize,
}

/// What only some steps launch besides, such as an optimizer in every fourth. The amounts are of one such step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rare {
    pub ns: f64,
    pub count: f64,
    pub bytes: f64,
    pub rhythm: Rhythm,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HostCosts {
    /// From one step to the next.
    pub wall_ns: Series,
    pub idle_ns: Series,
    /// The part of the idle time that follows a sync.
    pub sync_idle_ns: Series,
    /// The median over steps.
    pub syncs: f64,
    /// What nine steps in ten have at least.
    pub fewest_syncs: f64,
    pub sync_places: Vec<Syncs>,
}

/// The syncs of a mean step at one place.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Syncs {
    pub place: usize,
    pub count: f64,
}
