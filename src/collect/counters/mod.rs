//! `--counters`: samples the counters of each card that the program uses.
//!
//! The counters are the whole card's, so any process can sample them. A sidecar does, for each card, and so the
//! program spends no time or memory on samples.

mod abi;
mod metrics;
mod refusal;
mod sampler;
mod worker;

pub use refusal::OPEN_COUNTERS;
pub use worker::serve;

use super::format::bell;
use super::sidecar::Sidecar;
use super::workspace::files_with_extension;
use crate::model::*;
use crate::scratch::Scratch;
use crate::threads::joined;
use crate::toolkit::Issue;
use refusal::Refusal;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use worker::Harvest;

const PERIOD: Duration = Duration::from_millis(10);
/// For a worker to read its last window, which can take a second or two.
const PATIENCE: Duration = Duration::from_secs(60);

struct Sampling {
    bell: PathBuf,
    worker: Sidecar,
}

impl Sampling {
    fn start(bell: &Path, cupti: &Path) -> Self {
        let worker = Sidecar::start("sample-counters", bell, |command| command.env("DBG_GPU_CUPTI", cupti));
        Self { bell: bell.to_owned(), worker }
    }

    /// The program waits for an answer, which a worker that has given up cannot give.
    fn answer_if_ended(&mut self) {
        let answer = self.bell.with_extension(bell::ANSWERED);
        if !self.worker.is_running() && !answer.exists() {
            drop(File::create(answer));
        }
    }

    fn harvest(self) -> Harvest {
        let lost = |fate| Harvest { refusal: Some(Refusal::Crashed(fate)), ..Harvest::default() };
        self.worker.report(PATIENCE).unwrap_or_else(lost)
    }
}

/// By the digits of each card's UUID.
#[derive(Default)]
pub struct Harvests(BTreeMap<String, Harvest>);

fn supervise(folder: &Path, cupti: &Path, running: Receiver<()>) -> Harvests {
    let mut all = BTreeMap::new();
    while running.recv_timeout(PERIOD) == Err(RecvTimeoutError::Timeout) {
        for bell in files_with_extension(folder, bell::RUNG).into_iter().flatten() {
            let card = bell.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            all.entry(card).or_insert_with(|| Sampling::start(&bell, cupti)).answer_if_ended();
        }
    }
    all.values_mut().for_each(|sampling| sampling.worker.ask_to_end());
    Harvests(all.into_iter().map(|(card, sampling)| (card, sampling.harvest())).collect())
}

impl Harvests {
    /// Samples while `run` runs a program whose recorders write to `folder`.
    pub fn gather_beside<T>(&mut self, folder: &Path, cupti: &Path, run: impl FnOnce() -> T) -> T {
        let (sender, running) = mpsc::channel();
        std::thread::scope(|scope| {
            let supervisor = scope.spawn(|| supervise(folder, cupti, running));
            let result = run();
            drop(sender);
            *self = joined(supervisor);
            result
        })
    }

    pub fn attach_to(&self, layer: &mut Layer) {
        let epoch = layer.info.epoch_ns.unwrap_or(0);
        let on_its_clock = |own: &Period| Period { start: own.start - epoch, end: own.end - epoch, ..*own };
        for (id, device) in layer.devices.clone().iter() {
            if !layer.lanes.rows().iter().any(|lane| lane.device == id) {
                continue;
            }
            let digits = uuid_digits(device.uuid.as_deref().unwrap_or_default());
            let Some(Harvest { stretches, refusal }) = self.0.get(&digits) else {
                layer.info.warnings.push(Refusal::NotAsked.warning(&device.label(), false));
                continue;
            };
            let warning = refusal.as_ref().map(|own| own.warning(&device.label(), !stretches.is_empty()));
            if warning.is_none() || !stretches.is_empty() {
                let stretches = stretches.iter().map(|own| own.iter().map(on_its_clock).collect()).collect();
                crate::ingest::add_samples(layer, id, stretches);
            }
            layer.info.warnings.extend(warning);
        }
    }
}

/// For `check`: takes the first card's counters for a moment, as `--counters` would.
pub fn try_sampling(cupti: &Path) -> Result<(), Issue> {
    let rung = || {
        let folder = Scratch::temporary()?;
        let bell = folder.path().join(worker::TRIAL).with_extension(bell::RUNG);
        std::fs::write(&bell, [0])?;
        anyhow::Ok((folder, bell))
    };
    let (_folder, bell) =
        rung().map_err(|error| Refusal::Crashed(format!("could not be started ({error})")).issue())?;
    Sampling::start(&bell, cupti).harvest().refusal.map_or(Ok(()), |refusal| Err(refusal.issue()))
}
