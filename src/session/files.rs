//! Imports several files at once. As many are in memory as there are cores, however many there are.

use super::draft::Draft;
use super::stored::Prepared;
use super::windows::{self, Window};
use crate::error::code_and_hint;
use crate::import::{self, Archive, Imported, LocalFile, Origin, Part, Source, Sources, Trace};
use crate::model::{Diagnostic, Failure, Warning};
use crate::progress::Progress;
use crate::store::Session;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, PoisonError};

/// The codes of the errors which say that a file is sound, but has no GPU work.
const NO_WORK: [Diagnostic; 3] = [Diagnostic::NoKernels, Diagnostic::CountersDenied, Diagnostic::NotATrace];

enum Read {
    Layers(Vec<Prepared>, Trace),
    Database(LocalFile),
    Archive(Archive),
}

fn lacks_work(error: &anyhow::Error) -> bool {
    NO_WORK.contains(&code_and_hint(error).0)
}

fn failure(error: &anyhow::Error) -> Failure {
    Failure { phase: "import".to_owned(), error: format!("{error:#}") }
}

/// The files that the user named, or those of one archive.
struct Batch<'a> {
    sources: Sources,
    within: Option<&'a Archive>,
    /// Warnings about the import as a whole, which go with the first layer that is read.
    notes: Mutex<Vec<Warning>>,
    progress: &'a Progress,
}

impl<'a> Batch<'a> {
    fn new(mut sources: Sources, within: Option<&'a Archive>, progress: &'a Progress) -> Self {
        Self { notes: Mutex::new(std::mem::take(&mut sources.notes)), sources, within, progress }
    }

    fn origin(&self, part: &'a Part) -> Origin<'a> {
        Origin { path: &part.path, archive: self.within, progress: self.progress }
    }

    /// A stage without GPU work is kept as a failure, as long as another has some.
    fn read_stages(&self, parts: &[Part]) -> Result<Imported> {
        let mut windows = Vec::new();
        let mut without_work = Vec::new();
        for part in parts {
            let origin = self.origin(part);
            match import::read_from(origin) {
                Ok(Imported::Trace(trace)) => {
                    let stage = part.stage.as_deref().unwrap_or_default();
                    windows.extend(trace.layers.into_iter().map(|layer| Window::new(layer, stage)));
                }
                Ok(_) => {
                    let what = format!("{} is no stage's trace", origin.shown().display());
                    without_work.push(import::not_a_trace(&what));
                }
                Err(error) if lacks_work(&error) => without_work.push(error),
                Err(error) => return Err(error),
            }
        }
        let layers = Vec::from_iter(windows::join(windows));
        if layers.is_empty() && !without_work.is_empty() {
            return Err(without_work.remove(0));
        }
        Ok(Imported::Trace(Trace {
            layers,
            failures: without_work.iter().map(failure).collect(),
            ..Trace::default()
        }))
    }

    fn read(&self, source: &Source) -> Result<Read> {
        self.progress.stage("reading");
        let imported = match &source.parts[..] {
            [only] => import::read_from(self.origin(only))?,
            parts => self.read_stages(parts)?,
        };
        let mut trace = match imported {
            Imported::Database(file) => return Ok(Read::Database(file)),
            Imported::Archive(archive) => return Ok(Read::Archive(archive)),
            Imported::Trace(trace) => trace,
        };
        for layer in &mut trace.layers {
            layer.set_rank(source.rank.given(layer.info.rank));
            layer.info.warnings.append(&mut self.notes.lock().unwrap_or_else(PoisonError::into_inner));
        }
        self.progress.stage("attributing");
        let layers =
            std::mem::take(&mut trace.layers).into_iter().map(Prepared::new).collect::<Result<_>>()?;
        Ok(Read::Layers(layers, trace))
    }

    fn add(&self, draft: &mut Draft, path: &Path, read: Read) -> Result<()> {
        match read {
            Read::Layers(layers, trace) => {
                trace.meta.iter().try_for_each(|(key, value)| draft.inherit_meta(key, value))?;
                trace.failures.iter().try_for_each(|failure| draft.add_failure(failure))?;
                layers.into_iter().try_for_each(|layer| draft.add_prepared(layer))
            }
            // An archive in a folder is no trace, so this goes only one level deep.
            Read::Archive(archive) => {
                let sources = Sources::within(&archive, draft.repeats)?;
                self.progress.lengthen(sources.bytes());
                Batch::new(sources, Some(&archive), self.progress).import(draft)
            }
            Read::Database(file) if Session::is_session(file.path()) => {
                draft.add_session(&Session::open(file.path(), &path.display().to_string())?)
            }
            Read::Database(_) => Err(import::not_a_trace("it is a SQLite database of no known profiler"))
                .with_context(|| format!("cannot import {}", path.display())),
        }
    }

    fn import(&self, draft: &mut Draft) -> Result<()> {
        let sources = &self.sources.list;
        let workers = std::thread::available_parallelism().map_or(1, usize::from).min(sources.len());
        let mut without_work = Vec::new();
        std::thread::scope(|scope| {
            let start = |worker| {
                let (results, receiver) = sync_channel(0);
                let mut own = sources.iter().skip(worker).step_by(workers);
                scope.spawn(move || own.try_for_each(|source| results.send(self.read(source)).map_err(drop)));
                receiver
            };
            let receivers: Vec<_> = (0..workers).map(start).collect();
            sources.iter().zip(receivers.iter().cycle()).try_for_each(|(source, receiver)| {
                let read = receiver.recv()?;
                self.progress.stage("storing");
                match read.and_then(|read| self.add(draft, &self.origin(&source.parts[0]).shown(), read)) {
                    Err(error) if source.is_found && lacks_work(&error) => {
                        without_work.push(error);
                        Ok(())
                    }
                    outcome => outcome,
                }
            })
        })?;
        if without_work.len() == sources.len() {
            return without_work.into_iter().next().map_or(Ok(()), Err);
        }
        without_work.iter().try_for_each(|error| draft.add_failure(&failure(error)))
    }
}

/// Adds the traces and sessions at `paths` to `draft`, in that order. A file in a folder or an archive that holds
/// no GPU work is kept as a failure, as long as another does.
pub fn import_files(draft: &mut Draft, paths: &[PathBuf]) -> Result<()> {
    let sources = Sources::at(paths, draft.repeats)?;
    Progress::during(sources.bytes(), |progress| Batch::new(sources, None, progress).import(draft))
}
