//! Chooses what ncu profiles in its one run: a steady launch of each of the hottest kernels.
//!
//! ncu takes one pattern of names and one of invocation numbers, and profiles every combination.
//! So the fewest numbers are chosen that hit a good launch of each kernel.

use crate::analysis::mask::{Filter, Mask};
use crate::model::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Each profiled launch is replayed some twenty times.
const MOST_KERNELS: usize = 10;
const LEAST_SHARE_PCT: f64 = 1.0;
/// Early launches let ncu finish its work soon.
const CANDIDATES: usize = 200;

/// How ncu numbers a kernel's launches.
#[derive(Clone, Copy, PartialEq)]
pub enum Counting {
    ByKernel,
    /// From 2025.3: apart for each grid, block and size of shared memory.
    ByShape,
}

pub struct Hottest {
    /// Mangled names, where the timeline has them for all; else function names.
    pub names: Vec<String>,
    pub are_mangled: bool,
    /// Counted from 1 for each kernel, and for each kernel and launch shape.
    by_kernel: BTreeSet<u64>,
    by_shape: BTreeSet<u64>,
    pub is_pytorch: bool,
}

/// A kernel, and the shape in which it spends most time.
struct Heaviest {
    kernel: KernelId,
    kernel_ns: Ns,
    shape: Shape,
}

/// Of the hottest kernels, hottest first.
fn heaviest_shapes(layer: &Layer, mask: &Mask) -> Vec<Heaviest> {
    let mut kernels: BTreeMap<KernelId, BTreeMap<Shape, Ns>> = BTreeMap::new();
    for tally in mask.tallies(layer) {
        let Activity::Kernel { kernel, shape } = *layer.activity(tally.variant) else { continue };
        // Replaying a collective on one rank would hang the others.
        if layer.kernels[kernel].class != Class::Comm {
            *kernels.entry(kernel).or_default().entry(shape).or_default() += tally.total_ns;
        }
    }
    let mut heaviest = Vec::new();
    for (kernel, shapes) in kernels {
        if let Some((shape, _)) = shapes.iter().max_by_key(|(_, ns)| **ns) {
            heaviest.push(Heaviest { kernel_ns: shapes.values().sum(), kernel, shape: *shape });
        }
    }
    let all_ns = heaviest.iter().map(|own| own.kernel_ns).sum();
    heaviest.retain(|own| crate::units::share(own.kernel_ns, all_ns) >= LEAST_SHARE_PCT);
    heaviest.sort_by_key(|own| Reverse((own.kernel_ns, own.kernel)));
    heaviest.truncate(MOST_KERNELS);
    heaviest
}

/// The lowest of the numbers that most lists hold.
fn most_shared(lists: &[Vec<u64>]) -> Option<u64> {
    let holders = |number: &u64| lists.iter().filter(|list| list.contains(number)).count();
    lists.iter().flatten().copied().max_by_key(|number| (holders(number), Reverse(*number)))
}

/// The fewest numbers among which each chosen kernel has a good launch.
fn invocations(layer: &Layer, mask: &Mask, chosen: &[Heaviest], counting: Counting) -> BTreeSet<u64> {
    let mut good: BTreeMap<(KernelId, Shape), Vec<u64>> =
        chosen.iter().map(|own| ((own.kernel, own.shape), Vec::new())).collect();
    let mut counts: BTreeMap<(Pid, KernelId, Option<Shape>), u64> = BTreeMap::new();
    for work in &layer.events.work {
        let Activity::Kernel { kernel, shape } = *layer.activity(work.variant) else { continue };
        let counted_shape = (counting == Counting::ByShape).then_some(shape);
        let number = counts.entry((layer.lanes[work.lane].pid, kernel, counted_shape)).or_default();
        *number += 1;
        if let Some(numbers) = good.get_mut(&(kernel, shape))
            && numbers.len() < CANDIDATES
            && mask.holds(layer, work)
        {
            numbers.push(*number);
        }
    }
    let mut open: Vec<Vec<u64>> = good.into_values().filter(|numbers| !numbers.is_empty()).collect();
    // A first launch is cold, and is taken only where there is no other.
    for numbers in open.iter_mut().filter(|numbers| numbers.iter().any(|number| *number > 1)) {
        numbers.retain(|number| *number > 1);
    }
    let mut invocations = BTreeSet::new();
    while let Some(best) = most_shared(&open) {
        invocations.insert(best);
        open.retain(|numbers| !numbers.contains(&best));
    }
    invocations
}

/// The identifier before a name's template arguments or parameters.
fn function_name(kernel: &Kernel) -> String {
    let qualified = kernel.key.split(['<', '(']).next().unwrap_or_default();
    qualified.rsplit("::").next().unwrap_or_default().to_owned()
}

impl Hottest {
    pub fn of(layer: &Layer) -> Self {
        let mask = Mask::new(layer, &Filter::default()).judged(layer);
        let chosen = heaviest_shapes(layer, &mask);
        let kernels = || chosen.iter().map(|own| &layer.kernels[own.kernel]);
        // A name without parameters is its own symbol.
        let symbols: Option<Vec<String>> = kernels()
            .map(|kernel| {
                kernel.mangled.clone().or_else(|| (!kernel.name.contains('(')).then(|| kernel.name.clone()))
            })
            .collect();
        Self {
            are_mangled: symbols.is_some(),
            names: symbols.unwrap_or_else(|| kernels().map(function_name).collect()),
            by_kernel: invocations(layer, &mask, &chosen, Counting::ByKernel),
            by_shape: invocations(layer, &mask, &chosen, Counting::ByShape),
            is_pytorch: layer.is_pytorch(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_kernel.is_empty()
    }

    /// The value of ncu's `--kernel-id`.
    pub fn kernel_id(&self, counting: Counting) -> String {
        // Any other character could be special to the pattern or to ncu's own syntax, and `.` matches it.
        let pattern = |name: &String| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ".");
        let invocations = if counting == Counting::ByShape { &self.by_shape } else { &self.by_kernel };
        let numbers: Vec<String> = invocations.iter().map(u64::to_string).collect();
        format!(
            "::regex:^({})$:^({})$",
            self.names.iter().map(pattern).collect::<Vec<_>>().join("|"),
            numbers.join("|")
        )
    }
}
