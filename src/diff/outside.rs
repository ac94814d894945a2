//! Kernel time that steady steps do not explain. Autotuning in warm-up is too erratic to gate on, and so is a single
//! slow step.

use super::both::Both;
use crate::analysis::profile::{Costs, Entry, Profile};
use crate::model::{Diagnostic, Ns, Warning};
use crate::stats::{mean, sorted};
use crate::units::time;

/// A time that is known to lie between two others.
#[derive(Clone, Copy)]
struct Between {
    least_ns: f64,
    most_ns: f64,
}

fn kernels<'a>(profile: &'a Profile, costs: &'a Costs) -> impl Iterator<Item = &'a Entry> {
    costs.entries.iter().filter(|entry| profile.rows[entry.row].computes())
}

fn kernel_ns(profile: &Profile, costs: &Costs) -> f64 {
    kernels(profile, costs).map(Entry::mean_ns).sum()
}

/// What `count` steps should take. Where sizes vary, one that is not steady may be as small or as large as any.
fn expected(profile: &Profile, costs: &Costs, count: usize) -> Option<Between> {
    if !costs.sizes_vary() {
        let ns = kernel_ns(profile, costs) * count as f64;
        return Some(Between { least_ns: ns, most_ns: ns });
    }
    let slots = || kernels(profile, costs).flat_map(|entry| &entry.slots);
    let columns = (0..costs.columns).map(|at| slots().map(|slot| slot.ns.at(at) + slot.rare_ns()).sum());
    let steps_ns = sorted(columns);
    let steady_ns = mean(&steps_ns)? * costs.steps as f64;
    let others = count.saturating_sub(costs.steps) as f64;
    Some(Between {
        least_ns: steady_ns + others * steps_ns.first()?,
        most_ns: steady_ns + others * steps_ns.last()?,
    })
}

fn unexplained(profile: &Profile) -> Option<Between> {
    // The steps of such a summary are those of a mean process.
    if profile.imbalance.is_some() {
        return None;
    }
    let all_ns = kernel_ns(profile, &profile.total);
    let mut rest = Between { least_ns: all_ns, most_ns: all_ns };
    for kind in &profile.kinds {
        for costs in &kind.processes {
            let steps = expected(profile, costs, kind.count)?;
            rest.least_ns -= steps.most_ns;
            rest.most_ns -= steps.least_ns;
        }
    }
    Some(Between { least_ns: rest.least_ns.max(0.0), most_ns: rest.most_ns.max(0.0) })
}

/// If it has surely moved by `notable_pct` of a run's kernel time.
pub fn warning(profiles: Both<&Profile>, notable_pct: f64) -> Option<Warning> {
    let Both { base, new } = profiles.try_map(unexplained)?;
    let nearest_ns = if new.least_ns > base.most_ns {
        Both { base: base.most_ns, new: new.least_ns }
    } else if base.least_ns > new.most_ns {
        Both { base: base.least_ns, new: new.most_ns }
    } else {
        return None;
    };
    let message = format!(
        "Kernel time beyond what steady steps take (in warm-up, between steps or in a few slow ones) went from {} to {}. That is not judged; `dbg gpu steps` shows where it is.",
        time(nearest_ns.base as Ns),
        time(nearest_ns.new as Ns)
    );
    let all_ns = profiles.map(|profile| kernel_ns(profile, &profile.total)).most();
    (100.0 * nearest_ns.delta().abs() > notable_pct * all_ns)
        .then(|| Warning::new(Diagnostic::OutsideSteps, message))
}
