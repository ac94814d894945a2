//! Sums launches up by slot and column.

use super::columns::Columns;
use super::launches::Launch;
use super::slots::{Slots, Sort};
use super::table::{Entry, Rare, Series, Slot};
use rustc_hash::FxHashMap;

/// The host's time at a slot is kept step by step only from this share of all its time on.
const NOTABLE_LEAD: f64 = 0.005;

/// Some launches together.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub count: f64,
    pub ns: f64,
    pub overlap_ns: f64,
    pub lead_ns: f64,
    pub replayed: f64,
    pub blocks: f64,
    pub bytes: f64,
    /// Not a number where the shapes of a launch are unknown.
    pub elements: f64,
}

impl Sum {
    pub fn add_alike(&mut self, sort: &Sort, count: f64, ns: f64) {
        self.count += count;
        self.ns += ns;
        self.blocks += count * sort.blocks;
        self.bytes += count * sort.bytes;
        self.elements += count * sort.elements.unwrap_or(f64::NAN);
    }

    fn combined(&self, other: &Self, each: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            count: each(self.count, other.count),
            ns: each(self.ns, other.ns),
            overlap_ns: each(self.overlap_ns, other.overlap_ns),
            lead_ns: each(self.lead_ns, other.lead_ns),
            replayed: each(self.replayed, other.replayed),
            blocks: each(self.blocks, other.blocks),
            bytes: each(self.bytes, other.bytes),
            elements: each(self.elements, other.elements),
        }
    }

    fn plus(self, other: &Self) -> Self {
        self.combined(other, |own, other| own + other)
    }

    fn times(&self, factor: f64) -> Self {
        self.combined(self, |own, _| own * factor)
    }

    pub fn add(&mut self, sort: &Sort, launch: &Launch) {
        self.add_alike(sort, 1.0, launch.ns as f64);
        self.overlap_ns += f64::from(launch.overlap_ns);
        self.lead_ns += f64::from(launch.lead_ns);
        self.replayed += f64::from(u8::from(launch.is_replayed));
    }
}

/// A slot's launches in a table.
pub struct SlotSums {
    pub slot: usize,
    /// The mean step of each column, without rare work.
    pub columns: Vec<Sum>,
    pub count_varies: bool,
    pub rare: Option<Rare>,
}

/// A slot's launches so far.
struct Running {
    slot: usize,
    columns: Vec<Sum>,
    /// In the steps with rare work of its trade.
    on_occasions: Sum,
    /// Of the other steps, the one that launched it last, and how often.
    step: usize,
    in_step: usize,
    /// The most in any of them.
    most: usize,
}

/// Amounts are kept to a thousandth, which keeps a summary short.
fn rounded(amount: f64) -> f64 {
    (amount * 1e3).round() / 1e3
}

impl Running {
    fn finish(self, columns: &Columns, slots: &Slots) -> SlotSums {
        let occasions = columns.occasions.get(&slots.keys[self.slot].trade);
        let sizes = columns.sizes(occasions.map_or(&[], |occasions| &occasions.steps));
        let steps: f64 = sizes.iter().sum();
        let total = self.columns.iter().fold(Sum::default(), Sum::plus);
        let usual = total.times(1.0 / steps);
        let rare = occasions.map(|occasions| {
            let extra = self.on_occasions.times(1.0 / occasions.steps.len() as f64).plus(&usual.times(-1.0));
            Rare {
                ns: extra.ns.round(),
                count: rounded(extra.count),
                bytes: extra.bytes.round(),
                rhythm: occasions.rhythm,
            }
        });
        let column = |(sum, size): (&Sum, &f64)| if *size > 0.0 { sum.times(1.0 / size) } else { usual };
        SlotSums {
            slot: self.slot,
            columns: self.columns.iter().zip(&sizes).map(column).collect(),
            count_varies: total.count != self.most as f64 * steps,
            rare: rare.filter(|rare| rare.count != 0.0),
        }
    }
}

/// In order of their first launch.
pub fn sum_steps(steps: &[&[Launch]], columns: &Columns, slots: &Slots) -> Vec<SlotSums> {
    let mut positions = vec![None; slots.keys.len()];
    let mut all: Vec<Running> = Vec::new();
    for (step, launches) in steps.iter().enumerate() {
        for launch in *launches {
            let sort = &slots.sorts[launch.sort as usize];
            let at = *positions[sort.slot].get_or_insert_with(|| {
                let columns = vec![Sum::default(); columns.count];
                all.push(Running {
                    slot: sort.slot,
                    columns,
                    on_occasions: Sum::default(),
                    step,
                    in_step: 0,
                    most: 0,
                });
                all.len() - 1
            });
            let own = &mut all[at];
            if columns.is_occasion(slots.keys[sort.slot].trade, step) {
                own.on_occasions.add(sort, launch);
                continue;
            }
            own.columns[columns.of_step[step]].add(sort, launch);
            own.in_step = if own.step == step { own.in_step + 1 } else { 1 };
            own.step = step;
            own.most = own.most.max(own.in_step);
        }
    }
    all.into_iter().map(|own| own.finish(columns, slots)).collect()
}

impl SlotSums {
    fn mean(&self, part: fn(&Sum) -> f64) -> f64 {
        self.columns.iter().map(part).sum::<f64>() / self.columns.len() as f64
    }

    fn to_slot(&self, place: usize, all_lead_ns: f64) -> Slot {
        let lead_ns = self.mean(|sum| sum.lead_ns);
        Slot {
            place,
            count: rounded(self.mean(|sum| sum.count)),
            count_varies: self.count_varies,
            replayed: rounded(self.mean(|sum| sum.replayed)),
            bytes: self.mean(|sum| sum.bytes).round(),
            ns: Series::of(self.columns.iter().map(|sum| sum.ns)),
            overlap_ns: self.mean(|sum| sum.overlap_ns).round(),
            lead_ns: if lead_ns >= NOTABLE_LEAD * all_lead_ns {
                Series::of(self.columns.iter().map(|sum| sum.lead_ns))
            } else {
                Series::of([lead_ns])
            },
            held: None,
            rare: self.rare,
        }
    }
}

/// An entry for each row, in the order of `sums`.
pub fn entries(sums: &[SlotSums], slots: &Slots) -> Vec<Entry> {
    let all_lead_ns: f64 = sums.iter().map(|own| own.mean(|sum| sum.lead_ns)).sum();
    let mut positions = FxHashMap::default();
    let mut rows: Vec<Vec<&SlotSums>> = Vec::new();
    for own in sums {
        let at = *positions.entry(slots.keys[own.slot].row).or_insert(rows.len());
        rows.resize_with(rows.len().max(at + 1), Vec::new);
        rows[at].push(own);
    }
    let entry = |row: Vec<&SlotSums>| {
        let sizes = |part: fn(&Sum) -> f64| {
            let column = |at| row.iter().map(|own| part(&own.columns[at])).sum::<f64>();
            let sizes: Vec<f64> = (0..row[0].columns.len()).map(column).collect();
            if sizes.iter().any(|size| size.is_nan()) { Series::default() } else { Series::of(sizes) }
        };
        Entry {
            row: slots.keys[row[0].slot].row,
            blocks: sizes(|sum| sum.blocks),
            elements: sizes(|sum| sum.elements),
            slots: row.iter().map(|own| own.to_slot(slots.keys[own.slot].place, all_lead_ns)).collect(),
        }
    };
    rows.into_iter().map(entry).collect()
}
