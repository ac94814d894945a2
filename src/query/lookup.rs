//! Finds the one kernel or range that a text names. An exact match wins; an unknown or ambiguous
//! name is an error that lists the near ones.

use super::{Data, Inquiry, Need};
use crate::analysis::mask::labels_with;
use crate::derive::family;
use crate::error::problem;
use crate::model::*;
use crate::store::Depth;
use anyhow::Result;
use std::collections::BTreeSet;

const MOST_SUGGESTIONS: usize = 8;
const MOST_NEAR: usize = 5;

/// Something that goes by several names. The first is the one to show.
struct Candidate<'a, T> {
    found: T,
    names: [&'a str; 2],
}

/// How well a name fits, best first.
const FITS: [fn(&str, &str) -> bool; 3] =
    [|name, text| name == text, |name, text| name.eq_ignore_ascii_case(text), contains_text];

/// The candidates that fit best, and how well.
fn best<'c, 'a, T>(
    candidates: &'c [Candidate<'a, T>],
    text: &str,
) -> Option<(usize, Vec<&'c Candidate<'a, T>>)> {
    FITS.iter().enumerate().find_map(|(level, fits)| {
        let fitting: Vec<_> = candidates
            .iter()
            .filter(|candidate| candidate.names.iter().any(|name| fits(name, text)))
            .collect();
        (!fitting.is_empty()).then_some((level, fitting))
    })
}

fn listed<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MOST_SUGGESTIONS);
    let shown = Vec::from_iter(names.take(MOST_SUGGESTIONS).map(|name| format!("\"{name}\""))).join(", ");
    if more > 0 { format!("{shown} and {more} more") } else { shown }
}

fn ambiguous<T>(what: &str, text: &str, fitting: &[&Candidate<T>]) -> anyhow::Error {
    let hint = format!("Choose one of {}.", listed(fitting.iter().map(|candidate| candidate.names[0])));
    problem(Diagnostic::AmbiguousName, format!("{text:?} fits more than one {what}"), hint)
}

fn unknown(what: &str, text: &str, names: BTreeSet<&str>) -> anyhow::Error {
    let mut names: Vec<(f64, &str)> =
        names.into_iter().map(|name| (strsim::jaro_winkler(name, text), name)).collect();
    names.sort_by(|(one, _), (other, _)| other.total_cmp(one));
    let nearest = listed(names.iter().take(MOST_NEAR).map(|(_, name)| *name));
    let hint = if names.is_empty() {
        "The session has none.".to_owned()
    } else {
        format!("The nearest are {nearest}.")
    };
    problem(Diagnostic::UnknownName, format!("no {what} is named {text:?}"), hint)
}

fn kernels(layer: &Layer) -> Vec<Candidate<'_, KernelId>> {
    layer
        .kernels
        .iter()
        .map(|(found, kernel)| Candidate { found, names: [&kernel.short, &kernel.name] })
        .collect()
}

/// Each operator and region once, and each family of numbered regions.
fn ranges(layer: &Layer) -> Vec<Candidate<'_, String>> {
    let labels = layer
        .labels
        .rows()
        .iter()
        .filter(|label| matches!(label.kind, RangeKind::Region | RangeKind::Operator));
    let mut names: BTreeSet<&str> = labels.clone().map(|label| label.name.as_str()).collect();
    let numbered =
        labels.filter(|label| label.kind == RangeKind::Region && family(&label.name) != label.name);
    // A family takes two.
    let mut seen = BTreeSet::new();
    names.extend(numbered.map(|label| family(&label.name)).filter(|name| !seen.insert(*name)));
    names.into_iter().map(|name| Candidate { found: name.to_owned(), names: [name, name] }).collect()
}

/// The labels of a range that `Inquiry::find_range` found.
pub fn labels_named(layer: &Layer, name: &str) -> Table<LabelId, bool> {
    let exact = layer
        .labels
        .map(|label| matches!(label.kind, RangeKind::Region | RangeKind::Operator) && label.name == name);
    if exact.rows().contains(&true) {
        return exact;
    }
    let numbered = layer.labels.map(|label| label.kind == RangeKind::Region && family(&label.name) == name);
    if numbered.rows().contains(&true) {
        return numbered;
    }
    labels_with(layer, name).map_or(numbered, |(_, wanted)| wanted)
}

