//! The host side of a layer under construction.

use super::api::{Api, ApiTotals};
use super::labels::Labels;
use super::launchers::{CallKey, Launcher, Launchers, Unjoined};
use super::memory::{self, MemoryChange, PendingMemory};
use super::messages::{self, Sending};
use super::origins::{Moment, Origins, Sites};
use super::tensors::{TensorReport, Tensors};
use super::unanswered;
use super::{Anomalies, Anomaly, is_valid_time};
use crate::limits;
use crate::model::*;
use anyhow::Result;
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Default)]
pub struct HostSide {
    pub anomalies: Anomalies,
    pub stated: Vec<Stated>,
    pub tolls: Vec<Toll>,
    pub origins: Origins,
    pub tensors: Tensors,
    threads: Interner<ThreadId, Thread>,
    labels: Labels,
    api: ApiTotals,
    pub(super) launchers: Launchers,
    capture_borders: Vec<Moment>,
    calls: Vec<HostCall>,
    ranges: Vec<Range>,
    unclosed: Vec<Range>,
    memory: Vec<PendingMemory>,
    pauses: Vec<Pause>,
    sites: Interner<SiteId, Site>,
    samples: Vec<HostSample>,
    event_calls: Vec<EventCall>,
    sendings: Vec<Sending>,
    messages: FxHashSet<Arc<Message>>,
}

impl HostSide {
    pub fn thread(&mut self, pid: u32, tid: u64) -> ThreadId {
        self.threads.intern(Thread { pid: pid.into(), tid })
    }

    pub fn label(&mut self, kind: RangeKind, name: &[u8]) -> Result<LabelId> {
        self.label_with_inputs(kind, name, b"", b"")
    }

    /// `shapes` and `types` are empty where unknown.
    pub fn label_with_inputs(
        &mut self,
        kind: RangeKind,
        name: &[u8],
        shapes: &[u8],
        types: &[u8],
    ) -> Result<LabelId> {
        self.labels.intern(kind, [name, shapes, types, b""])
    }

    /// An operator whose cost depends on the `values` of its arguments.
    pub fn operator_label(
        &mut self,
        name: &[u8],
        shapes: &[u8],
        types: &[u8],
        values: &[u8],
    ) -> Result<LabelId> {
        self.labels.intern(RangeKind::Operator, [name, shapes, types, values])
    }

    /// `detail` is a module's class or the text of a frame's line, and empty where unknown.
    pub fn label_with_detail(&mut self, kind: RangeKind, name: &[u8], detail: &[u8]) -> Result<LabelId> {
        self.labels.intern(kind, [name, b"", b"", detail])
    }

    /// The stack that goes on from `parent` with `label`.
    pub fn site(&mut self, parent: Option<SiteId>, label: LabelId) -> SiteId {
        self.sites.intern(Site { parent, label })
    }

    pub fn nvtx_label(&mut self, name: &[u8]) -> Result<LabelId> {
        self.labels.nvtx(name)
    }

    /// Whether an event can have this time. If not, it is counted as dropped.
    fn accepts(&mut self, start: Ns, duration: Ns) -> bool {
        let valid = is_valid_time(start, duration);
        if !valid {
            self.anomalies.count(Anomaly::InvalidHostTime);
        }
        valid
    }

    /// `end` is `None` for a range that was never closed.
    pub fn range(&mut self, label: LabelId, thread: ThreadId, start: Ns, end: Option<Ns>) {
        let range = Range { start, end: end.unwrap_or(start), label, thread, context: ContextId::ROOT };
        if !self.accepts(start, range.end.saturating_sub(start)) {
            return;
        }
        match end {
            Some(_) => self.ranges.push(range),
            None => self.unclosed.push(range),
        }
    }

    pub fn api(&mut self, name: &[u8]) -> Result<Api> {
        self.api.named(name)
    }

    pub fn call(&mut self, api: Api, thread: ThreadId, start: Ns, duration: Ns, correlation: u32) {
        self.call_at(api, thread, start, duration, correlation, None);
    }

    /// A call whose site is known. What it launches or allocates gets that site too.
    pub fn call_at(
        &mut self,
        api: Api,
        thread: ThreadId,
        start: Ns,
        duration: Ns,
        correlation: u32,
        site: Option<SiteId>,
    ) {
        if !self.accepts(start, duration) {
            return;
        }
        self.api.count(api, 1, duration);
        let role = api.role;
        if role.launches && correlation != 0 {
            let key = CallKey::new(self.threads.table[thread].pid, correlation);
            let ns = u32::try_from(duration).unwrap_or(u32::MAX);
            self.launchers.add(Launcher { key, start, ns, thread }, site, role.runs_kernels);
        }
        if role.borders_capture {
            self.capture_borders.push(Moment { time: start, thread });
        }
        if role.begins_capture {
            self.origins.capture(Moment { time: start, thread });
        }
        if let Some(kind) = role.kind {
            self.calls.push(HostCall {
                start,
                end: start + duration,
                kind,
                thread,
                site,
                context: ContextId::ROOT,
            });
        }
    }

    /// Counts `count` queries of one event or stream, made in a row. If they went on until it was done, `wait` says
    /// what kind of sync they amount to.
    pub fn polls(&mut self, api: Api, count: u64, ns: Ns, wait: Option<HostCall>) {
        self.api.count(api, count, ns);
        self.calls.extend(wait);
    }

    pub fn sample(&mut self, sample: HostSample) {
        if self.accepts(sample.start, sample.end.saturating_sub(sample.start)) {
            self.samples.push(sample);
        }
    }

