//! CUDA's calls, and the launches among them for which no work has come.

use super::process::Process;
use crate::collect::format::{Record, outcome};
use crate::ingest::Api;
use crate::model::{ContextId, HostCall, HostCallKind, Ns};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

struct Launch {
    start: Ns,
    correlation: u32,
}

/// One of CUDA's functions.
struct Function {
    name: Vec<u8>,
    /// Made at its first call.
    api: Option<Api>,
    launches_kernel: bool,
    /// For a query: the sync that it amounts to when it is made until the answer is yes.
    polls_as: Option<HostCallKind>,
}

impl Function {
    fn new(name: &[u8]) -> Self {
        let has = |part: &str| memchr::memmem::find(name, part.as_bytes()).is_some();
        let polls_as = if has("Event") { HostCallKind::EventSync } else { HostCallKind::StreamSync };
        Self {
            name: name.to_owned(),
            api: None,
            launches_kernel: has("LaunchKernel"),
            polls_as: has("Query").then_some(polls_as),
        }
    }
}

#[derive(Default)]
pub struct Calls {
    functions: FxHashMap<u64, Function>,
    /// The launches that no later work has answered yet, and the highest correlation id that work has.
    unanswered: VecDeque<Launch>,
    last_answered: u32,
}

impl Calls {
    pub fn name_function(&mut self, record: &Record) {
        let [id, ..] = record.fields;
        self.functions.insert(id, Function::new(record.text));
    }

    pub fn read(&mut self, process: &mut Process, record: &Record) -> Result<()> {
        let [start, ns, tid, correlation, name, site, outcome, count, ..] = record.fields;
        let site = process.sites.definitions.site_of_call(start, site);
        let is_done = outcome == u64::from(outcome::DONE);
        let start = process.time(start);
        let ns = ns.cast_signed();
        let thread = process.thread(tid);
        let site = process.site(site)?;
        let host = &mut process.builder.host;
        let function = self.functions.get_mut(&name).context("a call's name is missing")?;
        let api = match function.api {
            Some(api) => api,
            None => *function.api.insert(host.api(&function.name)?),
        };
        if let Some(kind) = function.polls_as {
            let has_waited = is_done && count > 1;
            let wait = HostCall {
                start,
                end: start.saturating_add(ns),
                kind,
                thread,
                site,
                context: ContextId::ROOT,
            };
            host.polls(api, count.max(1), ns, has_waited.then_some(wait));
            return Ok(());
        }
        if function.launches_kernel && is_done {
            self.unanswered.push_back(Launch { start, correlation: correlation as u32 });
        }
        // A launch that failed, or went into a graph, has no work to lose.
        let is_void = [outcome::FAILED, outcome::CAPTURED].map(u64::from).contains(&outcome);
        let correlation = if function.launches_kernel && is_void { 0 } else { correlation as u32 };
        host.call_at(api, thread, start, ns, correlation, site);
        Ok(())
    }

    /// Work has come for the call with this correlation id.
    pub fn answer(&mut self, correlation: u32) {
        self.last_answered = self.last_answered.max(correlation);
        while self.unanswered.front().is_some_and(|launch| launch.correlation <= self.last_answered) {
            self.unanswered.pop_front();
        }
    }

    /// How many launches before `end` came after the last that has work.
    pub fn unanswered_before(&self, end: Ns) -> usize {
        let is_lost = |launch: &&Launch| launch.correlation > self.last_answered && launch.start < end;
        self.unanswered.iter().filter(is_lost).count()
    }
}
