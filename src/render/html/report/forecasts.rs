//! What `what-if` answers to the questions that the page's other parts raise.

use super::code::Scope;
use crate::analysis::mask::{labels_with, names_class};
use crate::model::*;
use crate::query::Data;
use crate::query::code::modules::ModuleRow;
use crate::query::piece::is_named;
use crate::query::summary::Summary;
use crate::query::timeline::what_if::{Faster, WhatIf, Wishes, forecast};
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::cmp::Reverse;

/// A line, a module or a kernel with less of the time is not worth a replay.
const LEAST_PCT: f64 = 3.0;
const MOST_LINES: usize = 2;

#[derive(Serialize)]
pub struct Forecasts {
    per_step: bool,
    step_ns: Ns,
    changes: Vec<Change>,
    warnings: Vec<Warning>,
}

#[derive(Serialize)]
struct Change {
    #[serde(flatten)]
    asked: Asked,
    /// The GPU time that it touches.
    gpu_ns: Ns,
    forecast_ns: Ns,
}

#[derive(Serialize)]
struct Asked {
    change: String,
    /// What to give `what-if` for this change alone.
    flag: &'static str,
    value: Option<String>,
}

/// A text that `what-if` takes for this module. But for a class, it tries kernels and operators first.
fn module_text<'a>(layer: &Layer, row: &'a ModuleRow) -> Option<&'a str> {
    // An imported trace has no paths, and one that is made of classes names nothing.
    let text = if row.path.ends_with(&row.class) { &row.class } else { &row.path };
    let names_kernel = layer.kernels.rows().iter().any(|kernel| is_named(kernel, Some(text)));
    let (kind, _) = labels_with(layer, text)?;
    (kind == RangeKind::Module && (names_class(layer, text) || !names_kernel)).then_some(text)
}

fn heaviest_module<'a>(layer: &Layer, scope: &'a Scope) -> Option<&'a str> {
    let modules = scope.modules.as_ref()?;
    let mut heavy =
        Vec::from_iter(modules.modules.iter().filter(|row| share(row.self_ns, modules.gpu_ns) >= LEAST_PCT));
    heavy.sort_by_key(|row| Reverse(row.self_ns));
    heavy.into_iter().find_map(|row| module_text(layer, row))
}

/// Those that do little but leave the GPU idle.
fn idle_lines(scope: &Scope) -> Vec<String> {
    let costly = scope.lines.lines.iter().filter(|row| row.share_pct >= LEAST_PCT);
    let idle = costly.filter(|row| row.gpu_ns < row.idle_ns / 10 && scope.calls_little(row));
    idle.take(MOST_LINES).map(|row| Line::link(&row.source_line)).collect()
}

/// A graph, the heaviest module and kernels at twice their speed, and the idlest lines gone. `judged` must be of `data`.
pub fn wishes(data: &Data, summary: &Summary, judged: Option<&Scope>) -> Wishes {
    let module = judged.and_then(|scope| heaviest_module(&data.layer, scope));
    let kernels = summary
        .top_kernels
        .iter()
        .filter(|kernel| kernel.share_pct >= LEAST_PCT)
        .map(|kernel| kernel.name.as_str());
    let faster = module.into_iter().chain(kernels);
    Wishes {
        graph: true,
        faster: faster.map(|text| Faster { text: text.to_owned(), factor: 2.0 }).collect(),
        without: judged.map(idle_lines).unwrap_or_default(),
    }
}

pub fn forecasts(data: &Data, wishes: Wishes) -> Result<Forecasts> {
    let WhatIf { per_step, step_ns, changes, caveats, .. } = forecast(data, &wishes)?;

    // In the order of `changes`.
    let mut asked =
        vec![Asked { change: "all launches in a CUDA graph".to_owned(), flag: "--graph", value: None }];
    for Faster { text, .. } in &wishes.faster {
        asked.push(Asked {
            change: format!("{text}, twice as fast"),
            flag: "--faster",
            value: Some(format!("{text}=2")),
        });
    }
    for line in wishes.without {
        asked.push(Asked { change: format!("without {line}"), flag: "--without", value: Some(line) });
    }
    let changes = asked.into_iter().zip(changes).map(|(asked, row)| Change {
        asked,
        gpu_ns: row.gpu_ns,
        forecast_ns: row.forecast_ns,
    });
    Ok(Forecasts { per_step, step_ns, changes: changes.collect(), warnings: caveats })
}
