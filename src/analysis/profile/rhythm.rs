//! How often something comes that not every step has, and how well a run of some length can tell.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rhythm {
    /// How often it comes per step.
    pub rate: f64,
    /// The steps from one time to the next are at least so many.
    pub shortest: usize,
    /// And at most so many. It takes two times to know that.
    pub longest: Option<usize>,
}

impl Rhythm {
    /// `times` are the positions, in order, of those among `steps` steps that have it.
    pub fn of(times: &[usize], steps: usize) -> Self {
        let (Some(first), Some(last)) = (times.first(), times.last()) else { return Self::absent(steps) };
        let at_the_ends = (first + 1).max(steps - last);
        let gaps = times.windows(2).map(|pair| pair[1] - pair[0]);
        match gaps.clone().min().zip(gaps.max()) {
            None => Self { rate: 1.0 / steps as f64, shortest: at_the_ends, longest: None },
            Some((shortest, longest)) => {
                // Counting from the first time to the last keeps the run's length out of it.
                let is_throughout = at_the_ends <= longest;
                let rate = if is_throughout {
                    (times.len() - 1) as f64 / (last - first) as f64
                } else {
                    times.len() as f64 / steps as f64
                };
                Self { rate, shortest, longest: Some(longest.max(at_the_ends)) }
            }
        }
    }

    /// Of something that none of `steps` steps had.
    pub fn absent(steps: usize) -> Self {
        Self { rate: 0.0, shortest: steps + 1, longest: None }
    }

    /// Of something that may come at any pace.
    pub fn unknown(rate: f64) -> Self {
        Self { rate, shortest: 0, longest: None }
    }

    /// What several runs or ranks have in common.
    pub fn joint(all: &[Self]) -> Option<Self> {
        let longest: Option<Vec<usize>> = all.iter().map(|own| own.longest).collect();
        Some(Self {
            shortest: all.iter().map(|own| own.shortest).min()?,
            longest: longest.and_then(|longest| longest.into_iter().max()),
            rate: all.iter().map(|own| own.rate).sum::<f64>() / all.len() as f64,
        })
    }

    /// Whether no one pace fits both, so that the runs' lengths cannot explain their rates.
    pub fn differs_from(&self, other: &Self) -> bool {
        let is_quicker = |a: &Self, b: &Self| a.longest.is_some_and(|longest| longest < b.shortest);
        is_quicker(self, other) || is_quicker(other, self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every(period: usize, steps: usize) -> Rhythm {
        Rhythm::of(&Vec::from_iter((period - 1..steps).step_by(period)), steps)
    }

    #[test]
    fn one_pace_never_differs_from_itself_at_any_length() {
        for steps in 1..50 {
            assert!(!every(10, steps).differs_from(&every(10, 29)), "{steps}");
        }
        assert_eq!(every(10, 29).rate, 0.1);
    }

    #[test]
    fn another_pace_shows_once_one_run_has_it_twice() {
        assert!(every(10, 20).differs_from(&every(20, 20)));
        assert!(every(10, 20).differs_from(&Rhythm::absent(10)));
        assert!(!every(10, 19).differs_from(&every(20, 20)));
    }
}
