//! What a session stores of each layer beside its events. Under filters, it is worked out anew from the events.

use super::{Data, Inquiry, Selection};
use crate::analysis::collectives::Party;
use crate::analysis::judged::StepSummary;
use crate::analysis::mask::{Filter, Mask};
use crate::analysis::overview::Overview;
use crate::analysis::profile::Profile;
use crate::analysis::split::splits;
use crate::analysis::together;
use crate::derive::StepChoice;
use crate::model::Source;
use crate::session;
use crate::store::{Depth, StoredLayer};
use anyhow::Result;

/// Whether the stored digests fit a question.
fn are_unfiltered(filter: &Filter, steps: &StepChoice) -> bool {
    *filter == Filter::default() && *steps == StepChoice::default()
}

impl Inquiry<'_> {
    fn is_unfiltered(&self) -> bool {
        are_unfiltered(&self.selection.filter, &self.selection.steps)
    }

    fn events(&self, stored: &StoredLayer) -> Result<Data> {
        let layer = self.load_one(stored, Depth::Events)?;
        Ok(Data { mask: Mask::new(&layer, &self.selection.filter), layer })
    }

    fn overview(&self, stored: &StoredLayer) -> Result<Overview> {
        if self.is_unfiltered() {
            return session::overview(self.session, stored);
        }
        let Data { layer, mask } = self.events(stored)?;
        Ok(Overview::of(&layer, &mask))
    }

    /// An overview for each rank of the selected run. `data` holds them together.
    pub fn overviews(&self, data: &Data) -> Result<Vec<Overview>> {
        let layers = self.answer_from(data.layer.info.source)?;
        let mut overviews = layers.iter().map(|stored| self.overview(stored)).collect::<Result<Vec<_>>>()?;
        if data.layer.devices.len() > 1 {
            let mut parties = Vec::new();
            for (stored, overview) in layers.iter().zip(&mut overviews) {
                if self.is_unfiltered() {
                    parties.extend(session::parties(self.session, stored, overview)?);
                } else {
                    parties.append(&mut overview.parties);
                }
            }
            if let Some(note) = together::compare(&data.layer, &data.mask, &parties, &mut overviews) {
                self.warn(note);
            }
        }
        Ok(overviews)
    }

    /// The collectives of each selected GPU, of which the judged ones are selected.
    pub fn parties(&self, source: Source) -> Result<Vec<Party>> {
        let mut parties = Vec::new();
        for stored in self.layers(source)? {
            if self.is_unfiltered() {
                parties.extend(session::parties(self.session, stored, &self.overview(stored)?)?);
            } else {
                let Data { layer, mask } = self.events(stored)?;
                let judged = mask.judged(&layer);
                parties.extend(Party::all(&layer, &judged, &splits(&layer, &judged)));
            }
        }
        Ok(parties)
    }

    /// The number of judged steps, of all selected ranks together, without reading the events where it can.
    pub fn steady_steps(&self, source: Source) -> Result<Option<f64>> {
        let Selection { filter, steps, .. } = &self.selection;
        let mut count = 0;
        for stored in self.layers(source)? {
            let summary = if *steps == StepChoice::default() && filter.kind.is_none() {
                session::overview(self.session, stored)?.steps
            } else {
                let Data { layer, mask } = self.events(stored)?;
                StepSummary::judged_by(&layer, &mask)
            };
            count += summary.map_or(0, |summary| summary.steady);
        }
        Ok((count > 0).then_some(count as f64))
    }

    pub fn profile(&self, stored: &StoredLayer) -> Result<Profile> {
        let Selection { filter, steps, .. } = &self.selection;
        // A profile has the steady steps apart in any case.
        if are_unfiltered(&Filter { steady: false, ..filter.clone() }, steps) {
            return session::profile(self.session, stored);
        }
        let Data { layer, mask } = self.events(stored)?;
        Ok(Profile::of(&layer, &mask))
    }
}
