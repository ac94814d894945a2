//! Reads the layers that answer a question, and applies its filters.

use super::{Inquiry, Need};
use crate::analysis::mask::{Kinds, Mask};
use crate::derive::{self, Choices, Considered};
use crate::model::{Diagnostic, Layer, Source, Warning};
use crate::names::make_distinct;
use crate::store::{Depth, StoredLayer};
use anyhow::Result;

/// The selected ranks of one source and run as one layer, and what the filters leave of it.
pub struct Data {
    pub layer: Layer,
    pub mask: Mask,
}

impl Inquiry<'_> {
    /// Notes that the question names regions by this text, which may single some out of their family.
    pub fn names_regions(&self, text: &str) {
        self.region_texts.borrow_mut().push(text.to_owned());
    }

    /// The stored sums serve unless the question counts steps in its own way, or names numbered regions.
    pub(super) fn load_one(&self, stored: &StoredLayer, depth: Depth) -> Result<Layer> {
        let mut apart = self.region_texts.borrow().clone();
        let needs_no_numbers = depth == Depth::Sums && apart.is_empty();
        let mut layer = self.session.load(stored, if needs_no_numbers { Depth::Outline } else { depth })?;
        apart.retain(|text| derive::singles_out_folded(&layer, text));
        let choices = Choices { steps: self.selection.steps.clone(), apart, explain: false };
        if choices == Choices::default() || stored.info.coverage.timed == 0 {
            return Ok(layer);
        }
        if depth == Depth::Sums {
            layer = self.session.load(stored, Depth::Events)?;
        }
        derive::derive(&mut layer, &choices)?;
        Ok(layer)
    }

    /// The ways to count steps that were weighed for the first selected rank.
    pub fn explain_steps(&self, source: Source) -> Result<Vec<Considered>> {
        let mut layer = self.session.load(self.layers(source)?[0], Depth::Events)?;
        let choices = Choices { steps: self.selection.steps.clone(), apart: Vec::new(), explain: true };
        derive::derive(&mut layer, &choices)
    }

    /// Reads a source without making it the one that answers.
    pub fn peek(&self, source: Source, depth: Depth) -> Result<Layer> {
        let layers = self.layers(source)?;
        let rest = layers[1..].iter().map(|stored| self.load_one(stored, depth));
        let mut layer = self.load_one(layers[0], depth)?.merged_with(rest)?;
        if layers.len() > 1 {
            make_distinct(layer.kernels.rows_mut());
        }
        Ok(layer)
    }

    /// Applies the filters to a layer from `peek`, which then is the one that answers.
    fn adopt(&self, layer: Layer) -> Result<Data> {
        self.answer_from(layer.info.source)?;
        let filter = &self.selection.filter;
        if filter.steady && !layer.has_steady_steps() {
            self.warn(Warning::new(
                Diagnostic::NoSteps,
                "No steps were found, so --steady selects the whole run.",
            ));
        }
        if let Some(index) = filter.device
            && layer.devices.rows().iter().all(|device| device.index != index)
        {
            self.warn(Warning::new(Diagnostic::NoSuchDevice, format!("Nothing ran on device {index}.")));
        }
        let mask = Mask::new(&layer, filter);
        self.warn_of_unknown_region(&mask);
        self.warn_of_unknown_kind(&layer, &mask);
        Ok(Data { mask, layer })
    }

    fn warn_of_unknown_region(&self, mask: &Mask) {
        if let Some(text) = &self.selection.filter.region
            && !mask.contexts.rows().contains(&true)
        {
            let message = format!(
                "No region, operator, module or line has {text:?} in its name. `dbg gpu regions`, `ops`, `modules` and `lines` list them."
            );
            self.warn(Warning::new(Diagnostic::NoSuchRegion, message));
        }
    }

    fn warn_of_unknown_kind(&self, layer: &Layer, mask: &Mask) {
        if let Some(name) = &self.selection.filter.kind
            && mask.kinds == Kinds::Nothing
        {
            let kinds: Vec<&str> =
                layer.derived.segments.kinds.rows().iter().map(|kind| kind.name.as_str()).collect();
            let others = if kinds.is_empty() {
                "No steps were found".to_owned()
            } else {
                format!("The kinds are: {}", kinds.join(", "))
            };
            self.warn(Warning::new(
                Diagnostic::NoSuchKind,
                format!("No step is of the kind {name:?}. {others}."),
            ));
        }
    }

    /// The data of the best source that meets `need`.
    pub fn data(&self, need: Need, depth: Depth) -> Result<Data> {
        self.adopt(self.peek(self.best_source(need)?, depth)?)
    }

    /// Reads a layer from `peek` to `depth`, and makes it the one that answers.
    pub fn deepen(&self, sums: Layer, depth: Depth) -> Result<Data> {
        self.adopt(if depth == Depth::Sums { sums } else { self.peek(sums.info.source, depth)? })
    }
}
