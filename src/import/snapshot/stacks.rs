//! A snapshot's lists of frames, as sites.

use super::pickle::{Pickle, Ref};
use crate::ingest::HostSide;
use crate::limits;
use crate::model::{Id, LabelId, RangeKind, SiteId};
use anyhow::Result;
use rustc_hash::FxHashMap;

/// Python stops at 1,000 frames unless it is told otherwise.
const MOST_FRAMES: usize = 4096;
/// The C++ function that runs a node of a backward pass.
const ENGINE: &str = "torch::autograd::Engine::evaluate_function";

/// Entries share their frames, and often whole lists of them.
#[derive(Default)]
pub struct Stacks {
    labels: FxHashMap<Ref, Option<LabelId>>,
    sites: FxHashMap<Ref, Option<SiteId>>,
}

/// Of C++ frames, only the mark of a backward pass is kept.
fn label(pickle: &Pickle, frame: Ref, host: &mut HostSide) -> Result<Option<LabelId>> {
    let text = |key| pickle.field(frame, key).and_then(|value| pickle.text(value)).unwrap_or_default();
    let file = text("filename");
    let function = text("name");
    if function.starts_with(ENGINE) {
        return host.label(RangeKind::Backward, b"backward").map(Some);
    }
    let is_python = file.ends_with(".py") || file.starts_with('<');
    if !is_python {
        return Ok(None);
    }
    let line = pickle.field(frame, "line").and_then(|line| pickle.integer(line));
    let Some(line) = line else { return Ok(None) };
    if file.len() + function.len() > limits::FRAME_BYTES {
        return Err(limits::exceeded("the length of a frame", format_args!("{} bytes", limits::FRAME_BYTES)));
    }
    let installed = file.rsplit_once("-packages/").map(|(_, rest)| format!("site-packages/{rest}"));
    let name = format!("{}({line}): {function}", installed.as_deref().unwrap_or(file));
    host.label(RangeKind::Frame, name.as_bytes()).map(Some)
}

impl Stacks {
    /// The site of a block or of an entry of the history. Its frames are listed from the innermost.
    pub fn site(&mut self, pickle: &Pickle, owner: Ref, host: &mut HostSide) -> Result<Option<SiteId>> {
        let Some(frames) = pickle.field(owner, "frames") else { return Ok(None) };
        if let Some(site) = self.sites.get(&frames) {
            return Ok(*site);
        }
        let mut site = None;
        for frame in pickle.list(frames).unwrap_or_default().iter().take(MOST_FRAMES).rev() {
            let label = match self.labels.get(frame) {
                Some(label) => *label,
                None => *self.labels.entry(*frame).or_insert(label(pickle, *frame, host)?),
            };
            site = label.map(|label| host.site(site, label)).or(site);
        }
        if site.is_some_and(|site: SiteId| site.index() >= limits::SNAPSHOT_SITES) {
            return Err(limits::exceeded("the number of stacks", limits::SNAPSHOT_SITES));
        }
        self.sites.insert(frames, site);
        Ok(site)
    }
}
