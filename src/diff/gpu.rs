//! Judges GPU work. A row counts when it moved by the threshold and by a share of all GPU work. The
//! verdict follows the net of what counts, or kernel time as a whole when that moved by the threshold.

use super::pair::Pair;
use super::report::Judgement;
use super::samples::{Samples, is_beyond_spread};
use super::{Cause, CauseKind, Change, Config, Fate};
use crate::model::Class;
use crate::units::counted;

/// Where many small moves make the verdict, the largest are named until they explain this much of it.
const EXPLAINED: f64 = 0.8;
const MOST_SMALL_CAUSES: usize = 8;

pub struct Gpu {
    pub judgement: Judgement,
    pub total: Change,
    /// What counts, then the rest summed up. Together they add up to `total`.
    pub causes: Vec<Cause>,
    /// Every row, largest change first.
    pub rows: Vec<Cause>,
    /// The copies and collectives that moved enough to count, but are not believed.
    pub doubted: Vec<Cause>,
}

/// A row's time on each side without what `[[kernel]]` and `[[region]]` rules have taken over.
fn under_general_rule(pair: &Pair, config: &Config) -> [Samples; 2] {
    let is_ruled = config.kernel.iter().any(|rule| rule.replaces_general_rule() && pair.is_named(&rule.name));
    let shares = pair.both(|amount| if is_ruled { 0.0 } else { amount.share_outside_rules(config) });
    let [before, after] = pair.samples();
    [(before, shares[0]), (after, shares[1])]
        .map(|(samples, share)| Samples(samples.0.iter().map(|ns| ns * share).collect()))
}

/// A copy's speed is the machine's, and a collective's time is mostly waiting for other ranks. So
/// their time is believed only where what they do has changed the same way, or repeats bear it out.
fn is_believable(pair: &Pair, [before, after]: &[Samples; 2], config: &Config) -> bool {
    let has_changed =
        |[old, new]: [f64; 2]| config.has_moved(old, new) && (new > old) == (after.mean() > before.mean());
    let amounts_changed =
        has_changed(pair.both(|amount| amount.count)) || has_changed(pair.both(|amount| amount.bytes));
    let says_pinning = |side: Option<&super::amounts::Amount>| {
        side.is_some_and(|amount| {
            amount.row.name.ends_with("pinned") || amount.row.name.ends_with("pageable")
        })
    };
    match (pair.shown.row.is_transfer, pair.shown.row.class) {
        (true, _) => {
            amounts_changed || (pair.is_renamed && says_pinning(pair.before) && says_pinning(pair.after))
        }
        (_, Some(Class::Comm)) => {
            amounts_changed || before.0.len().min(after.0.len()) >= super::host::FEWEST_RUNS
        }
        _ => true,
    }
}

fn describe(pair: &Pair) -> Cause {
    let (row, [before, after]) = (pair.shown.row, pair.samples());
    let weight = |place| pair.both(|amount| amount.places.get(place).copied().unwrap_or(0.0));
    let places = pair.amounts().flat_map(|amount| amount.places.keys());
    let place = places
        .map(|place| (place, (weight(place)[1] - weight(place)[0]).abs()))
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(place, _)| place);
    let ([before_count, after_count], [before_bytes, after_bytes]) =
        (pair.both(|a| a.count), pair.both(|a| a.bytes));
    Cause {
        kind: if row.is_transfer { CauseKind::Transfer } else { CauseKind::Kernel },
        short_name: row.short_name.clone(),
        change: Change::between(&before, &after),
        counts: false,
        fate: match (pair.before, pair.after) {
            (None, _) => Some(Fate::New),
            (_, None) => Some(Fate::Gone),
            _ => pair.is_renamed.then_some(Fate::Renamed),
        },
        renamed_from: pair.before.filter(|_| pair.is_renamed).map(|amount| amount.row.short_name.clone()),
        before_count: Some(before_count),
        after_count: Some(after_count),
        before_bytes: row.is_transfer.then_some(before_bytes as u64),
        after_bytes: row.is_transfer.then_some(after_bytes as u64),
        region: place.and_then(|place| place.0.last().cloned()),
        operator: place.and_then(|place| place.1.map(str::to_owned)),
        name: row.name.clone(),
    }
}

