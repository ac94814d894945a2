//! A sliding window over the input, which a second thread reads and unpacks ahead.

use crate::limits;
use anyhow::{Context, Result};
use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel, sync_channel};

/// Small enough to stay in the processor's cache between the two threads.
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;
/// Left free at the front of a chunk. The start of an event moves there, so that the chunk need not be copied.
const ROOM: usize = 8 << 10;

pub struct Window {
    bytes: Vec<u8>,
    start: usize,
    /// How many bytes of the input lie before the text in view.
    pub passed: u64,
    chunks: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
    pub at_end: bool,
}

impl Window {
    pub fn over(mut input: impl Read + Send + 'static) -> Self {
        let (filled, chunks) = sync_channel(CHUNKS_AHEAD);
        let (spent, reusable) = channel::<Vec<u8>>();
        std::thread::spawn(move || {
            loop {
                let mut chunk = reusable.try_recv().unwrap_or_default();
                chunk.resize(ROOM + CHUNK_BYTES, 0);
                let outcome = match input.read(&mut chunk[ROOM..]) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    // A cut archive is a truncated trace, which the event stream notices by itself.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return,
                    outcome => outcome.map(|count| {
                        chunk.truncate(ROOM + count);
                        chunk
                    }),
                };
                if filled.send(outcome).is_err() {
                    return;
                }
            }
        });
        Self { bytes: Vec::new(), start: 0, passed: 0, chunks, spent, at_end: false }
    }

    pub fn text(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        self.passed += count as u64;
    }

    /// Returns a buffer that is no longer needed.
    fn append(&mut self, mut chunk: Vec<u8>) -> Vec<u8> {
        if let Some(start) = ROOM.checked_sub(self.text().len()) {
            chunk[start..ROOM].copy_from_slice(self.text());
            self.start = start;
            return std::mem::replace(&mut self.bytes, chunk);
        }
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(&chunk[ROOM..]);
        chunk
    }

    /// At least doubles the text in view, so that scanning it again and again stays linear.
    pub fn extend(&mut self) -> Result<()> {
        if self.text().len() > limits::EVENT_BYTES {
            return Err(limits::too_large(
                "the size of one event or of the trace's header",
                limits::EVENT_BYTES,
            ));
        }
        let wanted = (2 * self.text().len()).min(limits::EVENT_BYTES);
        while !self.at_end && self.text().len() <= wanted {
            match self.chunks.recv() {
                Ok(chunk) => {
                    let spent = self.append(chunk.context("cannot read or unpack it")?);
                    // The reader only refuses a spent chunk when it has finished.
                    drop(self.spent.send(spent));
                }
                Err(_) => self.at_end = true,
            }
        }
        Ok(())
    }
}
