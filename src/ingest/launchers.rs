//! The calls that work and memory events refer to by their correlation id, and the join to them.

use super::unanswered::Call;
use crate::model::*;
use rustc_hash::FxHashMap;

/// The process id above the correlation id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallKey(u64);

impl CallKey {
    pub fn new(pid: Pid, correlation: u32) -> Self {
        Self(pid << 32 | u64::from(correlation))
    }

    fn of(work: &Work, lanes: &Table<LaneId, Lane>) -> Self {
        Self::new(lanes[work.lane].pid, work.correlation)
    }

    fn pid(self) -> Pid {
        self.0 >> 32
    }

    fn correlation(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Clone, Copy)]
pub struct Launcher {
    pub key: CallKey,
    pub start: Ns,
    pub ns: u32,
    pub thread: ThreadId,
}

/// What a join leaves over.
pub struct Unjoined {
    /// How much work has no call.
    pub orphans: u64,
    /// If any call that runs kernels has no work, all of those calls.
    pub calls: Vec<Call>,
}

#[derive(Default)]
pub struct Launchers {
    calls: Vec<Launcher>,
    sites: Vec<(CallKey, SiteId)>,
    /// The calls that need not have a GPU record. They are few.
    optional: Vec<CallKey>,
    /// Where the last search ended. The next answer is usually right after it.
    near: usize,
    /// How many calls there were after the last sort.
    sorted: usize,
}

impl Launchers {
    pub fn add(&mut self, call: Launcher, site: Option<SiteId>, runs_kernels: bool) {
        if !runs_kernels {
            self.optional.push(call.key);
        }
        self.sites.extend(site.map(|site| (call.key, site)));
        self.calls.push(call);
    }

    /// The process that makes all launch calls, if one does.
    pub fn only_process(&self) -> Option<Pid> {
        let mut pids = self.calls.iter().map(|call| call.key.pid());
        let first = pids.next()?;
        pids.all(|pid| pid == first).then_some(first)
    }

    /// Each correlation id with each process that has a call for it, in order.
    pub fn callers(&self) -> Vec<(u32, Pid)> {
        let mut callers: Vec<_> =
            self.calls.iter().map(|call| (call.key.correlation(), call.key.pid())).collect();
        callers.sort_unstable();
        callers.dedup();
        callers
    }

    /// Must come before any search. Of a runtime call and the driver call inside it, the outer one stays.
    pub fn sort(&mut self) {
        if self.sorted == self.calls.len() {
            return;
        }
        self.calls.sort_unstable_by_key(|call| (call.key, call.start));
        self.calls.dedup_by_key(|call| call.key);
        self.optional.sort_unstable();
        self.sites.sort_by_key(|(key, _)| *key);
        self.sites.dedup_by_key(|(key, _)| *key);
        self.sorted = self.calls.len();
    }

    pub fn find(&mut self, key: CallKey) -> Option<Launcher> {
        let nearby = self.calls.iter().skip(self.near).take(4).position(|call| call.key == key);
        self.near = match nearby {
            Some(offset) => self.near + offset,
            None => self.calls.binary_search_by_key(&key, |call| call.key).ok()?,
        };
        Some(self.calls[self.near])
    }

    pub fn site_of(&self, key: CallKey) -> Option<SiteId> {
        let at = self.sites.binary_search_by_key(&key, |(own, _)| *own).ok()?;
        Some(self.sites[at].1)
    }

    /// Folds each call into its work, and frees the calls.
    pub fn join_work(&mut self, layer: &mut Layer) -> Unjoined {
        let mut has_work = vec![false; self.calls.len()];
        let mut orphans = 0;
        for work in &mut layer.events.work {
            let Some(call) = self.find(CallKey::of(work, &layer.lanes)) else {
                orphans += 1;
                continue;
            };
            has_work[self.near] = true;
            work.call = call.start;
            work.call_ns = call.ns;
            work.thread = Some(call.thread);
        }
        let calls = std::mem::take(&mut self.calls);
        let runs_kernels = |call: &Launcher| self.optional.binary_search(&call.key).is_err();
        let all = calls.iter().zip(has_work);
        if all.clone().all(|(call, has_work)| has_work || !runs_kernels(call)) {
            return Unjoined { orphans, calls: Vec::new() };
        }
        let outcome = |(call, has_work): (&Launcher, bool)| Call {
            start: call.start,
            end: call.start + Ns::from(call.ns),
            thread: call.thread,
            has_work,
        };
        Unjoined { orphans, calls: all.filter(|(call, _)| runs_kernels(call)).map(outcome).collect() }
    }

    /// Work has its site through its variant, so each variant is split by the sites that launched it.
    /// Where `origins` has a site for a piece of work, it goes before that of the call.
    pub fn join_sites(&self, layer: &mut Layer, origins: &[Option<SiteId>]) {
        if self.sites.is_empty() && origins.is_empty() {
            return;
        }
        let plain = std::mem::take(&mut layer.variants);
        let mut variants = Interner::default();
        let mut known = FxHashMap::default();
        let mut place = |variant: &mut VariantId, site: Option<SiteId>| {
            let own = &plain[*variant];
            let intern = || variants.intern(Variant { site: own.site.or(site), ..own.clone() });
            *variant = *known.entry((*variant, site)).or_insert_with(intern);
        };
        for (at, work) in layer.events.work.iter_mut().enumerate() {
            let key = CallKey::of(work, &layer.lanes);
            place(&mut work.variant, origins.get(at).copied().flatten().or_else(|| self.site_of(key)));
        }
        layer.totals.iter_mut().for_each(|total| place(&mut total.variant, None));
        layer.profiled.iter_mut().for_each(|profiled| place(&mut profiled.variant, None));
        layer.variants = variants.table;
    }
}
