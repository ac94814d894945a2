//! What some work costs in a mean step, so that neither one preempted launch nor the run's length moves it.
//!
//! Time that varies while the launches stay the same is noise, and is trimmed. Steps with other launches
//! than usual, such as an evaluation in every tenth, do other work: that is counted, and noted as rare.

use crate::stats::trimmed_mean;
use serde::{Deserialize, Serialize};

/// The usual number of launches is the lowest that this share of the steps have. No regular pattern
/// (one step in four, one in five) lies on it, so runs of different lengths agree.
const USUAL_SHARE: f64 = 0.225;

/// Work that only some steps do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rare {
    /// Its part of the time of a mean step.
    pub ns: f64,
    /// The share of the steps that do it.
    pub presence: f64,
}

impl Rare {
    /// Takes in that of another process, rank or run, which is this `share` of the mean.
    pub fn absorb(&mut self, other: Self, share: f64) {
        (self.ns, self.presence) = (self.ns + other.ns * share, self.presence.max(other.presence));
    }
}

/// The time per step, and the rare part of that. `steps` has the launches and the time of each step that has any.
pub fn cost(mut steps: Vec<(u32, f64)>, all_steps: usize) -> (f64, Option<Rare>) {
    steps.sort_unstable_by_key(|step| step.0);
    let share = |count: usize| count as f64 / all_steps as f64;
    let mean = |steps: &[(u32, f64)]| trimmed_mean(steps.iter().map(|step| step.1)).unwrap_or(0.0);
    let (launches, usual_ns, usual_steps) = match all_steps.saturating_sub(steps.len()) {
        without if share(without) >= USUAL_SHARE => (0, 0.0, without),
        _ => match steps.chunk_by(|a, b| a.0 == b.0).find(|alike| share(alike.len()) >= USUAL_SHARE) {
            Some(alike) => (alike[0].0, mean(alike), alike.len()),
            None => return (mean(&steps) * share(steps.len()), None),
        },
    };
    let others = steps.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike[0].0 != launches);
    let others_ns: f64 = others.map(|alike| mean(alike) * share(alike.len())).sum();
    let presence = share(all_steps - usual_steps);
    let rare = Rare { ns: others_ns - usual_ns * presence, presence };
    (usual_ns + rare.ns, (presence > 0.0).then_some(rare))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_launch_is_trimmed_and_further_launches_are_rare_work() {
        let usual = [(1, 100.0); 6];
        assert_eq!(cost([&usual[..], &[(1, 900.0), (1, 100.0)]].concat(), 8), (100.0, None));
        let rare = Rare { ns: 100.0, presence: 0.125 };
        assert_eq!(cost([&usual[..], &[(9, 900.0), (1, 100.0)]].concat(), 8), (200.0, Some(rare)));
    }

    #[test]
    fn work_in_every_second_step_is_trimmed_too() {
        let steps = vec![(1, 100.0), (1, 100.0), (1, 900.0), (1, 100.0)];
        assert_eq!(cost(steps, 8), (50.0, Some(Rare { ns: 50.0, presence: 0.5 })));
    }
}
