//! Finds the calls that are one collective on several GPUs.
//!
//! Two GPUs that end their collectives together take equally long from one end to the next, whatever their clocks
//! say. That lines up recordings which begin at different calls, and tells groups apart where the trace names none.

use super::tracks::{Call, Party, Track};
use crate::model::Ns;
use std::collections::BTreeMap;
use std::ops::Range;

/// How many calls of two tracks are compared, so that a thousand ranks are grouped quickly.
const MOST_COMPARED: usize = 256;
/// Ranks leave a ring one after another. This part of a call is also too little for a straggler.
const RING_PART: Ns = 10;

/// One GPU's part in a run of collectives. All seats of a match have equally many calls.
#[derive(Clone, Copy)]
pub struct Seat<'a> {
    /// Its position among the parties.
    pub party: usize,
    pub track: &'a Track,
    /// The position of its first call in the track.
    pub first: usize,
    pub calls: &'a [Call],
}

pub struct Matches<'a> {
    pub matched: Vec<Vec<Seat<'a>>>,
    /// Whole tracks that have no partner.
    pub alone: Vec<Seat<'a>>,
}

/// The leader's call `n` is the other's call `n + shift`.
#[derive(Clone, Copy)]
struct Alignment {
    shift: isize,
    /// How much the times from one end to the next differ, on average.
    misfit_ns: Ns,
    end_together: bool,
}

/// The leader's calls that the other has too.
fn overlap(leader: &[Call], other: &[Call], shift: isize) -> Range<usize> {
    let end = (other.len() as isize - shift).clamp(0, leader.len() as isize);
    (-shift).clamp(0, end) as usize..end as usize
}

impl Alignment {
    fn at(leader: &[Call], other: &[Call], shift: isize) -> Option<Self> {
        let shared = overlap(leader, other, shift);
        let is_whole = shared.len() == leader.len().max(other.len());
        if !is_whole && (shared.len() < 2 || 2 * shared.len() < leader.len().min(other.len())) {
            return None;
        }
        let mut compared = 0;
        let mut together = 0;
        let mut misfit_ns = 0;
        for at in (shared.start + 1..shared.end).step_by(1 + shared.len() / MOST_COMPARED) {
            let own = at.saturating_add_signed(shift);
            let apart_ns =
                (leader[at].end() - leader[at - 1].end() - other[own].end() + other[own - 1].end()).abs();
            let wait_ns = (leader[at].duration - other[own].duration).abs();
            let longer_ns = leader[at].duration.max(other[own].duration);
            compared += 1;
            together += Ns::from(apart_ns <= (wait_ns / 2).max(longer_ns / RING_PART));
            misfit_ns += apart_ns;
        }
        Some(Self {
            shift,
            misfit_ns: misfit_ns / compared.max(1),
            end_together: 4 * together >= 3 * compared,
        })
    }
}

/// The shift at which the clocks agree best on when the leader's middle call ends.
fn shift_by_clock(leader: &Track, other: &Track) -> Option<isize> {
    let middle = leader.calls.len() / 2;
    let end = leader.origin.saturating_sub(other.origin).saturating_add(leader.calls.get(middle)?.end());
    let after = other.calls.partition_point(|call| call.end() < end);
    let near = after.saturating_sub(1)..other.calls.len().min(after + 1);
    Some(near.min_by_key(|at| other.calls[*at].end().abs_diff(end))? as isize - middle as isize)
}

fn shift_between(leader: &Track, other: &Track) -> Option<isize> {
    let by_last = other.calls.len() as isize - leader.calls.len() as isize;
    let are_as_many = by_last == 0;
    // A regular program fits at many shifts, so the likeliest comes first.
    let shifts = [are_as_many.then_some(0), shift_by_clock(leader, other), Some(by_last), Some(0)];
    let tried =
        shifts.into_iter().flatten().filter_map(|shift| Alignment::at(&leader.calls, &other.calls, shift));
    let fitting: Vec<Alignment> = tried.filter(|alignment| alignment.end_together).collect();
    if let Some(least_ns) = fitting.iter().map(|alignment| alignment.misfit_ns).min() {
        return fitting.iter().find(|alignment| alignment.misfit_ns <= 2 * least_ns).map(|found| found.shift);
    }
    // The members of a group make the same calls. But in an all-to-all each ends when its own peers have answered.
    let is_exchange = ["SendRecv", "Generic"].iter().any(|word| leader.kernel.contains(word));
    (are_as_many && leader.group.is_some() && !is_exchange).then_some(0)
}

/// Cuts the seats to the calls that all of them have. The first is the leader.
fn common_calls<'a>(members: &[(Seat<'a>, isize)]) -> Option<Vec<Seat<'a>>> {
    let (leader, _) = members.first()?;
    let overlaps = members.iter().map(|(seat, shift)| overlap(leader.calls, seat.calls, *shift));
    let shared = overlaps.reduce(|one, next| one.start.max(next.start)..one.end.min(next.end))?;
    if members.len() < 2 || shared.is_empty() {
        return None;
    }
    let cut = |(seat, shift): &(Seat<'a>, isize)| {
        let first = shared.start.saturating_add_signed(*shift);
        Seat { first, calls: &seat.calls[first..first + shared.len()], ..*seat }
    };
    Some(members.iter().map(cut).collect())
}

impl<'a> Matches<'a> {
    pub fn of(parties: &'a [Party]) -> Self {
        let mut matches = Self { matched: Vec::new(), alone: Vec::new() };
        let mut alike = BTreeMap::<_, Vec<Seat>>::new();
        for (party, own) in parties.iter().enumerate() {
            for track in &own.tracks {
                let seat = Seat { party, track, first: 0, calls: &track.calls };
                if track.is_point_to_point {
                    matches.alone.push(seat);
                } else {
                    alike.entry((&track.kernel, &track.group)).or_default().push(seat);
                }
            }
        }
        alike.into_values().for_each(|seats| matches.add(seats));
        matches
    }

    /// Divides tracks of one kernel into those that run together. They are in order of their parties.
    fn add(&mut self, mut seats: Vec<Seat<'a>>) {
        while !seats.is_empty() {
            let leader = seats.remove(0);
            let mut members = vec![(leader, 0)];
            seats.retain(|seat| {
                let is_seated = members.last().is_some_and(|(last, _)| last.party == seat.party);
                let shift = if is_seated { None } else { shift_between(leader.track, seat.track) };
                members.extend(shift.map(|shift| (*seat, shift)));
                shift.is_none()
            });
            match common_calls(&members) {
                Some(matched) => self.matched.push(matched),
                None => self.alone.extend(members.into_iter().map(|(seat, _)| seat)),
            }
        }
    }
}
