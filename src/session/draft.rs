//! A session in the making. Layers are derived and written as they come, and it becomes
//! `latest` whole or not at all.

use super::provenance;
use super::stored::{self, Prepared};
use crate::error::problem;
use crate::model::{Diagnostic, Failure, Layer, LayerInfo};
use crate::scratch::Scratch;
use crate::store::{Catalogue, LATEST, SESSION_SUFFIX, SaveAs, Session, Writer};
use anyhow::Result;

/// Where a recording goes, apart from `latest`.
#[derive(Clone, Debug, Default)]
pub struct Destination {
    pub save: Option<String>,
    pub force: bool,
    /// Add to `latest` instead of starting anew.
    pub add: bool,
    pub tags: Vec<(String, String)>,
}

impl Destination {
    /// Refuses, before any work starts, what would be refused at the end.
    pub fn check(&self, catalogue: &Catalogue) -> Result<()> {
        if let Some(name) = &self.save {
            catalogue.check_free(name, SESSION_SUFFIX, self.force)?;
        }
        if self.add && !catalogue.path(LATEST, SESSION_SUFFIX)?.exists() {
            return Err(problem(
                Diagnostic::NoSession,
                "there is no latest session to add to",
                "Leave out --add.",
            ));
        }
        Ok(())
    }
}

pub struct Draft {
    writer: Writer,
    /// Whether a second layer of a source and rank is a further run. Otherwise it is a mistake.
    pub(super) repeats: bool,
    /// Whether it holds an earlier session, whose commit is not that of the working folder.
    holds_session: bool,
}

impl Draft {
    fn writing(writer: Writer, repeats: bool) -> Self {
        Self { writer, repeats, holds_session: false }
    }

    /// A draft that can be published in `catalogue`.
    pub fn new(catalogue: &Catalogue, repeats: bool) -> Result<Self> {
        Ok(Self::writing(Writer::create(catalogue.scratch()?, None)?, repeats))
    }

    /// A draft for a session that is only looked at.
    pub fn temporary(repeats: bool) -> Result<Self> {
        Ok(Self::writing(Writer::create(Scratch::temporary()?, None)?, repeats))
    }

    pub fn add(&mut self, layer: Layer) -> Result<()> {
        self.add_prepared(Prepared::new(layer)?)
    }

    pub fn add_prepared(&mut self, mut prepared: Prepared) -> Result<()> {
        let info = &mut prepared.0.info;
        info.run = self.run_of(info)?;
        info.collected_at.get_or_insert_with(provenance::now);
        self.describe(prepared.layer())?;
        prepared.write(&mut self.writer)
    }

    /// The next run of this source and rank.
    fn run_of(&self, info: &LayerInfo) -> Result<u32> {
        let twins =
            self.writer.layers.iter().filter(|other| other.source == info.source && other.rank == info.rank);
        let Some(twin) = twins.max_by_key(|twin| twin.run) else { return Ok(1) };
        // The runs of a session that is merged in are repeats already.
        if self.repeats || twin.run < info.run {
            return Ok(twin.run + 1);
        }
        let first = twin.file.as_deref().unwrap_or("a recording");
        let second = info.file.as_deref().unwrap_or("a recording");
        let rank = info.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        let message = format!("{first} and {second} are both {} layers{rank}", info.source);
        let hint = "If they are repeats of one program, add --runs. \
                    If they are ranks, put the rank in each file's name (rank0, rank1).";
        Err(problem(Diagnostic::DuplicateLayer, message, hint))
    }

    /// Notes what a layer says about the session as a whole.
    fn describe(&self, layer: &Layer) -> Result<()> {
        let info = &layer.info;
        let file_name = info.file.as_deref().and_then(|file| file.rsplit('/').next());
        let models = layer.gpu_models().join(", ");
        let known = [
            ("target", info.command.as_deref().or(file_name)),
            ("device", (!models.is_empty()).then_some(models.as_str())),
            ("driver", info.driver_version.as_deref()),
            ("cuda", info.cuda_version.as_deref()),
        ];
        for (key, value) in known {
            if let Some(value) = value {
                self.set_meta(key, value)?;
            }
        }
        Ok(())
    }

    pub fn add_failure(&mut self, failure: &Failure) -> Result<()> {
        self.writer.add_failure(failure)
    }

    /// The first value given for a key stands, but a failure anywhere fails the session.
    pub fn set_meta(&self, key: &str, value: &str) -> Result<()> {
        self.writer.set_meta(key, value, key == "status" && value == "failed")
    }

    /// Takes over a key of an earlier session, ours or gdbg's.
    pub(super) fn inherit_meta(&mut self, key: &str, value: &str) -> Result<()> {
        self.holds_session = true;
        self.set_meta(key, value)
    }

    /// Marks the session as recorded on this machine, and not merely imported on it.
    pub fn set_recorded_here(&self) -> Result<()> {
        provenance::host().iter().try_for_each(|host| self.set_meta("host", host))
    }

    pub fn is_empty(&self) -> bool {
        self.writer.layers.is_empty()
    }

    /// Adds all that another session holds.
    pub fn add_session(&mut self, session: &Session) -> Result<()> {
        session.meta.iter().try_for_each(|(key, value)| self.inherit_meta(key, value))?;
        session.failures.iter().try_for_each(|failure| self.add_failure(failure))?;
        session
            .layers
            .iter()
            .try_for_each(|stored| self.add_prepared(Prepared::from_session(session, stored)?))
    }

    pub fn into_temporary(self, name: &str) -> Result<Session> {
        Session::open_temporary(self.writer.finish()?, name)
    }

    pub fn publish(mut self, catalogue: &Catalogue, destination: &Destination) -> Result<Session> {
        provenance::of_now().iter().try_for_each(|(key, value)| self.set_meta(key, value))?;
        if !self.holds_session && !destination.add {
            provenance::commit().iter().try_for_each(|(key, value)| self.set_meta(key, value))?;
        }
        // The base is read under the lock, so that of two processes that add at once neither is lost.
        let lock = catalogue.lock()?;
        if destination.add {
            let repeats = self.repeats;
            let added = self.into_temporary("being added")?;
            let base = stored::current(Session::open(&catalogue.path(LATEST, SESSION_SUFFIX)?, LATEST)?)?;
            self = Self::writing(Writer::create(catalogue.scratch()?, Some(&base))?, repeats);
            self.add_session(&added)?;
        }
        for (key, value) in &destination.tags {
            self.writer.set_meta(&format!("tag.{key}"), value, true)?;
        }
        let save = destination.save.as_deref().map(|name| SaveAs { name, force: destination.force });
        catalogue.publish(&lock, self.writer.finish()?, !destination.add, save)
    }
}
