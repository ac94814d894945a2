//! What stands between a decoder and its reader: the limit on expansion, and the members of a gzip file.

use crate::error::Problem;
use crate::limits;
use flate2::bufread::GzDecoder;
use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How much of a file has been read, and how much has come out of it. All that is packed inside the file shares one.
#[derive(Clone, Default)]
pub struct Expansion {
    packed: Arc<AtomicU64>,
    unpacked: Arc<AtomicU64>,
}

impl Expansion {
    pub fn set_packed(&self, bytes: u64) {
        self.packed.fetch_max(bytes, Relaxed);
    }

    /// Stops a decoder that expands beyond reason.
    pub fn limit<R>(&self, decoder: R) -> Limited<R> {
        Limited { decoder, expansion: self.clone() }
    }
}

/// A limit's error, to pass through a reader.
pub fn io_error(error: anyhow::Error) -> io::Error {
    error.downcast::<Problem>().map_or_else(io::Error::other, io::Error::other)
}

pub struct Limited<R> {
    decoder: R,
    expansion: Expansion,
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoder.read(buffer)?;
        let unpacked = self.expansion.unpacked.fetch_add(count as u64, Relaxed) + count as u64;
        let allowed = self.expansion.packed.load(Relaxed).saturating_mul(limits::EXPANSION);
        if unpacked > allowed.max(limits::EXPANSION_FLOOR_BYTES) {
            let limit = format!("{} times", limits::EXPANSION);
            return Err(io_error(limits::exceeded("the archive's expansion", limit)));
        }
        Ok(count)
    }
}

/// The members of a gzip file, one after the other. Tapes and block devices pad the last with zeros, and editors
/// add a line end. Anything else after a member must be a member, or its content would be lost unnoticed.
pub struct Gzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Gzip<R> {
    pub fn new(packed: R) -> Self {
        Self(Some(GzDecoder::new(packed)))
    }
}

/// Returns whether anything follows the padding.
fn skip_padding(packed: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = packed.fill_buf()?;
        let padding = buffer.iter().take_while(|byte| **byte == 0 || byte.is_ascii_whitespace()).count();
        if padding == 0 {
            return Ok(!buffer.is_empty());
        }
        packed.consume(padding);
    }
}

impl<R: BufRead> Read for Gzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            if skip_padding(member.get_mut())? {
                self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner()));
            } else {
                self.0 = None;
            }
        }
        Ok(0)
    }
}