    /// Says what the collective sends that `thread` launches between these times.
    pub fn sending(&mut self, thread: ThreadId, start: Ns, end: Ns, message: Message) {
        let message = self.messages.get(&message).cloned().unwrap_or_else(|| message.into());
        self.messages.insert(message.clone());
        self.sendings.push(Sending { thread, start, end, message });
    }

    pub fn event_call(&mut self, call: EventCall) {
        if self.accepts(call.time, 0) {
            self.event_calls.push(call);
        }
    }

    /// The call with this `correlation`, if there is one, overrides the event's thread.
    pub fn memory(
        &mut self,
        time: Ns,
        change: MemoryChange,
        device: u32,
        thread: ThreadId,
        correlation: u32,
    ) {
        if !self.accepts(time, 0) {
            return;
        }
        let MemoryChange { is_alloc, kind, address, bytes } = change;
        let event = MemoryEvent {
            time,
            is_alloc,
            kind,
            address,
            bytes: bytes.min(limits::COPY_BYTES),
            device: DeviceId::from_index(0),
            thread,
            site: None,
            context: ContextId::ROOT,
        };
        self.memory.push(PendingMemory { event, device, correlation });
    }

    pub fn tensor(&mut self, report: TensorReport) {
        if is_valid_time(report.moment.time, 0) {
            self.tensors.reports.push(TensorReport { bytes: report.bytes.min(limits::COPY_BYTES), ..report });
        }
    }

    pub fn pause(&mut self, pause: Pause) {
        if self.accepts(pause.start, pause.end.saturating_sub(pause.start)) {
            self.pauses.push(pause);
        }
    }

    /// Does a part of `finish` ahead of time, for a thread that would otherwise wait.
    pub fn sort_calls(&mut self) {
        self.launchers.sort();
    }

    /// `nodes` has the position and the node of each piece of work that a graph ran.
    pub(super) fn finish(mut self, layer: &mut Layer, nodes: &[(usize, i64)]) -> Result<Anomalies> {
        layer.threads = std::mem::take(&mut self.threads.table);
        self.launchers.sort();
        memory::join(std::mem::take(&mut self.memory), &mut self.launchers, layer);
        let Unjoined { orphans, calls } = self.launchers.join_work(layer);
        messages::join(std::mem::take(&mut self.sendings), layer);
        self.pauses.extend(unanswered::account(
            calls,
            &self.capture_borders,
            orphans,
            &layer.threads,
            &mut self.anomalies,
        ));
        if !self.ranges.is_empty() {
            self.anomalies.add(Anomaly::NoLaunchCall, orphans);
        }
        self.finish_ranges(layer);

        let marker = self.origins.has_backward().then(|| self.label(RangeKind::Backward, b"backward"));
        layer.labels = self.labels.table;
        let marker = marker.transpose()?;
        let mut sites = Sites {
            sites: &mut self.sites,
            labels: &layer.labels,
            threads: &layer.threads,
            ranges: &layer.events.ranges,
        };
        let origins = self.origins.sites_of_work(layer, nodes, marker, &mut sites);
        let of_tensors = self.origins.backward_sites(self.tensors.moments(), marker, &mut sites);
        self.tensors.enter_reports(&of_tensors, &sites);
        self.tensors.finish(layer);
        self.launchers.join_sites(layer, &origins);
        layer.sites = self.sites.table;

        self.pauses.sort_by_key(|pause| pause.start);
        self.event_calls.sort_by_key(|call| call.time);
        layer.events.calls = outermost(self.calls, &layer.threads);
        layer.events.pauses = self.pauses;
        self.tolls.sort_by_key(|toll| toll.until);
        layer.events.tolls = self.tolls;
        layer.events.samples = merged(self.samples);
        layer.events.event_calls = self.event_calls;
        layer.api = self.api.totals;
        layer.stated = self.stated;
        Ok(self.anomalies)
    }

    /// A range that was never closed ends with the trace.
    fn finish_ranges(&mut self, layer: &mut Layer) {
        let mut ranges = std::mem::take(&mut self.ranges);
        let ends = layer.events.work.iter().map(Work::end).chain(ranges.iter().map(|range| range.end));
        let trace_end = if self.unclosed.is_empty() { 0 } else { ends.max().unwrap_or(0) };
        self.anomalies.add(Anomaly::UnclosedRange, self.unclosed.len() as u64);
        ranges.extend(self.unclosed.iter().map(|range| Range { end: trace_end.max(range.start), ..*range }));
        let labels = &self.labels.table;
        ranges.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end), labels[range.label].kind));
        layer.events.ranges = ranges;
    }
}

/// A runtime call and the driver call inside it are one call.
fn outermost(mut calls: Vec<HostCall>, threads: &Table<ThreadId, Thread>) -> Vec<HostCall> {
    calls.sort_by_key(|call| (call.start, std::cmp::Reverse(call.end)));
    let mut busy_until = threads.map(|_| Ns::MIN);
    calls.retain(|call| {
        let is_nested = call.start < busy_until[call.thread] && call.end <= busy_until[call.thread];
        busy_until[call.thread] = busy_until[call.thread].max(call.end);
        !is_nested
    });
    calls
}

/// Makes one of a thread's samples that touch and say the same, and puts all in order of time.
fn merged(mut samples: Vec<HostSample>) -> Vec<HostSample> {
    samples.sort_by_key(|sample| (sample.thread, sample.start));
    samples.dedup_by(|later, earlier| {
        let goes_on = later.start <= earlier.end
            && *earlier == HostSample { start: earlier.start, end: earlier.end, ..*later };
        if goes_on {
            earlier.end = earlier.end.max(later.end);
        }
        goes_on
    });
    samples.sort_by_key(|sample| sample.start);
    samples
}
