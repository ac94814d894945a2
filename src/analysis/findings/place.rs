//! Where a finding is: its region, and the line, module and operator that most of its time has.

use crate::analysis::phases::group_names;
use crate::model::*;
use crate::stats::{commonest, heaviest};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

#[derive(Clone)]
pub struct Place<'a> {
    pub region: Option<&'a str>,
    /// Of the largest instance.
    pub at_ns: Option<(Ns, Ns)>,
    largest_ns: Ns,
    weights: FxHashMap<ContextId, Ns>,
    /// Follows from the weights.
    address: OnceLock<Address>,
}

/// The names of a place. All but the line are `None` unless most of that line's time has them.
#[derive(Clone, Default)]
pub struct Address {
    pub line: Option<LabelId>,
    pub library_line: Option<LabelId>,
    pub operator: Option<String>,
    pub module: Option<String>,
}

impl<'a> Place<'a> {
    pub fn new(region: Option<&'a str>) -> Self {
        Self { region, at_ns: None, largest_ns: -1, weights: FxHashMap::default(), address: OnceLock::new() }
    }

    /// Where some work ran. The region is that of the longest.
    pub fn of<'w>(layer: &'a Layer, work: impl IntoIterator<Item = &'w Work>) -> Self {
        let regions = Regions::new(layer);
        let mut place = Self::new(None);
        for work in work {
            if place.would_lead(work.duration) {
                place.region = regions.names[regions.of[work.context]];
            }
            place.offer_work(work);
        }
        place
    }

    pub fn weigh(&mut self, context: ContextId, ns: Ns) {
        *self.weights.entry(context).or_default() += ns.max(1);
        self.address.take();
    }

    /// Whether an instance of this size would be the largest.
    pub fn would_lead(&self, size_ns: Ns) -> bool {
        size_ns > self.largest_ns
    }

    pub fn mark(&mut self, size_ns: Ns, at_ns: Option<(Ns, Ns)>) {
        if self.would_lead(size_ns) {
            self.largest_ns = size_ns;
            self.at_ns = at_ns;
        }
    }

    pub fn offer(&mut self, weight_ns: Ns, context: ContextId, at_ns: Option<(Ns, Ns)>) {
        self.weigh(context, weight_ns);
        self.mark(weight_ns, at_ns);
    }

    pub fn offer_work(&mut self, work: &Work) {
        self.offer(work.duration, work.context, Some((work.start, work.end())));
    }

    pub fn absorb(&mut self, other: &Self) {
        for (context, ns) in &other.weights {
            self.weigh(*context, *ns);
        }
        self.mark(other.largest_ns, other.at_ns);
    }

    pub fn address(&self, layer: &Layer) -> &Address {
        self.address.get_or_init(|| self.find_address(layer))
    }

    fn find_address(&self, layer: &Layer) -> Address {
        let nodes = self.weights.iter().map(|(context, ns)| (&layer.derived.contexts[*context], *ns));
        let Some((line, _)) = heaviest(nodes.clone().map(|(node, ns)| (node.source(), ns))) else {
            return Address::default();
        };
        let nodes = nodes.filter(|(node, _)| node.source() == line);
        let name = |label: Option<LabelId>| layer.label_name(label);
        let pattern = |label: Option<LabelId>| label.map(|label| layer.labels[label].pattern());
        Address {
            line,
            library_line: commonest(nodes.clone().map(|(node, ns)| (node.library_line, ns))),
            operator: commonest(nodes.clone().map(|(node, ns)| (name(node.operator), ns))).map(str::to_owned),
            module: commonest(nodes.map(|(node, ns)| (pattern(node.module), ns))),
        }
    }

    pub fn is_mostly_on(&self, layer: &Layer, line: Option<LabelId>) -> bool {
        let is_on = |context: &ContextId| layer.derived.contexts[*context].source() == line;
        heaviest(self.weights.iter().map(|(context, ns)| (is_on(context), *ns))) == Some((true, true))
    }

    /// Whether most of the time on its line is in such contexts. Advice is for that line.
    pub fn is_mostly(&self, layer: &Layer, accepts: impl Fn(ContextId) -> bool) -> bool {
        let line = self.address(layer).line;
        let own =
            self.weights.iter().filter(|(context, _)| layer.derived.contexts[**context].source() == line);
        heaviest(own.map(|(context, ns)| (accepts(*context), *ns))) == Some((true, true))
    }

    /// The same, for those beneath a frame, an operator or a region with `text` in its name.
    pub fn is_under(&self, layer: &Layer, text: &str) -> bool {
        let has_text = |label: &LabelId| layer.labels[*label].name.contains(text);
        self.is_mostly(layer, |context| layer.derived.contexts.path(context).iter().any(has_text))
    }

    /// Its region, unless that is just the step.
    pub fn part_of_step(&self, layer: &Layer) -> Option<&'a str> {
        let kinds = layer.derived.segments.kinds.rows();
        let is_step =
            |region| kinds.iter().any(|kind| kind.region_encloses && kind.region.as_deref() == Some(region));
        self.region.filter(|region| !is_step(*region))
    }

    /// The subject of a sentence about this place.
    pub fn subject(&self, layer: &Layer) -> String {
        let Address { line, module, .. } = self.address(layer);
        let line = layer.label_name(*line).map(Line::link);
        let module = module.clone().filter(|path| Label::is_telling(path));
        match (self.part_of_step(layer), module.or(line)) {
            (None, Some(code)) => code,
            _ => self.whole(layer).to_owned(),
        }
    }

    /// The subject of a sentence about all its lines.
    pub fn whole(&self, layer: &Layer) -> &'a str {
        self.part_of_step(layer).unwrap_or(if self.region.is_some() { "the step" } else { "the program" })
    }

    /// " in forward", or nothing.
    pub fn suffix(&self) -> String {
        self.region.map(|region| format!(" in {region}")).unwrap_or_default()
    }
}

/// Numbers the innermost regions of a layer's contexts.
pub struct Regions<'a> {
    pub names: Vec<Option<&'a str>>,
    pub of: Table<ContextId, usize>,
}

impl<'a> Regions<'a> {
    pub fn new(layer: &'a Layer) -> Self {
        let group_names = group_names(layer);
        let mut names = Vec::new();
        let mut numbers = FxHashMap::default();
        let of = layer.derived.contexts.table.map(|node| {
            let name = node.region.map(|label| group_names[label]);
            *numbers.entry(name).or_insert_with(|| {
                names.push(name);
                names.len() - 1
            })
        });
        Self { names, of }
    }

    pub fn place(&self, context: ContextId) -> Place<'a> {
        Place::new(self.names[self.of[context]])
    }
}
