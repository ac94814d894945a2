//! Pairs each row with its counterpart: by identity; else, for a renamed kernel, by the place that
//! launches it or its position among the launches; and for a copy, by its direction.

use super::amounts::{Amount, Amounts};
use super::samples::Samples;
use crate::names::match_kernels;
use std::collections::BTreeMap;

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub before: Option<&'a Amount<'a>>,
    pub after: Option<&'a Amount<'a>>,
    /// The newer of the two.
    pub shown: &'a Amount<'a>,
    pub is_renamed: bool,
    /// Of each side.
    runs: [usize; 2],
}

impl<'a> Pair<'a> {
    /// Of the sides that have it.
    pub fn amounts(&self) -> impl Iterator<Item = &'a Amount<'a>> {
        self.before.into_iter().chain(self.after)
    }

    pub fn is_named(&self, text: &str) -> bool {
        self.amounts().any(|amount| amount.row.is_named(text))
    }

    /// The time in each run of each side; zeros for a side that lacks it.
    pub fn samples(&self) -> [Samples; 2] {
        [(self.before, self.runs[0]), (self.after, self.runs[1])]
            .map(|(side, runs)| side.map_or(Samples(vec![0.0; runs]), |amount| amount.ns.clone()))
    }

    /// A value of each side; 0 for a side that lacks it.
    pub fn both(&self, value: impl Fn(&Amount) -> f64) -> [f64; 2] {
        [self.before, self.after].map(|side| side.map_or(0.0, &value))
    }

    pub fn ns(&self) -> [f64; 2] {
        self.both(|amount| amount.ns.mean())
    }
}

/// `memcpy H2D pageable` without its last word.
fn direction(name: &str) -> &str {
    name.trim_end_matches(" pageable").trim_end_matches(" pinned")
}

/// What a row and its renamed successor have in common, from the surest sign to the weakest.
/// `previous` numbers the pair of the last kernel before it that both sides have.
fn signs(amount: &Amount, previous: Option<usize>) -> [Option<String>; 3] {
    let row = amount.row;
    if row.is_transfer {
        return [Some(direction(&row.name).to_owned()), None, None];
    }
    let (kind, places) =
        ((row.class, (amount.count * 100.0).round()), amount.places.keys().collect::<Vec<_>>());
    let has_operator = places.iter().any(|(_, operator)| operator.is_some());
    let regions: Vec<_> = places.iter().map(|(regions, _)| regions).collect();
    [
        has_operator.then(|| format!("{kind:?} {places:?}")),
        (!has_operator).then(|| format!("{kind:?} {regions:?} {previous:?}")),
        // Another tile size or template argument, wherever it has moved to.
        Some(format!(
            "{kind:?} {regions:?} {}",
            row.short_name.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default()
        ))
        .filter(|_| !row.short_name.contains(' ') || row.short_name.contains('<')),
    ]
}

pub fn pair<'a>(before: &'a Amounts<'a>, after: &'a Amounts<'a>) -> Vec<Pair<'a>> {
    let names =
        |side: &'a Amounts| side.rows.iter().map(|amount| amount.row.name.as_str()).collect::<Vec<_>>();
    // For each row after, its row before; and the other way round.
    let mut earlier = match_kernels(&names(after), &names(before)).partner;
    let mut later = vec![None; before.rows.len()];
    earlier.iter().enumerate().for_each(|(new, old)| old.iter().for_each(|old| later[*old] = Some(new)));
    let is_same: Vec<bool> = earlier.iter().map(Option::is_some).collect();

    let unpaired = |side: &Amounts, pair_of: &dyn Fn(usize) -> Option<usize>| {
        let mut order: Vec<usize> = (0..side.rows.len()).collect();
        order.sort_by_key(|at| side.rows[*at].row.position);
        let (mut previous, mut found) = (None, Vec::new());
        for at in order {
            match pair_of(at) {
                Some(pair) if !side.rows[at].row.is_transfer => previous = Some(pair),
                Some(_) => {}
                None => found.push((at, signs(&side.rows[at], previous))),
            }
        }
        found
    };
    let (gone, new) = (unpaired(before, &|at| later[at].map(|_| at)), unpaired(after, &|at| earlier[at]));
    for level in 0..3 {
        let mut groups: BTreeMap<&String, [Vec<usize>; 2]> = BTreeMap::new();
        for (side, (rows, paired)) in [(&gone, &later), (&new, &earlier)].into_iter().enumerate() {
            for (at, sign) in rows
                .iter()
                .filter(|(at, _)| paired[*at].is_none())
                .filter_map(|(at, signs)| Some((*at, signs[level].as_ref()?)))
            {
                groups.entry(sign).or_default()[side].push(at);
            }
        }
        for [old, new] in groups.into_values().filter(|[old, new]| old.len() == new.len()) {
            old.into_iter()
                .zip(new)
                .for_each(|(old, new)| (later[old], earlier[new]) = (Some(new), Some(old)));
        }
    }

    let runs = [before, after].map(|side| side.rows.first().map_or(0, |amount| amount.ns.0.len()));
    let kept = after.rows.iter().zip(earlier).zip(is_same).map(|((shown, old), is_same)| Pair {
        before: old.map(|old| &before.rows[old]),
        after: Some(shown),
        shown,
        is_renamed: old.is_some() && !is_same,
        runs,
    });
    let gone = before.rows.iter().zip(later).filter(|(_, new)| new.is_none());
    kept.chain(gone.map(|(shown, _)| Pair {
        before: Some(shown),
        after: None,
        shown,
        is_renamed: false,
        runs,
    }))
    .collect()
}
