//! The sidecar that samples one card, whenever the recorder says that the program launches work on it.
//!
//! Reading a sample takes several times as long as the sample lasts, so only windows of the run are sampled. The
//! first is long, and holds all of a short program. The others are short, and so spread over all steps.

use super::refusal::Refusal;
use super::sampler::Sampler;
use crate::collect::format::bell;
use crate::collect::sidecar::Duty;
use crate::ingest::Stretches;
use crate::model::Period;
use crate::toolkit::{Driver, Library};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

/// The bell's name where there is no program, and the first card is only tried.
pub const TRIAL: &str = "trial";

const LISTENING_PERIOD: Duration = Duration::from_millis(1);
/// It takes about 350 MB until it has been read.
const FIRST_WINDOW: Duration = Duration::from_millis(200);
const WINDOW: Duration = Duration::from_millis(10);
/// The card has come to rest when its windows have been idle, and the bell silent, for so long.
const REST: Duration = Duration::from_nanos(6 * bell::PERIOD_NS);
/// These hold once more has been sampled than is kept.
const LONGEST_BURST: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, Deserialize)]
pub struct Harvest {
    /// In Unix time.
    pub stretches: Vec<Vec<Period>>,
    pub refusal: Option<Refusal>,
}

struct Worker<'a> {
    sampler: Sampler,
    bell: &'a Path,
    /// The bell's size when it was last heard.
    rings: u64,
    duty: &'a Duty,
    stretches: Stretches,
}

impl Worker<'_> {
    fn has_rung(&mut self) -> bool {
        let rings = self.bell.metadata().map_or(self.rings, |bell| bell.len());
        std::mem::replace(&mut self.rings, rings) != rings
    }

    /// Returns whether the card did anything in the window.
    fn read(&mut self) -> Result<bool, Refusal> {
        let periods = self.sampler.decode()?;
        let was_busy = periods.iter().any(|period| !period.loads.is_idle());
        periods.into_iter().for_each(|period| self.stretches.add(period));
        Ok(was_busy)
    }

    fn first_window(&mut self) -> Result<(), Refusal> {
        self.sampler.set_window(FIRST_WINDOW)?;
        self.sampler.start()?;
        // If this fails, the program's first launch only waits longer.
        drop(File::create(self.bell.with_extension(bell::ANSWERED)));
        self.duty.lasts(FIRST_WINDOW);
        self.sampler.stop()?;
        self.read().map(drop)
    }

    /// One window after another, until the card comes to rest.
    fn burst(&mut self) -> Result<(), Refusal> {
        self.sampler.start()?;
        let started = Instant::now();
        let mut window_opened = started;
        let mut last_active = started;
        loop {
            let goes_on = self.duty.lasts(WINDOW.saturating_sub(window_opened.elapsed()));
            window_opened = Instant::now();
            let was_busy = self.read()?;
            self.sampler.clear()?;
            if self.has_rung() || was_busy {
                last_active = Instant::now();
            }
            let has_enough = self.stretches.surplus() > 0.0 && started.elapsed() > LONGEST_BURST;
            if !goes_on || has_enough || last_active.elapsed() > REST {
                break;
            }
        }
        self.sampler.stop()?;
        self.read()?;
        self.sampler.clear()
    }

    fn run(&mut self) -> Result<(), Refusal> {
        self.first_window()?;
        self.sampler.set_window(WINDOW)?;
        loop {
            let started = Instant::now();
            if self.has_rung() {
                self.burst()?;
            }
            // The more has been sampled already, the less a further burst is worth its processor time.
            let pause = started.elapsed().mul_f64(self.stretches.surplus()).min(LONGEST_PAUSE);
            if !self.duty.lasts(pause.max(LISTENING_PERIOD)) {
                return Ok(());
            }
        }
    }
}

fn open(bell: &Path) -> Result<Sampler, Refusal> {
    let driver = Driver::load()?;
    let cupti = Library::Cupti.load(None, Some(driver.cuda_major()))?;
    let wanted = bell.file_stem().unwrap_or_default();
    let cards = driver.cards()?;
    let card = cards.iter().find(|card| wanted == TRIAL || *wanted == *format!("{:032x}", card.uuid));
    Sampler::open(&cupti, card.ok_or(Refusal::Hidden)?)
}

/// Samples the card of a bell.
pub fn serve(bell: &Path) -> Result<()> {
    let duty = Duty::begin(bell);
    let sampler = match open(bell) {
        Ok(sampler) => sampler,
        Err(refusal) => return duty.report(&Harvest { stretches: Vec::new(), refusal: Some(refusal) }),
    };
    let mut worker = Worker { sampler, bell, rings: 0, duty: &duty, stretches: Stretches::default() };
    let refusal = worker.run().err();
    let reported = duty.report(&Harvest { stretches: worker.stretches.finish(), refusal });
    worker.sampler.close();
    reported
}
