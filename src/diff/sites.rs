//! When two places in two runs are the same: by what both runs know of them, and wherever a line has moved in its file.

use super::both::{Both, Which};
use crate::analysis::profile::Place;
use crate::model::Line;
use std::collections::{BTreeMap, HashMap};

/// A place in terms that hold for both sides.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site<'a> {
    pub regions: &'a [String],
    pub operator: Option<&'a str>,
    pub module: Option<&'a str>,
    /// As the new side has it.
    pub line: Option<&'a str>,
}

impl Site<'_> {
    /// Whether it is one call in the program, and not a whole region.
    pub fn is_call(&self) -> bool {
        self.operator.is_some() || self.line.is_some()
    }
}

pub struct Sites<'a> {
    have_regions: bool,
    have_operators: bool,
    have_modules: bool,
    have_lines: bool,
    /// The new side's name for a line of the base.
    moved: HashMap<&'a str, &'a str>,
}

/// A line that launches, waits, stalls or allocates.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Written<'a> {
    number: u32,
    name: &'a str,
    text: Option<&'a str>,
}

/// A function, by its name and that of its file. Two checkouts lie in different folders.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Function<'a> {
    file: &'a str,
    name: &'a str,
}

/// Lines with the same text are the same, in their order. So are the edited ones, if each side has as many left.
fn align<'a>(mut lines: Both<Vec<Written<'a>>>, moved: &mut HashMap<&'a str, &'a str>) {
    for side in Which::BOTH {
        lines[side].sort_unstable();
        lines[side].dedup();
    }
    lines.base.retain(|line| {
        let Some(at) = lines.new.iter().position(|own| own.text.is_some() && own.text == line.text) else {
            return true;
        };
        moved.insert(line.name, lines.new.remove(at).name);
        false
    });
    if lines.base.len() == lines.new.len() {
        moved.extend(lines.base.iter().zip(&lines.new).map(|(base, new)| (base.name, new.name)));
    }
}

impl<'a> Sites<'a> {
    pub fn of(places: &Both<Vec<&'a Place>>) -> Self {
        let mut functions: BTreeMap<Function, Both<Vec<Written>>> = BTreeMap::new();
        for side in Which::BOTH {
            for place in &places[side] {
                let Some(name) = place.line.as_deref() else { continue };
                let Some(line) = Line::parse(name) else { continue };
                let function =
                    Function { file: line.file.rsplit('/').next().unwrap_or_default(), name: line.function };
                let written = Written { number: line.number, name, text: place.text.as_deref() };
                functions.entry(function).or_default()[side].push(written);
            }
        }
        let mut moved = HashMap::new();
        for lines in functions.into_values() {
            align(lines, &mut moved);
        }
        let both_have = |has: fn(&Place) -> bool| places.as_ref().all(|own| own.iter().copied().any(has));
        Self {
            have_regions: both_have(|place| !place.regions.is_empty()),
            have_operators: both_have(|place| place.operator.is_some()),
            have_modules: both_have(|place| place.module.is_some()),
            have_lines: both_have(|place| place.line.is_some()),
            moved,
        }
    }

    pub fn site(&self, side: Which, place: &'a Place) -> Site<'a> {
        let shared = |have: bool, part: &'a Option<String>| if have { part.as_deref() } else { None };
        let line = shared(self.have_lines, &place.line);
        Site {
            regions: if self.have_regions { &place.regions } else { &[] },
            operator: shared(self.have_operators, &place.operator),
            module: shared(self.have_modules, &place.module),
            line: match side {
                Which::Base => line.map(|line| self.moved.get(line).copied().unwrap_or(line)),
                Which::New => line,
            },
        }
    }
}
