//! Joins the ranks of one run into one layer, so that a query need not know how many there are.
//! Kernels and labels of the same name become one; devices, processes and steps stay apart.

use super::layer::Derived;
use super::*;
use rustc_hash::FxHashMap;

struct Merger {
    all: Layer,
    /// Whether the layers are of one process, and so share its devices, threads and streams.
    is_one_process: bool,
    kernels: FxHashMap<String, KernelId>,
    labels: Interner<LabelId, Label>,
    sites: Interner<SiteId, Site>,
    variants: Interner<VariantId, Variant>,
    metric_names: Interner<MetricId, MetricName>,
}

/// Merges `first` and `rest`, holding only one of `rest` at a time. The result has `first`'s info and clock.
fn merge(first: Layer, rest: impl Iterator<Item = anyhow::Result<Layer>>) -> anyhow::Result<Layer> {
    let mut merger = Merger::new(first.info.clone());
    let epoch = first.info.epoch_ns;
    for (position, layer) in std::iter::once(Ok(first)).chain(rest).enumerate() {
        let layer = layer?;
        let shift = layer.info.epoch_ns.zip(epoch).map_or(0, |(own, first)| own - first);
        merger.add(layer, (position as Pid) << 32, shift);
    }
    Ok(finish(merger))
}

/// Adds a row, unless it `may_be_known` and is.
fn place<I: Id, T: PartialEq>(table: &mut Table<I, T>, row: T, may_be_known: bool) -> I {
    let known = if may_be_known { table.rows().iter().position(|known| *known == row) } else { None };
    known.map_or_else(|| table.push(row), I::from_index)
}

fn finish(merger: Merger) -> Layer {
    let mut all = merger.all;
    all.labels = merger.labels.table;
    all.sites = merger.sites.table;
    all.variants = merger.variants.table;
    all.metric_names = merger.metric_names.table;
    all.events.work.sort_by_key(|work| work.start);
    all.events.ranges.sort_by_key(|range| range.start);
    all.events.calls.sort_by_key(|call| call.start);
    all.events.memory.sort_by_key(|event| event.time);
    all.events.samples.sort_by_key(|sample| sample.start);
    all.events.pauses.sort_by_key(|pause| pause.start);
    all.events.tolls.sort_by_key(|toll| toll.until);
    all.events.event_calls.sort_by_key(|call| call.time);
    all.events.readings.sort_by_key(|reading| reading.time);
    all.events.counter_samples.sort_by_key(|sample| sample.period.start);
    all
}

impl Layer {
    pub fn merged_with(
        self,
        rest: impl ExactSizeIterator<Item = anyhow::Result<Layer>>,
    ) -> anyhow::Result<Layer> {
        if rest.len() == 0 { Ok(self) } else { merge(self, rest) }
    }

    /// With a later recording of the same process, whose times are moved by `shift`. Neither is derived yet.
    pub fn continued_by(self, later: Layer, shift: Ns) -> Layer {
        let mut merger = Merger { is_one_process: true, ..Merger::new(self.info.clone()) };
        let warnings = &mut merger.all.info.warnings;
        warnings.extend(later.info.warnings.iter().filter(|own| !self.info.warnings.contains(own)).cloned());
        merger.add(self, 0, 0);
        merger.add(later, 0, shift);
        let mut all = finish(merger);
        all.derived = Derived::default();
        // A device has one pool: the one that came closest to its limit.
        let pools = &mut all.events.pools;
        pools.sort_by_key(|pool| {
            (pool.device, std::cmp::Reverse((pool.refusal.is_some(), pool.peak_bytes())))
        });
        pools.dedup_by_key(|pool| pool.device);
        all.api.sort_by(|a, b| a.name.cmp(&b.name));
        all.api.dedup_by(|later, earlier| {
            let is_same = later.name == earlier.name;
            if is_same {
                earlier.calls = earlier.calls.saturating_add(later.calls);
                earlier.total_ns = earlier.total_ns.saturating_add(later.total_ns);
            }
            is_same
        });
        all.info.coverage = all.count_coverage();
        all
    }
}

impl Merger {
    fn new(info: LayerInfo) -> Self {
        Self {
            all: Layer::new(info),
            is_one_process: false,
            kernels: FxHashMap::default(),
            labels: Interner::default(),
            sites: Interner::default(),
            variants: Interner::default(),
            metric_names: Interner::default(),
        }
    }

