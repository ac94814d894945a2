//! Kernels that stand in for each other are judged as one: those among which a library picks by the input's shape,
//! and a kernel with its renamed successor.

use super::both::{Both, Which};
use super::sheet::{Cell, Cells, Sheet, sum};
use super::sites::Site;
use crate::analysis::profile::Row;
use crate::model::Class;
use std::collections::{BTreeMap, BTreeSet};

/// A kernel's launches per step at a site, or everywhere.
#[derive(Default)]
struct Launches {
    count: Both<f64>,
    varies: bool,
}

impl Launches {
    fn differ(&self) -> bool {
        self.count.delta().abs() > 1e-6
    }

    /// The one side that has any.
    fn only_side(&self) -> Option<Which> {
        (self.count.least() == 0.0).then(|| self.count.larger())
    }
}

/// Sets of kernels. Each points at another of its set, up to one that stands for it.
struct Sets(Vec<usize>);

impl Sets {
    fn find(&mut self, mut kernel: usize) -> usize {
        while self.0[kernel] != kernel {
            self.0[kernel] = self.0[self.0[kernel]];
            kernel = self.0[kernel];
        }
        kernel
    }

    fn join(&mut self, a: usize, b: usize) {
        let a = self.find(a);
        self.0[a] = self.find(b);
    }
}

/// Joins the kernels of one class whose launches at one site are not the same in every step of both sides. Where a site
/// is a whole region, other code may lie behind a difference between the sides, so that joins only libraries' products.
fn join_choices(sheet: &Sheet, sets: &mut Sets) {
    let mut trades: BTreeMap<(Site, Class), BTreeMap<usize, Launches>> = BTreeMap::new();
    for cell in &sheet.cells {
        let Some(class) = cell.row().class else { continue };
        let own = trades.entry((cell.site, class)).or_default().entry(cell.kernel).or_default();
        own.count[cell.side] += cell.share * cell.count();
        own.varies |= cell.slot.count_varies;
    }
    for ((site, class), kernels) in trades {
        let is_one_job =
            site.is_call() || class.multiplies_matrices() || kernels.values().any(|own| own.varies);
        let unsettled = kernels.iter().filter(|(_, own)| own.varies || is_one_job && own.differ());
        let unsettled: Vec<usize> = unsettled.map(|(kernel, _)| *kernel).collect();
        for pair in unsettled.windows(2) {
            sets.join(pair[0], pair[1]);
        }
    }
}

/// The letters that a short name begins with, which another tile size or template argument leaves alone.
fn stem(row: &Row) -> &str {
    row.short_name.split(|c: char| !c.is_alphabetic()).next().unwrap_or_default()
}

/// What a kernel and its renamed successor have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sign<'a> {
    /// Of a copy, whatever its pinning.
    Direction(&'a str),
    /// The last kernel before it that both sides have.
    After(Likeness<'a>, Option<usize>),
    Stem(Likeness<'a>, &'a str),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness<'a> {
    class: Option<Class>,
    hundredths_per_step: i64,
    sites: BTreeSet<Site<'a>>,
}

/// A kernel, wherever it is launched.
#[derive(Default)]
struct Whole<'a> {
    launches: Launches,
    sites: BTreeSet<Site<'a>>,
    position: Both<usize>,
}

/// The signs of each kernel that only `side` has, in the order of their launches.
fn signs<'a>(sheet: &Sheet<'a>, kernels: &BTreeMap<usize, Whole<'a>>, side: Which) -> Vec<(Sign<'a>, usize)> {
    let mut order: Vec<_> = kernels.iter().filter(|(_, own)| own.launches.count[side] > 0.0).collect();
    order.sort_by_key(|(_, own)| own.position[side]);
    let mut signs = Vec::new();
    let mut previous = None;
    for (&kernel, own) in order {
        let row = sheet.terms.kernels.rows[kernel];
        if own.launches.only_side().is_none() {
            previous = if row.is_transfer { previous } else { Some(kernel) };
        } else if row.is_transfer {
            let direction = row.name.trim_end_matches(" pageable").trim_end_matches(" pinned");
            signs.push((Sign::Direction(direction), kernel));
        } else {
            let hundredths_per_step = (100.0 * own.launches.count[side]).round() as i64;
            let likeness = Likeness { class: row.class, hundredths_per_step, sites: own.sites.clone() };
            if !crate::names::begins_with_class(&row.short_name) {
                signs.push((Sign::Stem(likeness.clone(), stem(row)), kernel));
            }
            signs.push((Sign::After(likeness, previous), kernel));
        }
    }
    signs
}

/// Kernels with the same sign are paired in their order, if the sides have equally many.
fn join_renamed(sheet: &Sheet, sets: &mut Sets) {
    let mut kernels: BTreeMap<usize, Whole> = BTreeMap::new();
    for cell in &sheet.cells {
        let own = kernels.entry(cell.kernel).or_default();
        own.launches.count[cell.side] += cell.share * cell.count();
        own.position[cell.side] = cell.position;
        own.sites.insert(cell.site);
    }
    let mut groups: BTreeMap<Sign, Both<Vec<usize>>> = BTreeMap::new();
    for side in Which::BOTH {
        for (sign, kernel) in signs(sheet, &kernels, side) {
            groups.entry(sign).or_default()[side].push(kernel);
        }
    }
    let mut paired = BTreeSet::new();
    for group in groups.into_values() {
        let free = group
            .map(|kernels| Vec::from_iter(kernels.into_iter().filter(|kernel| !paired.contains(kernel))));
        if free.base.len() == free.new.len() {
            for (base, new) in free.base.into_iter().zip(free.new) {
                sets.join(base, new);
                paired.extend([base, new]);
            }
        }
    }
}

/// The cells of each family. No list is empty.
pub fn families<'s, 'a>(sheet: &'s Sheet<'a>) -> Vec<Cells<'s, 'a>> {
    let mut sets = Sets((0..sheet.terms.kernels.rows.len()).collect());
    join_choices(sheet, &mut sets);
    join_renamed(sheet, &mut sets);
    let mut families: BTreeMap<usize, Cells> = BTreeMap::new();
    for cell in &sheet.cells {
        families.entry(sets.find(cell.kernel)).or_default().push(cell);
    }
    families.into_values().collect()
}

/// The share of the kernel time that the other side knows, on the side where that is more. A successor is known only
/// where more than its position says so.
pub fn shared(families: &[Cells]) -> f64 {
    let is_known = |family: &&Cells| {
        let stems = Which::BOTH.map(|side| {
            let own = family.iter().filter(|cell| cell.side == side);
            BTreeSet::from_iter(own.map(|cell| stem(cell.row())))
        });
        let has_place = family.iter().any(|cell| cell.site != Site::default());
        stems.as_ref().all(|own| !own.is_empty()) && (has_place || !stems.base.is_disjoint(&stems.new))
    };
    let kernels = families.iter().filter(|family| !family[0].row().is_transfer);
    let ns = |families: &mut dyn Iterator<Item = &Cells>| {
        sum(&Vec::from_iter(families.flatten().copied()), Cell::mean_ns)
    };
    let known_ns = ns(&mut kernels.clone().filter(is_known));
    let all_ns = ns(&mut kernels.clone());
    if all_ns.least() > 0.0 { known_ns.zip(all_ns).map(|(known, all)| known / all).most() } else { 1.0 }
}
