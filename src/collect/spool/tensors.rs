//! The notes that the recorder took of a process's tensors.

use super::process::Process;
use crate::collect::format::Record;
use crate::ingest::PoolKey;
use crate::ledger::Note;
use crate::model::{ContextId, PoolDraft, Request};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Pools {
    pub is_expandable: bool,
    /// By the layer's numbers for their devices.
    drafts: BTreeMap<u32, PoolDraft>,
}

impl Pools {
    pub fn read(&mut self, process: &mut Process, record: &Record) -> Result<()> {
        let [device, rest @ ..] = record.fields;
        let note = rest.first_chunk().and_then(|fields| Note::from_fields(*fields));
        let note = note.context("a note on tensors is of no known kind")?;
        let request = Request {
            time: process.time(note.call.time.cast_unsigned()),
            thread: process.thread(note.call.caller),
            site: process.site(note.call.site)?,
            context: ContextId::ROOT,
        };
        self.drafts.entry(process.device(device as u32)).or_default().add(note, request);
        Ok(())
    }

    pub fn finish(self, process: &mut Process) {
        for (device, mut draft) in self.drafts {
            draft.is_expandable = self.is_expandable;
            process.builder.host.tensors.drafts.insert(PoolKey { device, pid: process.pid.into() }, draft);
        }
    }
}
