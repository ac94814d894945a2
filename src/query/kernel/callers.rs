//! `callers` and `source`: the ranges, and the Python lines, that launch a kernel.

use crate::error::code_and_hint;
use crate::model::*;
use crate::query::lookup::labels_named;
use crate::query::piece::{Name, Names, Site};
use crate::query::sum::Sum;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::share;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Callers {
    pub short_name: String,
    pub name: String,
    pub callers: Listing<Caller>,
}

#[derive(Serialize)]
pub struct Sources(pub Callers);

#[derive(Serialize)]
pub struct Caller {
    pub launches: u64,
    pub total_ns: Ns,
    pub share_pct: f64,
    #[serde(flatten)]
    pub site: Site,
    pub module: Option<Name>,
    pub library_line: Option<Name>,
    /// What stands on the source line.
    pub text: Option<String>,
    /// Outermost first: for `callers` the regions and operators, for `source` also modules and frames.
    pub stack: Vec<Name>,
}

/// One row for each stack of ranges, with or without the Python side, the most time first.
pub fn rows(data: &Data, kernel: KernelId, with_python: bool) -> Vec<Caller> {
    rows_of(data, &|tally| data.layer.activity(tally.variant).kernel() == Some(kernel), with_python)
}

fn rows_of(data: &Data, is_wanted: &dyn Fn(&Tally) -> bool, with_python: bool) -> Vec<Caller> {
    let layer = &data.layer;
    let names = Names::grouped(&data.layer);
    let contexts = &data.layer.derived.contexts;
    let mut by_context = BTreeMap::<ContextId, Sum>::new();
    for tally in data.mask.tallies(layer).filter(|tally| is_wanted(tally)) {
        by_context.entry(tally.context).or_default().add(tally.count, tally.total_ns);
    }
    let whole_ns = by_context.values().map(|sum| sum.ns).sum();
    let is_shown = |label: &LabelId| {
        with_python || matches!(layer.labels[*label].kind, RangeKind::Region | RangeKind::Operator)
    };
    let mut rows = BTreeMap::new();
    for (context, sum) in by_context {
        let shown = contexts.path(context).into_iter().filter(is_shown);
        let stack: Vec<Name> = shown.map(|label| names.labels[label].clone()).collect();
        let site = names.site(context);
        let node = &contexts[context];
        let module = node.module.map(|label| &layer.labels[label]);
        // `source` tells each module apart, and `callers` each stack of ranges.
        let module = module.map(|own| Name::from(if with_python { own.name.clone() } else { own.pattern() }));
        let key = (if with_python { Vec::new() } else { stack.clone() }, site.clone(), module.clone());
        let row = rows.entry(key).or_insert(Caller {
            launches: 0,
            total_ns: 0,
            share_pct: 0.0,
            site,
            module,
            library_line: names.label(node.library_line),
            text: node.source().and_then(|line| layer.line_text(line)),
            stack,
        });
        row.launches += sum.count;
        row.total_ns += sum.ns;
        row.share_pct = share(row.total_ns, whole_ns);
    }
    let mut rows: Vec<Caller> = rows.into_values().collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.total_ns));
    rows
}

/// For all the kernels of the modules or lines that `text` names, if it does.
fn of_code(inquiry: &Inquiry, text: &str, with_python: bool) -> Result<Option<Callers>> {
    let Some(layer) = inquiry.locate_code(text, Need::Totals)? else { return Ok(None) };
    let data = inquiry.deepen(layer, Depth::Sums)?;
    let layer = &data.layer;
    inquiry.note_definition_lines(layer);
    let within = layer.derived.contexts.within(&labels_named(layer, text));
    let is_wanted = |tally: &Tally| within[tally.context] && layer.kernel_of(tally.variant).is_some();

    Ok(Some(Callers {
        short_name: format!("The work of {text}"),
        name: text.to_owned(),
        callers: inquiry.list(rows_of(&data, &is_wanted, with_python)),
    }))
}

/// Answers from the first source that has the kernel and meets one of `needs`, which are best first.
fn from_richest(inquiry: &Inquiry, text: &str, needs: &[Need]) -> Result<Callers> {
    let richer = needs.iter().find_map(|need| inquiry.locate_kernel(text, *need).ok());
    let with_python = needs[0] == Need::Stacks;
    let (layer, id) = match richer.map_or_else(|| inquiry.locate_kernel(text, Need::Totals), Ok) {
        Ok(found) => found,
        Err(error) if code_and_hint(&error).0 == Diagnostic::UnknownName => {
            return of_code(inquiry, text, with_python)?.ok_or(error);
        }
        Err(error) => return Err(error),
    };
    inquiry.note_definition_lines(&layer);
    let data = inquiry.deepen(layer, Depth::Sums)?;
    let kernel = &data.layer.kernels[id];
    let coverage = &data.layer.info.coverage;
    if !needs[0].is_met(coverage) && (with_python || coverage.regions == 0) {
        inquiry.warn_partial(needs[0]);
    }
    Ok(Callers {
        short_name: kernel.short.clone(),
        name: kernel.name.clone(),
        callers: inquiry.list(rows(&data, id, with_python)),
    })
}

pub fn callers(inquiry: &Inquiry, text: &str) -> Result<Callers> {
    from_richest(inquiry, text, &[Need::Operators, Need::Regions])
}

pub fn source(inquiry: &Inquiry, text: &str) -> Result<Sources> {
    from_richest(inquiry, text, &[Need::Stacks, Need::Operators, Need::Regions]).map(Sources)
}
