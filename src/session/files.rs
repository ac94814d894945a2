//! Imports several files at once. As many are in memory as there are cores, however many there are.

use super::draft::{Draft, Prepared};
use crate::import::{self, Imported, LocalFile, Trace};
use crate::progress::Progress;
use crate::store::Session;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;

enum Read {
    Layers(Vec<Prepared>, Trace),
    Database(LocalFile),
}

fn read(path: &Path, progress: &Progress) -> Result<Read> {
    progress.stage("reading");
    Ok(match import::read(path, progress)? {
        Imported::Database(file) => Read::Database(file),
        Imported::Trace(mut trace) => {
            progress.stage("attributing");
            Read::Layers(
                std::mem::take(&mut trace.layers).into_iter().map(Draft::prepare).collect::<Result<_>>()?,
                trace,
            )
        }
    })
}

fn add(draft: &mut Draft, path: &Path, read: Read) -> Result<()> {
    match read {
        Read::Layers(layers, trace) => {
            trace.meta.iter().try_for_each(|(key, value)| draft.set_meta(key, value))?;
            trace.failures.iter().try_for_each(|failure| draft.add_failure(failure))?;
            layers.into_iter().try_for_each(|layer| draft.add_prepared(layer))
        }
        Read::Database(file) if Session::is_session(file.path()) => {
            draft.add_session(&Session::open(file.path(), &path.display().to_string())?)
        }
        Read::Database(_) => Err(import::not_a_trace("it is a SQLite database of no known profiler"))
            .with_context(|| format!("cannot import {}", path.display())),
    }
}

/// Adds the traces and sessions at `paths` to `draft`, in that order.
pub fn import_files(draft: &mut Draft, paths: &[PathBuf]) -> Result<()> {
    let bytes = paths.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    let workers = std::thread::available_parallelism().map_or(1, usize::from).min(paths.len());
    Progress::during(bytes, |progress| {
        std::thread::scope(|scope| {
            let start = |worker| {
                let (results, receiver) = sync_channel(0);
                let mut own = paths.iter().skip(worker).step_by(workers);
                scope
                    .spawn(move || own.try_for_each(|path| results.send(read(path, progress)).map_err(drop)));
                receiver
            };
            let receivers: Vec<_> = (0..workers).map(start).collect();
            paths.iter().zip(receivers.iter().cycle()).try_for_each(|(path, receiver)| {
                let read = receiver.recv()??;
                progress.stage("storing");
                add(draft, path, read)
            })
        })
    })
}
