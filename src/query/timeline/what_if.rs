//! `what-if`: the time that a step would take after a change, from an edited replay.

use crate::analysis::mask::{Filter, Mask, labels_with, names_class, pass_named};
use crate::analysis::replay::{Edit, Replay, Without};
use crate::error::problem;
use crate::model::*;
use crate::query::{Data, Inquiry, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone)]
pub struct Faster {
    pub text: String,
    pub factor: f64,
}

pub struct Wishes {
    pub faster: Vec<Faster>,
    pub without: Vec<String>,
    pub graph: bool,
}

#[derive(Serialize)]
pub struct WhatIf {
    /// Whether the times are of a mean steady step, or else of the whole run.
    pub per_step: bool,
    /// The unedited replay.
    pub step_ns: Ns,
    pub forecast_step_ns: Ns,
    /// What all changes together win. It is negative for a loss.
    pub forecast_ns: Ns,
    pub forecast_pct: f64,
    /// The first two without what our recorder adds to each launch. `None` for another tool's trace.
    pub bare_step_ns: Option<Ns>,
    pub bare_forecast_step_ns: Option<Ns>,
    /// Each by itself.
    pub changes: Vec<ChangeRow>,
    #[serde(skip)]
    pub caveat: Option<Warning>,
}

#[derive(Serialize)]
pub struct ChangeRow {
    pub change: String,
    /// The GPU time that it touches.
    pub gpu_ns: Ns,
    pub forecast_ns: Ns,
    /// `None` for a change that names nothing.
    pub matched: Option<Matched>,
}

worded_enum! {
Subject { Kernel = "kernel", Region = "region", Operator = "operator", Module = "module", Line = "line", Pass = "pass" }
}

/// What a text was taken for.
#[derive(Serialize)]
pub struct Matched {
    pub text: String,
    /// Copies and memsets count as kernels here.
    pub kind: Subject,
    pub names: BTreeSet<String>,
}

/// The work that has a text in its name or else in its region, operator, module or line. A module's class comes first.
struct Named {
    mask: Mask,
    matched: Matched,
}

fn named_work(layer: &Layer, judged: &Mask, text: &str) -> Option<Named> {
    let by_name = Mask::new(layer, &Filter { focus: vec![text.to_owned()], ..Filter::default() }).variants;
    let named = by_name.iter().filter(|(_, is_named)| **is_named);
    let names: BTreeSet<String> = named.map(|(id, _)| layer.short_name(id).into_owned()).collect();
    if names.is_empty() || (names_class(layer, text) && !names.contains(text)) {
        return None;
    }
    let variants = by_name.iter().map(|(id, is_named)| *is_named && judged.variants[id]).collect();
    let matched = Matched { text: text.to_owned(), kind: Subject::Kernel, names };
    Some(Named { mask: Mask { variants, ..judged.clone() }, matched })
}

fn named_code(layer: &Layer, judged: &Mask, text: &str) -> Option<Named> {
    let (kind, labels) = labels_with(layer, text)?;
    let kind = match kind {
        RangeKind::Region => Subject::Region,
        RangeKind::Operator => Subject::Operator,
        RangeKind::Module => Subject::Module,
        RangeKind::Frame | RangeKind::Backward => Subject::Line,
    };
    let name =
        |label: &Label| if kind == Subject::Line { Line::link(&label.name) } else { label.name.clone() };
    let names = layer.labels.iter().filter(|(id, _)| labels[*id]).map(|(_, label)| name(label)).collect();
    let within = layer.derived.contexts.within(&labels);
    let matched = Matched { text: text.to_owned(), kind, names };
    Some(Named { mask: judged.narrowed(|context| within[context]), matched })
}

fn named_pass(layer: &Layer, judged: &Mask, text: &str) -> Option<Named> {
    let within = pass_named(layer, text)?;
    let matched =
        Matched { text: text.to_owned(), kind: Subject::Pass, names: BTreeSet::from([text.to_owned()]) };
    Some(Named { mask: judged.narrowed(|context| within[context]), matched })
}

