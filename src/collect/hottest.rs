//! Chooses what ncu profiles in its one run: a steady launch of each of the hottest kernels, on the inputs
//! that cost it most.
//!
//! ncu takes one pattern of names and one of invocation numbers, and profiles every combination.
//! So the fewest numbers are chosen that hit a good launch of each kernel.

use crate::analysis::alike::Groups;
use crate::analysis::mask::{Filter, Mask};
use crate::model::*;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// Each profiled launch is replayed some twenty times.
const MOST_KERNELS: usize = 10;
const LEAST_SHARE_PCT: f64 = 1.0;
/// Early launches let ncu finish its work soon.
const CANDIDATES: usize = 200;

pub struct Hottest {
    /// Mangled names, where the timeline has them for all; else function names.
    pub names: Vec<String>,
    pub are_mangled: bool,
    /// Counted from 1 for each kernel, whatever its launch shapes.
    invocations: BTreeSet<u64>,
    pub is_pytorch: bool,
}

/// A kernel, and the place of the group of launches in which it spends most time.
struct Heaviest {
    kernel: KernelId,
    kernel_ns: Ns,
    group: usize,
}

/// Of the hottest kernels, hottest first.
fn heaviest_groups(groups: &Groups) -> Vec<Heaviest> {
    let mut kernels = BTreeMap::new();
    for (at, alike) in groups.list.iter().enumerate() {
        let own =
            kernels.entry(alike.kernel).or_insert(Heaviest { kernel: alike.kernel, kernel_ns: 0, group: at });
        own.kernel_ns += alike.total_ns;
        if alike.total_ns > groups.list[own.group].total_ns {
            own.group = at;
        }
    }
    let mut heaviest = Vec::from_iter(kernels.into_values());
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
fn invocations(layer: &Layer, groups: &Groups, chosen: &[Heaviest]) -> BTreeSet<u64> {
    let mut good: BTreeMap<usize, Vec<u64>> = chosen.iter().map(|own| (own.group, Vec::new())).collect();
    let mut counts: BTreeMap<(Pid, KernelId), u64> = BTreeMap::new();
    for work in &layer.events.work {
        let Some(kernel) = layer.activity(work.variant).kernel() else { continue };
        let number = counts.entry((layer.lanes[work.lane].pid, kernel)).or_default();
        *number += 1;
        if let Some(numbers) = groups.place_of(work).and_then(|group| good.get_mut(&group))
            && numbers.len() < CANDIDATES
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
        // Replaying a collective on one rank would hang the others.
        let groups = Groups::of(layer, &mask, |kernel| layer.kernels[kernel].class != Class::Comm);
        let chosen = heaviest_groups(&groups);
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
            invocations: invocations(layer, &groups, &chosen),
            is_pytorch: layer.is_pytorch(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.invocations.is_empty()
    }

    /// The value of ncu's `--kernel-id`.
    pub fn kernel_id(&self) -> String {
        // Any other character could be special to the pattern or to ncu's own syntax, and `.` matches it.
        let pattern = |name: &String| name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', ".");
        let numbers: Vec<String> = self.invocations.iter().map(u64::to_string).collect();
        format!(
            "::regex:^({})$:^({})$",
            self.names.iter().map(pattern).collect::<Vec<_>>().join("|"),
            numbers.join("|")
        )
    }
}