impl Inquiry<'_> {
    /// Searches `sources` in order, and gives the sums of the first with the best fit.
    fn find<T: Clone>(
        &self,
        what: &str,
        text: &str,
        sources: Vec<Source>,
        candidates: for<'l> fn(&'l Layer) -> Vec<Candidate<'l, T>>,
    ) -> Result<(Layer, T)> {
        let mut layers =
            sources.into_iter().map(|source| self.peek(source, Depth::Sums)).collect::<Result<Vec<_>>>()?;
        let all: Vec<_> = layers.iter().map(candidates).collect();
        let fits = all
            .iter()
            .enumerate()
            .filter_map(|(at, own)| best(own, text).map(|(level, fitting)| (level, at, fitting)));
        let Some((_, at, fitting)) = fits.min_by_key(|(level, at, _)| (*level, *at)) else {
            let names = all.iter().flatten().map(|candidate| candidate.names[0]);
            return Err(unknown(what, text, names.collect()));
        };
        let [only] = fitting[..] else { return Err(ambiguous(what, text, &fitting)) };
        let found = only.found.clone();

        Ok((layers.swap_remove(at), found))
    }

    /// The names of the kernels, operators and regions of all sources, in order.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = BTreeSet::new();
        for source in self.sources(Need::Totals)? {
            let layer = self.peek(source, Depth::Sums)?;
            names.extend(layer.kernels.rows().iter().map(|kernel| kernel.short.clone()));
            names.extend(
                ranges(&layer).into_iter().map(|candidate| candidate.found).filter(|name| !name.is_empty()),
            );
        }
        Ok(names.into_iter().collect())
    }

    /// Like `find_kernel`, without making the source the one that answers.
    pub fn locate_kernel(&self, text: &str, need: Need) -> Result<(Layer, KernelId)> {
        self.find("kernel", text, self.sources(need)?, kernels)
    }

    /// The kernel that `text` names, in the best source that meets `need` and has it.
    pub fn find_kernel(&self, text: &str, need: Need, depth: Depth) -> Result<(Data, KernelId)> {
        let (sums, kernel) = self.locate_kernel(text, need)?;
        Ok((self.deepen(sums, depth)?, kernel))
    }

    /// Like `find_range`, without making the source the one that answers.
    pub fn locate_range(&self, text: &str, need: Need) -> Result<(Layer, String)> {
        self.names_regions(text);
        if let Some(layer) = self.locate_code(text, need)? {
            return Ok((layer, text.to_owned()));
        }
        if !self.has(Need::Regions) && !self.has(Need::Stacks) {
            self.sources(Need::Operators)?;
        }
        let what =
            if self.has(Need::Stacks) { "operator, region, module or line" } else { "operator or region" };
        self.find(what, text, self.sources(need)?, ranges)
    }

    /// The first source in which `text` names modules or lines, unless it fits a region or an operator in any.
    pub fn locate_code(&self, text: &str, need: Need) -> Result<Option<Layer>> {
        if !self.has(Need::Stacks) {
            return Ok(None);
        }
        let mut found = None;
        for source in self.sources(need)? {
            let layer = self.peek(source, Depth::Sums)?;
            match labels_with(&layer, text) {
                Some((RangeKind::Region | RangeKind::Operator, _)) => return Ok(None),
                Some(_) => found = found.or(Some(layer)),
                None => {}
            }
        }
        Ok(found)
    }

    /// The full name of the operator or region that `text` names, or else `text` for all modules or lines with it,
    /// in the best source that meets `need` and has it.
    pub fn find_range(&self, text: &str, need: Need, depth: Depth) -> Result<(Data, String)> {
        let (sums, name) = self.locate_range(text, need)?;
        Ok((self.deepen(sums, depth)?, name))
    }
}