fn named(layer: &Layer, judged: &Mask, text: &str) -> Result<Named> {
    let found = named_pass(layer, judged, text)
        .or_else(|| named_work(layer, judged, text))
        .or_else(|| named_code(layer, judged, text));
    found.ok_or_else(|| {
        let message = format!("no kernel, region, operator, module or line has {text:?} in its name");
        problem(Diagnostic::UnknownName, message, "`dbg gpu kernels`, `lines` and `modules` list them.")
    })
}

fn without(layer: &Layer, Named { mask, matched }: &Named) -> Edit {
    if matched.kind != Subject::Kernel {
        return Edit::without_code(layer, mask);
    }
    let mut edit = Edit::default();
    mask.numbered_work(layer).for_each(|(at, _)| edit.remove(at));
    edit
}

/// A step may wait once, for its result, outside the graph.
fn syncs_in_graph(syncs: Ns) -> Option<Warning> {
    let message = format!(
        "A CUDA graph cannot hold a sync, and this code makes {syncs}. The forecast keeps them, with a graph from each \
         to the next. `dbg gpu syncs` shows where they are."
    );
    (syncs > 1).then(|| Warning::new(Diagnostic::PartialAnswer, message))
}

pub fn what_if(inquiry: &Inquiry, wishes: &Wishes) -> Result<WhatIf> {
    for text in wishes.faster.iter().map(|faster| &faster.text).chain(&wishes.without) {
        inquiry.names_regions(text);
    }
    let found = forecast(&inquiry.data(Need::Timeline, Depth::Events)?, wishes)?;
    if let Some(caveat) = &found.caveat {
        inquiry.warn(caveat.clone());
    }
    Ok(found)
}

pub fn forecast(Data { layer, mask }: &Data, wishes: &Wishes) -> Result<WhatIf> {
    let judged = mask.judged(layer);
    let Some(replay) = Replay::new(layer, &judged) else {
        let message = "the trace has no launch calls, so it does not say what the GPU waited for";
        return Err(problem(Diagnostic::NoData, message, Need::HostCalls.remedy()));
    };
    let run = |edit: &Edit| replay.run(edit, Without::Pauses);
    let run_bare = |edit: &Edit| replay.has_tolls().then(|| replay.run(edit, Without::Recording));
    let step_ns = run(&Edit::default());
    let mut all = Edit::default();
    let mut changes = Vec::new();
    let mut add = |change: String, touched: &Mask, edit: Edit, matched: Option<Matched>| {
        let gpu_ns = replay.mean(touched.work(layer).map(|work| work.duration).sum());
        changes.push(ChangeRow { change, gpu_ns, forecast_ns: step_ns - run(&edit), matched });
        all.extend(&edit);
    };
    let mut caveat = None;
    if wishes.graph {
        let mut edit = Edit::default();
        judged.numbered_work(layer).for_each(|(at, _)| edit.put_in_graph(at));
        add("as a CUDA graph".to_owned(), &judged, edit, None);
        caveat = syncs_in_graph(replay.mean(judged.syncs(layer).count() as Ns));
    }
    for Faster { text, factor } in &wishes.faster {
        let Named { mask: touched, matched } = named(layer, &judged, text)?;
        let mut edit = Edit::default();
        touched.numbered_work(layer).for_each(|(at, _)| edit.scale(at, 1.0 / factor));
        add(format!("{text} {factor} times as fast"), &touched, edit, Some(matched));
    }
    for text in &wishes.without {
        let touched = named(layer, &judged, text)?;
        let edit = without(layer, &touched);
        add(format!("without {text}"), &touched.mask, edit, Some(touched.matched));
    }
    let forecast_step_ns = run(&all);
    let forecast_ns = step_ns - forecast_step_ns;
    Ok(WhatIf {
        per_step: judged.selects_steps(),
        step_ns,
        forecast_step_ns,
        forecast_ns,
        forecast_pct: share(forecast_ns, step_ns),
        bare_step_ns: run_bare(&Edit::default()),
        bare_forecast_step_ns: run_bare(&all),
        changes,
        caveat,
    })
}
