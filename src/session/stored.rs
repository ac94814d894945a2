//! What a session keeps of a layer beside its events, so that `stats` and `diff` need not read those.

use crate::analysis::Digest;
use crate::analysis::collectives::Party;
use crate::analysis::overview::Overview;
use crate::analysis::profile::Profile;
use crate::derive::{Choices, DERIVED_VERSION, derive};
use crate::model::Layer;
use crate::scratch::Scratch;
use crate::store::{Depth, Session, StoredLayer, Writer};
use crate::threads::beside;
use anyhow::Result;

const OVERVIEW: &str = "overview";
const COLLECTIVES: &str = "collectives";
const PROFILE: &str = "profile";

/// A layer with everything derived.
pub struct Prepared(pub(super) Layer);

impl Prepared {
    /// It needs no session, and so can be done on any thread.
    pub fn new(mut layer: Layer) -> Result<Self> {
        derive(&mut layer, &Choices::default())?;
        Ok(Self(layer))
    }

    /// A layer of a session, as this release derives it.
    pub(super) fn from_session(session: &Session, stored: &StoredLayer) -> Result<Self> {
        let mut layer = session.load(stored, Depth::Recorded)?;
        crate::names::describe_anew(layer.kernels.rows_mut());
        Self::new(layer)
    }

    pub fn layer(&self) -> &Layer {
        &self.0
    }

    /// The digest is worked out while the rows are written.
    pub(super) fn write(&self, writer: &mut Writer) -> Result<()> {
        let (digest, written) = beside(|| Digest::of(&self.0), || writer.add_layer(&self.0, DERIVED_VERSION));
        written?;
        writer.add_part(OVERVIEW, &digest.overview)?;
        if digest.overview.judged.comm_ns > 0 {
            writer.add_part(COLLECTIVES, &digest.overview.parties)?;
        }
        writer.add_part(PROFILE, &digest.profile)
    }
}

/// The session itself or, if another release derived it or another program edited it, a temporary one that is derived anew.
pub fn current(session: Session) -> Result<Session> {
    if session.is_sealed && session.layers.iter().all(|stored| stored.derived_version == DERIVED_VERSION) {
        return Ok(session);
    }
    let mut writer = Writer::create(Scratch::temporary()?, None)?;
    for (key, value) in &session.meta {
        writer.set_meta(key, value, true)?;
    }
    for failure in &session.failures {
        writer.add_failure(failure)?;
    }
    for stored in &session.layers {
        Prepared::from_session(&session, stored)?.write(&mut writer)?;
    }
    Session::open_temporary(writer.finish()?, &session.name)
}

/// The layer's overview without filters.
pub fn overview(session: &Session, stored: &StoredLayer) -> Result<Overview> {
    session.part(stored, OVERVIEW)
}

/// The layer's collectives. They grow with the trace, so they are kept apart from its `overview`.
pub fn parties(session: &Session, stored: &StoredLayer, overview: &Overview) -> Result<Vec<Party>> {
    if overview.judged.comm_ns > 0 { session.part(stored, COLLECTIVES) } else { Ok(Vec::new()) }
}

/// The layer's profile without filters.
pub fn profile(session: &Session, stored: &StoredLayer) -> Result<Profile> {
    session.part(stored, PROFILE)
}