pub fn judge(pairs: &[Pair], config: &Config) -> Gpu {
    let [mut all, mut kernels]: [[Samples; 2]; 2] = Default::default();
    for samples in pairs.iter().map(Pair::samples) {
        (0..2).for_each(|side| all[side].add(&samples[side], 1.0));
    }
    let least_ns = config.min_share() / 100.0 * all[0].mean();
    let (mut rows, mut doubted, mut net_ns, mut moving_ns) = (Vec::new(), Vec::new(), 0.0, 0.0);
    for pair in pairs {
        let (samples, mut cause) = (under_general_rule(pair, config), describe(pair));
        let ([before, after], is_believable) =
            ([samples[0].mean(), samples[1].mean()], is_believable(pair, &samples, config));
        if pair.shown.row.computes() {
            (0..2).for_each(|side| kernels[side].add(&samples[side], 1.0));
        }
        let has_moved = config.has_moved(before, after) && (after - before).abs() >= least_ns;
        cause.counts = has_moved && is_believable && is_beyond_spread(&samples[0], &samples[1]);
        net_ns += if cause.counts { after - before } else { 0.0 };
        moving_ns += if cause.counts && !pair.shown.row.computes() { after - before } else { 0.0 };
        cause.counts |= super::rules::breaks_a_rule(pair, config);
        doubted.extend((has_moved && !is_believable && !cause.counts).then(|| cause.clone()));
        rows.push(cause);
    }
    rows.sort_by_key(|row| std::cmp::Reverse(row.change.delta_ns.abs()));

    // Kernels as a whole, with the copies and collectives that count: trading one for the other is judged by the sum.
    let whole_ns = kernels[1].mean() - kernels[0].mean() + moving_ns;
    let has_whole_moved =
        config.has_moved(kernels[0].mean(), kernels[1].mean()) && is_beyond_spread(&kernels[0], &kernels[1]);
    let decisive_ns = if has_whole_moved { whole_ns } else { net_ns };
    if has_whole_moved {
        let mut explained_ns = net_ns;
        let same_way = rows.iter_mut().filter(|row| {
            !row.counts && row.kind == CauseKind::Kernel && row.change.delta_ns as f64 * whole_ns > 0.0
        });
        for row in same_way.take(MOST_SMALL_CAUSES) {
            row.counts = explained_ns / whole_ns < EXPLAINED;
            explained_ns += row.change.delta_ns as f64;
        }
    }

    let total = Change::between(&all[0], &all[1]);
    let mut causes: Vec<Cause> = rows.iter().filter(|row| row.counts).cloned().collect();
    for kind in [CauseKind::Kernel, CauseKind::Transfer] {
        let rest: Vec<&Cause> = rows.iter().filter(|row| !row.counts && row.kind == kind).collect();
        let sum = |ns: fn(&Change) -> i64| rest.iter().map(|row| ns(&row.change)).sum();
        let name = if kind == CauseKind::Kernel {
            counted(rest.len() as u64, "other kernel")
        } else {
            "other copies and memsets".to_owned()
        };
        if !rest.is_empty() {
            causes.push(Cause::plain(
                kind,
                name,
                Change::of(sum(|change| change.before_ns), sum(|change| change.after_ns)),
                false,
            ));
        }
    }
    // The total is the sum of the rounded rows, so that they add up to the nanosecond.
    let sum = |ns: fn(&Change) -> i64| rows.iter().map(|row| ns(&row.change)).sum();
    let total = Change {
        interval_ns: total.interval_ns,
        ..Change::of(sum(|change| change.before_ns), sum(|change| change.after_ns))
    };
    let judgement = match decisive_ns {
        ns if ns == 0.0 || ns.abs() < least_ns => Judgement::Same,
        ns if ns > 0.0 => Judgement::Worse(String::new()),
        _ => Judgement::Better(String::new()),
    };
    Gpu { judgement, total, causes, rows, doubted }
}
