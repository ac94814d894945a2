//! Reads a layer back from a session, and derives anew what an earlier release derived.

use super::reader::{Reader, part};
use super::session::reading;
use super::{Session, StoredLayer};
use crate::analysis::overview::Overview;
use crate::analysis::profile::Profile;
use crate::analysis::{DERIVED_VERSION, Digest};
use crate::model::*;
use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use std::collections::HashMap;

/// How much of a layer to read. Each depth includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// Names, sums and counters: small however long the trace is.
    Sums,
    Events,
    /// Also every metric of the profiled launches.
    Everything,
}

impl Session {
    pub fn load(&self, stored: &StoredLayer, depth: Depth) -> Result<Layer> {
        let mut layer = reading(&self.name, self.read_layer(stored, depth))?;
        if stored.derived_version != DERIVED_VERSION {
            for kernel in layer.kernels.rows_mut() {
                *kernel = Kernel {
                    name: kernel.name.clone(),
                    mangled: kernel.mangled.take(),
                    ..crate::names::describe(&kernel.name)
                };
            }
            crate::names::make_distinct(layer.kernels.rows_mut());
            crate::attribute::attribute(&mut layer)?;
        }
        Ok(layer)
    }

    /// The layer's overview without filters.
    pub fn overview(&self, stored: &StoredLayer) -> Result<Overview> {
        self.digested(stored, "overview", |digest| digest.overview)
    }

    /// The layer's profile without filters.
    pub fn profile(&self, stored: &StoredLayer) -> Result<Profile> {
        self.digested(stored, "profile", |digest| digest.profile)
    }

    fn digested<T: DeserializeOwned>(
        &self,
        stored: &StoredLayer,
        name: &str,
        take: fn(Digest) -> T,
    ) -> Result<T> {
        match stored.derived_version == DERIVED_VERSION {
            true => reading(&self.name, part(&self.connections.borrow()[0], stored.id, name)),
            false => Ok(take(Digest::of(&self.load(stored, Depth::Events)?))),
        }
    }

    fn read_layer(&self, stored: &StoredLayer, depth: Depth) -> Result<Layer> {
        let mut connections = self.connections.borrow_mut();
        let counts: HashMap<String, usize> = part(&connections[0], stored.id, "counts")?;
        // A row takes at least this many bytes, so a count beyond it is no reason to allocate.
        ensure!(
            counts
                .values()
                .all(|count| *count as u64 <= self.file.metadata().map_or(0, |file| file.len() / 8)),
            "its row counts are wrong"
        );
        let is_current = stored.derived_version == DERIVED_VERSION;
        let reader = Reader { id: stored.id, counts, is_current };
        let mut layer = Layer::new(stored.info.clone());
        reader.names(&connections[0], &mut layer)?;
        reader.counters(&connections[0], &mut layer, depth)?;
        if is_current {
            reader.sums(&connections[0], &mut layer)?;
        }
        if depth >= Depth::Events || !is_current {
            reader.host_events(&connections[0], &mut layer)?;
            layer.events.work = reader.work(&mut connections, &layer)?;
            layer.derived.steps = if is_current { part(&connections[0], stored.id, "steps")? } else { None };
            layer.place_work_in_steps();
        }
        Ok(layer)
    }
}
