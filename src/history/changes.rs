//! Where a series of times leaves its level. A level is the median of its first few points, so a
//! slow drift is caught too, once it has added up.

use crate::model::{Ns, worded_enum};
use crate::stats::{median, median_ns};

const LEVEL_POINTS: usize = 5;
/// With fewer points than this, noise cannot be told from change, and only the threshold counts.
const NOISE_POINTS: usize = 8;
/// A change must be this many times the usual step between neighbours: about four standard deviations.
const NOISE_FACTOR: f64 = 4.0;

worded_enum! {
    State {
        /// The next point is off the old level too.
        Held = "held",
        /// The next point is back at the old level.
        Reverted = "reverted",
        /// There is no next point yet.
        Latest = "latest",
    }
}

#[derive(Debug, PartialEq)]
pub struct Shift {
    pub at: usize,
    pub level_ns: Ns,
    pub state: State,
}

/// The share of their level by which values have to move.
fn tolerance(values: &[Ns], threshold_pct: f64) -> f64 {
    let steps =
        values.windows(2).map(|pair| pair[0].abs_diff(pair[1]) as f64 / pair[0].max(pair[1]).max(1) as f64);
    let noise = if values.len() >= NOISE_POINTS { median(steps).unwrap_or(0.0) } else { 0.0 };
    (threshold_pct / 100.0).max(NOISE_FACTOR * noise)
}

pub fn shifts(values: &[Ns], threshold_pct: f64) -> Vec<Shift> {
    let tolerance = tolerance(values, threshold_pct);
    let mut level = Vec::new();
    let mut shifts = Vec::new();
    for (at, value) in values.iter().copied().enumerate() {
        let level_ns = median_ns(level.iter().copied()).unwrap_or(value);
        let is_off = |ns: Ns, share: f64| ns.abs_diff(level_ns) as f64 > share * level_ns as f64;
        if !is_off(value, tolerance) {
            if level.len() < LEVEL_POINTS {
                level.push(value);
            }
            continue;
        }
        // A next point just inside the tolerance has not come back: it must be nearer the old level than the new.
        let state = match values.get(at + 1) {
            None => State::Latest,
            Some(next) if is_off(*next, tolerance) || next.abs_diff(value) < next.abs_diff(level_ns) => {
                State::Held
            }
            Some(_) => State::Reverted,
        };
        if state == State::Held {
            level = vec![value];
        }
        shifts.push(Shift { at, level_ns, state });
    }
    shifts
}

#[cfg(test)]
mod tests {
    use super::{State::*, *};

    fn found(values: &[Ns]) -> Vec<(usize, Ns, State)> {
        shifts(values, 5.0).into_iter().map(|shift| (shift.at, shift.level_ns, shift.state)).collect()
    }

    #[test]
    fn a_step_a_spike_and_a_last_point_are_told_apart() {
        assert_eq!(found(&[100, 101, 99, 120, 121]), [(3, 100, Held)]);
        assert_eq!(found(&[100, 130, 100, 100, 80]), [(1, 100, Reverted), (4, 100, Latest)]);
        assert_eq!(found(&[0, 0, 50, 50, 0, 0]), [(2, 0, Held), (4, 50, Held)]);
        assert_eq!((found(&[]), found(&[7])), (vec![], vec![]));
    }

    #[test]
    fn a_drift_is_caught_once_it_adds_up() {
        let creeping: Vec<Ns> = (0..11).map(|at| 1000 + 10 * at).collect();
        assert_eq!(found(&creeping), [(8, 1020, Held)]);
    }

    #[test]
    fn a_noisy_series_needs_a_larger_change() {
        let noisy = [100, 107, 99, 106, 100, 94, 101, 108, 100];
        assert_eq!(found(&noisy), []);
        assert_eq!(found(&[&noisy[..], &[160, 155]].concat()), [(9, 100, Held)]);
    }
}
