//! Samples all variants in turns of a few milliseconds, so that a change of clock or temperature meets them alike.

use super::channel::Channel;
use super::outcome::Sample;
use super::timer::Timer;
use super::trial::Trial;
use crate::live::clocks::Watcher;
use crate::live::stopping::Rule;
use crate::model::Ns;
use crate::stats;
use anyhow::Result;
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

/// Time for an idle card's clocks to rise.
const WARM_UP: Duration = Duration::from_millis(100);
const TURN_NS: Ns = 2_000_000;
/// So that even the shortest kernel takes several turns.
const MOST_PER_TURN: Ns = 10;
/// Events cannot show what tracing costs a shorter kernel, and a longer one is not worth the wait.
const UNTRACED_NS: Range<Ns> = 20_000..50_000_000;
/// An SM's time for each block. On an H200, tracing cost 9% at a tenth of this.
const SHORT_BLOCK_NS: f64 = 1000.0;

#[derive(Default)]
struct Series {
    samples: Vec<Sample>,
    spent: Duration,
    /// The latest launch, timed or warming up.
    last_ns: Option<Ns>,
}

impl Series {
    fn is_done(&self, rule: Rule) -> bool {
        rule.is_met(&self.samples.iter().map(|sample| sample.duration).collect::<Vec<_>>(), self.spent)
    }

    fn take_turn(&mut self, trial: &Trial, timer: &Timer, rule: Rule, is_warm: bool) -> Result<()> {
        let fitting = self.last_ns.map_or(1, |ns| (TURN_NS / ns.max(1)).clamp(1, MOST_PER_TURN));
        let count = rule.room(self.samples.len(), self.spent).min(fitting as usize);
        let start = Instant::now();
        if count > 0 {
            let samples = timer.batch(trial, count)?;
            self.last_ns = samples.last().map(|sample| sample.duration);
            if is_warm {
                self.samples.extend(samples);
                self.spent += start.elapsed();
            }
        }
        Ok(())
    }
}

/// By case. One that failed on the way has none.
type Samples = BTreeMap<usize, Vec<Sample>>;

fn median_ns(samples: &[Sample]) -> Option<Ns> {
    stats::median_ns(samples.iter().map(|sample| sample.duration))
}

pub fn sample(
    trials: &[Trial],
    timer: &Timer,
    rule: Rule,
    watcher: &mut Watcher,
    channel: &Channel,
) -> Result<Samples> {
    let mut all: Vec<Option<Series>> = trials.iter().map(|_| Some(Series::default())).collect();
    let start = Instant::now();
    let mut is_warm = false;
    // A variant that is done goes on while others are not, within its own budget.
    while !all.iter().flatten().all(|series| series.is_done(rule)) {
        for (trial, slot) in trials.iter().zip(&mut all) {
            if let Some(Err(error)) =
                slot.as_mut().map(|series| series.take_turn(trial, timer, rule, is_warm))
            {
                channel.fail(timer.gpu, trial.index, error.into())?;
                *slot = None;
            }
            if is_warm {
                watcher.look(timer.gpu);
            }
        }
        is_warm = start.elapsed() > WARM_UP;
        // This fails, and so ends the work, once the command has been killed.
        channel.working_on(None)?;
    }
    Ok(trials.iter().zip(all).filter_map(|(trial, series)| Some((trial.index, series?.samples))).collect())
}

/// Tracing, by CUPTI and so by nsys too, slows a kernel of many short blocks. This turns it off, and
/// gives such kernels' medians by events.
pub fn sample_untraced(
    trials: &[Trial],
    traced: &mut Samples,
    timer: &mut Timer,
    channel: &Channel,
) -> Result<BTreeMap<usize, Ns>> {
    let mut medians = BTreeMap::new();
    if !timer.stop_tracing() {
        return Ok(medians);
    }
    let sms = timer.gpu.card.device.sm_count.unwrap_or(1);
    for trial in trials {
        let Some(median) = traced.get(&trial.index).and_then(|samples| median_ns(samples)) else { continue };
        let blocks: f64 = trial.kernel.geometry.grid.map(f64::from).iter().product();
        if !UNTRACED_NS.contains(&median) || median as f64 * f64::from(sms) / blocks > SHORT_BLOCK_NS {
            continue;
        }
        match timer.batch(trial, MOST_PER_TURN as usize) {
            Ok(samples) => medians.extend(median_ns(&samples).map(|median| (trial.index, median))),
            Err(error) => {
                channel.fail(timer.gpu, trial.index, error.into())?;
                traced.remove(&trial.index);
            }
        }
    }
    Ok(medians)
}
