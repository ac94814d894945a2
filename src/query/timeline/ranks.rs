//! `ranks`: each GPU's split of time, who waits for whom, and why.

use super::collectives::{self, Collective, Unmatched};
use crate::analysis::collectives::{Excess, Party, Straggler, Waits};
use crate::analysis::mask::Mask;
use crate::analysis::split::{Split, splits};
use crate::model::*;
use crate::query::piece::Gpu;
use crate::query::{Data, Inquiry, Listing, Need};
use crate::store::Depth;
use crate::units::counted;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct Ranks {
    pub ranks: Listing<RankRow>,
    /// The GPU that the others wait for the longest.
    pub late: Option<RankRow>,
    pub straggler: Option<StragglerRow>,
    pub collectives: Listing<Collective>,
    pub unmatched: Listing<Unmatched>,
    /// The GPU that computes the longest, whether it is listed or not.
    #[serde(skip)]
    pub busiest: Option<RankRow>,
    #[serde(skip)]
    pub least_compute_ns: Ns,
}

#[derive(Clone, Serialize)]
pub struct RankRow {
    #[serde(flatten)]
    pub split: Split,
    /// Its time in collectives beyond their true latency. `None` if it is in no matched collective.
    pub wait_ns: Option<Ns>,
    /// The collectives to which it came last, and how long the first to come waited in them.
    pub times_late: u64,
    pub caused_wait_ns: Ns,
}

/// A GPU that is late on the whole, and not only in turns.
#[derive(Serialize)]
pub struct StragglerRow {
    #[serde(flatten)]
    pub gpu: Gpu,
    /// The one that waits longest for it.
    pub peer: Gpu,
    pub more_of: Vec<Excess>,
}

#[derive(Clone, Copy, Default)]
struct Waiting {
    wait_ns: Option<Ns>,
    times_late: u64,
    caused_ns: Ns,
}

fn waiting(waits: &Waits) -> BTreeMap<Gpu, Waiting> {
    let mut all = vec![Waiting::default(); waits.parties.len()];
    for meeting in waits.meetings() {
        for round in &meeting.rounds {
            for (seat, wait_ns) in meeting.seats.iter().zip(&round.waits) {
                *all[seat.party].wait_ns.get_or_insert(0) += wait_ns;
            }
            let late = &mut all[meeting.seats[round.late].party];
            late.times_late += u64::from(round.longest_wait_ns() > 0);
            late.caused_ns += round.longest_wait_ns();
        }
    }
    waits.parties.iter().map(|party| Gpu::from(&party.split)).zip(all).collect()
}

fn warn_of_unmatched(inquiry: &Inquiry, unmatched: &[Unmatched], gpus: usize) {
    let is_collective = |row: &&Unmatched| !row.traffic.operation.is_some_and(Operation::is_point_to_point);
    let calls = unmatched.iter().filter(is_collective).map(|row| row.traffic.calls).sum();
    if calls == 0 {
        return;
    }
    let message = if gpus == 1 {
        "Who waits for whom takes the traces of several ranks: `dbg gpu import DIR`.".to_owned()
    } else {
        format!(
            "The waits leave out {}: no other GPU of the session ends the same ones at the same times.",
            counted(calls, "collective")
        )
    };
    inquiry.warn(Warning::new(Diagnostic::PartialAnswer, message));
}

/// All but the rows of the collectives.
fn lateness(inquiry: &Inquiry, layer: &Layer, mask: &Mask, splits: Vec<Split>, waits: &Waits) -> Ranks {
    if let Some(note) = waits.note_on_start() {
        inquiry.warn(note);
    }
    let waiting = waiting(waits);
    let rank_row = |split: Split| {
        let own = waiting.get(&Gpu::from(&split)).copied().unwrap_or_default();
        RankRow { split, wait_ns: own.wait_ns, times_late: own.times_late, caused_wait_ns: own.caused_ns }
    };
    let ranks: Vec<_> = splits.into_iter().map(rank_row).collect();
    let late =
        ranks.iter().filter(|row| row.caused_wait_ns > 0).max_by_key(|row| row.caused_wait_ns).cloned();
    let straggler = Straggler::among(waits).map(|straggler| StragglerRow {
        gpu: Gpu::from(&straggler.late.party.split),
        peer: Gpu::from(&straggler.early.party.split),
        more_of: Excess::of(layer, mask, &straggler),
    });
    Ranks {
        busiest: ranks.iter().max_by_key(|row| row.split.compute_ns).cloned(),
        least_compute_ns: ranks.iter().map(|row| row.split.compute_ns).min().unwrap_or(0),
        ranks: inquiry.list(ranks),
        late,
        straggler,
        collectives: inquiry.list([]),
        unmatched: inquiry.list([]),
    }
}

pub fn from_events(inquiry: &Inquiry, Data { layer, mask }: &Data) -> Ranks {
    let splits = splits(layer, mask);
    let parties = Party::all(layer, mask, &splits);
    let waits = Waits::of(&parties);
    let unmatched = collectives::unmatched(layer, &waits);
    warn_of_unmatched(inquiry, &unmatched, splits.len());
    Ranks {
        collectives: inquiry.list(collectives::matched(layer, &waits)),
        unmatched: inquiry.list(unmatched),
        ..lateness(inquiry, layer, mask, splits, &waits)
    }
}

/// Who is late in the judged time, without the events and so without the collectives' rows. `None` if no GPU runs any.
pub fn from_digests(inquiry: &Inquiry) -> Result<Option<Ranks>> {
    let Data { layer, mask } = &inquiry.data(Need::Timeline, Depth::Sums)?;
    let parties = inquiry.parties(layer.info.source)?;
    if parties.is_empty() {
        return Ok(None);
    }
    let splits = parties.iter().map(|party| party.split.clone()).collect();
    Ok(Some(lateness(inquiry, layer, &mask.judged(layer), splits, &Waits::of(&parties))))
}

pub fn ranks(inquiry: &Inquiry) -> Result<Ranks> {
    Ok(from_events(inquiry, &inquiry.data(Need::Timeline, Depth::Events)?))
}
