//! One process in the layer's terms: its times, threads, sites and cards.

use super::devices::Devices;
use crate::collect::sites::Sites;
use crate::ingest::Builder;
use crate::model::{Ns, SiteId, ThreadId};
use anyhow::Result;

/// Unix times.
#[derive(Clone, Copy)]
pub struct Clock {
    /// The layer's time 0.
    pub epoch: Ns,
    pub wanted_from: u64,
}

pub struct Process<'a> {
    pub builder: &'a mut Builder,
    pub sites: Sites<'a>,
    /// Differs from the real one where that was used twice.
    pub pid: u32,
    real_pid: u64,
    clock: Clock,
    devices: Devices,
}

impl<'a> Process<'a> {
    pub fn new(builder: &'a mut Builder, sites: Sites<'a>, real_pid: u64, pid: u32, clock: Clock) -> Self {
        Self { builder, devices: Devices::new(&sites.definitions.devices), sites, real_pid, pid, clock }
    }

    pub fn time(&self, unix_ns: u64) -> Ns {
        unix_ns.cast_signed().saturating_sub(self.clock.epoch)
    }

    /// What came before the first cudaProfilerStart is not.
    pub fn is_wanted(&self, unix_ns: u64) -> bool {
        unix_ns >= self.clock.wanted_from
    }

    pub fn thread(&mut self, tid: u64) -> ThreadId {
        self.builder.host.thread(self.pid, if tid == self.real_pid { self.pid.into() } else { tid })
    }

    pub fn main_thread(&mut self) -> ThreadId {
        self.thread(self.real_pid)
    }

    pub fn site(&mut self, id: u64) -> Result<Option<SiteId>> {
        self.sites.get(id, &mut self.builder.host)
    }

    /// The layer's number for the card that the process calls `own`.
    pub fn device(&mut self, own: u32) -> u32 {
        self.devices.number(own, &mut self.builder.gpu)
    }
}