    fn add(&mut self, layer: Layer, pid_base: Pid, shift: Ns) {
        let all = &mut self.all;
        let shares = self.is_one_process;
        let devices = layer.devices.map(|device| place(&mut all.devices, device.clone(), shares));
        let threads = layer
            .threads
            .map(|thread| place(&mut all.threads, Thread { pid: pid_base | thread.pid, ..*thread }, shares));
        let lanes = layer.lanes.map(|lane| {
            let lane = Lane { pid: pid_base | lane.pid, device: devices[lane.device], ..*lane };
            place(&mut all.lanes, lane, shares)
        });
        let labels = layer.labels.map(|label| self.labels.intern(label.clone()));
        let kernels = layer.kernels.map(|kernel| {
            *self.kernels.entry(kernel.name.clone()).or_insert_with(|| all.kernels.push(kernel.clone()))
        });
        let mut sites: Table<SiteId, SiteId> = Table::default();
        for site in layer.sites.rows() {
            let parent = site.parent.map(|parent| sites[parent]);
            sites.push(self.sites.intern(Site { parent, label: labels[site.label] }));
        }
        let site = |site: Option<SiteId>| site.map(|site| sites[site]);
        let variants = layer.variants.map(|variant| {
            let mut activity = variant.activity;
            if let Activity::Kernel { kernel, .. } = &mut activity {
                *kernel = kernels[*kernel];
            }
            self.variants.intern(Variant {
                activity,
                scope: variant.scope.iter().map(|label| labels[*label]).collect(),
                site: site(variant.site),
                message: variant.message.clone(),
            })
        });
        let metric_names = layer.metric_names.map(|name| self.metric_names.intern(name.clone()));
        let contexts = layer.derived.contexts.inherit(ContextId::ROOT, |parent, label| {
            all.derived.contexts.child(*parent, labels[label], &self.labels.table)
        });
        let kinds = layer.derived.segments.kinds.map(|kind| all.derived.segments.add_kind(kind.clone()));
        let kind = |kind: Option<KindId>| kind.map(|kind| kinds[kind]);
        let standing = |own: Option<Standing>| own.map(|own| Standing { kind: kind(own.kind), ..own });
        let segments = layer.derived.segments.list.map(|segment| {
            all.derived.segments.list.push(Segment {
                pid: pid_base | segment.pid,
                start: segment.start + shift,
                end: segment.end + shift,
                kind: kind(segment.kind),
                ..*segment
            })
        });

        all.events.work.extend(layer.events.work.iter().map(|work| Work {
            start: work.start + shift,
            call: work.call + shift,
            thread: work.thread.map(|thread| threads[thread]),
            variant: variants[work.variant],
            lane: lanes[work.lane],
            context: contexts[work.context],
            segment: work.segment.map(|segment| segments[segment]),
            ..*work
        }));
        all.events.ranges.extend(layer.events.ranges.iter().map(|range| Range {
            start: range.start + shift,
            end: range.end + shift,
            label: labels[range.label],
            thread: threads[range.thread],
            context: contexts[range.context],
        }));
        all.events.calls.extend(layer.events.calls.iter().map(|call| HostCall {
            start: call.start + shift,
            end: call.end + shift,
            thread: threads[call.thread],
            context: contexts[call.context],
            site: site(call.site),
            ..*call
        }));
        all.events.memory.extend(layer.events.memory.iter().map(|event| MemoryEvent {
            time: event.time + shift,
            device: devices[event.device],
            thread: threads[event.thread],
            context: contexts[event.context],
            site: site(event.site),
            ..*event
        }));
        for mut pool in layer.events.pools {
            pool.device = devices[pool.device];
            pool.times_mut(|time| *time += shift);
            for request in pool.requests_mut() {
                request.thread = threads[request.thread];
                request.site = site(request.site);
                request.context = contexts[request.context];
            }
            all.events.pools.push(pool);
        }
        all.events.samples.extend(layer.events.samples.iter().map(|sample| HostSample {
            start: sample.start + shift,
            end: sample.end + shift,
            thread: threads[sample.thread],
            site: site(sample.site),
            context: contexts[sample.context],
            ..*sample
        }));
        all.events.pauses.extend(layer.events.pauses.into_iter().map(|pause| Pause {
            start: pause.start + shift,
            end: pause.end + shift,
            thread: threads[pause.thread],
            site: site(pause.site),
            context: contexts[pause.context],
            ..pause
        }));
        all.events.tolls.extend(layer.events.tolls.iter().map(|toll| Toll {
            thread: threads[toll.thread],
            until: toll.until + shift,
            ..*toll
        }));
        all.events.event_calls.extend(layer.events.event_calls.iter().map(|call| EventCall {
            time: call.time + shift,
            thread: threads[call.thread],
            ..*call
        }));
        all.events.readings.extend(layer.events.readings.iter().map(|reading| Reading {
            time: reading.time + shift,
            device: devices[reading.device],
            ..*reading
        }));
        all.events.counter_samples.extend(layer.events.counter_samples.iter().map(|own| CounterSample {
            device: devices[own.device],
            period: Period { start: own.period.start + shift, end: own.period.end + shift, ..own.period },
        }));
        all.derived.tallies.extend(layer.derived.tallies.iter().map(|tally| Tally {
            context: contexts[tally.context],
            variant: variants[tally.variant],
            device: devices[tally.device],
            standing: standing(tally.standing),
            ..*tally
        }));
        all.derived.visits.extend(layer.derived.visits.iter().map(|visit| Visit {
            context: contexts[visit.context],
            standing: standing(visit.standing),
            ..*visit
        }));
        all.totals.extend(layer.totals.iter().map(|t| Total {
            variant: variants[t.variant],
            device: devices[t.device],
            ..*t
        }));
        all.stated
            .extend(layer.stated.iter().map(|stated| Stated { label: labels[stated.label], ..*stated }));
        all.api.extend(layer.api);
        all.profiled.extend(layer.profiled.into_iter().map(|mut launch| {
            launch.metrics.iter_mut().for_each(|metric| metric.name = metric_names[metric.name]);
            Profiled { variant: variants[launch.variant], device: devices[launch.device], ..launch }
        }));
    }
}
