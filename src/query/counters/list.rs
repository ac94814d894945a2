//! `counters`: every profiled launch, or every metric of one. `bound`: what limits one kernel.

use super::{CounterRow, Launch, Measured, Profile};
use crate::analysis::findings::{Diagnosis, diagnose};
use crate::error::{code_and_hint, problem};
use crate::model::*;
use crate::query::partners::partners;
use crate::query::{Inquiry, Listing, Need};
use crate::store::Depth;
use anyhow::Result;
use serde::Serialize;

#[derive(Serialize)]
pub struct CounterList {
    pub counters: Listing<CounterRow>,
}

#[derive(Serialize)]
pub struct LaunchMetrics {
    #[serde(flatten)]
    pub launch: CounterRow,
    pub metrics: Listing<MetricRow>,
    pub rules: Vec<Rule>,
}

#[derive(Serialize)]
pub struct MetricRow {
    pub section: String,
    pub name: String,
    pub unit: String,
    pub value: Option<f64>,
    pub text: Option<String>,
}

#[derive(Serialize)]
pub struct Limit {
    #[serde(flatten)]
    pub launch: CounterRow,
    pub diagnoses: Vec<Diagnosis>,
    pub rules: Vec<Rule>,
}

pub fn counters(inquiry: &Inquiry, text: Option<&str>) -> Result<CounterList> {
    let Measured { profile, sampled, .. } = Measured::read(inquiry, text)?;
    let launches = profile.iter().flat_map(|own| own.selected.iter().map(|launch| own.row(*launch)));
    Ok(CounterList { counters: inquiry.list(Vec::from_iter(launches.chain(sampled))) })
}

/// NVIDIA's rule findings, the most promising first.
fn rules(launch: &Profiled) -> Vec<Rule> {
    let mut rules = launch.rules.clone();
    rules.sort_by(|a, b| b.speedup_pct.unwrap_or(-1.0).total_cmp(&a.speedup_pct.unwrap_or(-1.0)));
    rules
}

/// `text` selects metrics by name or section, and rules by name or message.
pub fn metrics(inquiry: &Inquiry, number: usize, text: Option<&str>) -> Result<LaunchMetrics> {
    let profile = Profile::read(inquiry, None, Depth::Everything)?;
    let layer = &profile.layer;
    let at = number.wrapping_sub(1);
    let found =
        layer.profiled.get(at).and_then(|launch| Some((launch, layer.activity(launch.variant).kernel()?)));
    let Some((launch, kernel)) = found else {
        let hint = format!("They are numbered 1 to {}; `dbg gpu counters` lists them.", layer.profiled.len());
        return Err(problem(Diagnostic::NoData, format!("there is no profiled launch {number}"), hint));
    };
    let is_wanted = |metric: &&Metric| {
        let name = &layer.metric_names[metric.name];
        text.is_none_or(|text| contains_text(&name.name, text) || contains_text(&name.section, text))
    };
    let wanted: Vec<&Metric> = launch.metrics.iter().filter(is_wanted).collect();
    let rows = wanted.into_iter().map(|metric| {
        let MetricName { section, name, unit } = layer.metric_names[metric.name].clone();
        MetricRow { section, name, unit, value: metric.value, text: metric.text.clone() }
    });
    let mut rules = rules(launch);
    rules.retain(|rule| {
        text.is_none_or(|text| contains_text(&rule.name, text) || contains_text(&rule.message, text))
    });
    Ok(LaunchMetrics { launch: profile.row(Launch { at, kernel }), metrics: inquiry.list(rows), rules })
}

pub fn bound(inquiry: &Inquiry, text: &str) -> Result<Limit> {
    let (layer, id) = match inquiry.locate_kernel(text, Need::Counters) {
        // The timeline has more kernels, so its short names say more to tell them apart.
        Err(error) if code_and_hint(&error).0 == Diagnostic::UnknownName => {
            inquiry.locate_kernel(text, Need::Totals)?
        }
        found => found?,
    };
    let name = &layer.kernels[id].name;
    if !layer.profiled.is_empty() {
        return profiled_bound(inquiry, id, text);
    }
    let sampled = Measured::read(inquiry, None)?.sampled;
    if let Some(launch) = sampled.into_iter().find(|row| row.kernel == *name) {
        return Ok(Limit { launch, diagnoses: Vec::new(), rules: Vec::new() });
    }
    if !inquiry.has(Need::Profiled) {
        return Err(none_selected(text));
    }
    // A kernel that was profiled too has no sampled row.
    let profiled = inquiry.peek(inquiry.best_source(Need::Profiled)?, Depth::Sums)?;
    let partner = partners(&layer, &profiled)[id].ok_or_else(|| none_selected(text))?;
    profiled_bound(inquiry, partner, text)
}

fn none_selected(text: &str) -> anyhow::Error {
    let message = format!("no measured launch of {text:?} is selected");
    problem(Diagnostic::NoData, message, "Drop the filters, or see `dbg gpu counters` for those there are.")
}

fn profiled_bound(inquiry: &Inquiry, id: KernelId, text: &str) -> Result<Limit> {
    let mut profile = Profile::read(inquiry, None, Depth::Sums)?;
    profile.selected.retain(|launch| launch.kernel == id);
    let row = profile.per_kernel().pop().ok_or_else(|| none_selected(text))?;
    profile.warn_of_mixed_bounds(inquiry);
    let layer = &profile.layer;
    let launch = &layer.profiled[row.launch.unwrap_or(1) - 1];
    if row.bound.is_none() {
        let message =
            "Its compute or memory throughput was not collected. Profile with ncu's SpeedOfLight section.";
        inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
    }
    let blocks = layer.activity(launch.variant).shape().and_then(Shape::blocks);
    let fills_gpu =
        blocks.zip(layer.devices[launch.device].sm_count).is_none_or(|(blocks, sms)| blocks >= sms.into());
    Ok(Limit {
        diagnoses: diagnose(&layer.kernels[id], &launch.counters, fills_gpu),
        rules: rules(launch),
        launch: row,
    })
}
