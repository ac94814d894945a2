//! What is left of following tensors on standby: each device's total, and the end of a tensor that has a line.
//!
//! A step makes thousands of reports, each with cold caches. So this takes no lock, and touches little memory.

use std::sync::atomic::{
    AtomicBool, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

/// With the thousand tensors of a model and its optimizer, one free in sixty is taken for one of theirs.
const MARK_WORDS: usize = 1024;
/// A device's index is a byte.
const DEVICES: usize = 256;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// A bit for each address that the books know.
static MARKS: [AtomicU64; MARK_WORDS] = [const { AtomicU64::new(0) }; MARK_WORDS];
static LATEST: [Latest; DEVICES] =
    [const { Latest { bytes_plus_one: AtomicU64::new(0), reserved_bytes: AtomicU64::new(0) } }; DEVICES];

struct Latest {
    /// 0 if the books have missed nothing.
    bytes_plus_one: AtomicU64,
    reserved_bytes: AtomicU64,
}

/// The allocator's own figures after a report.
pub struct Missed {
    pub bytes: u64,
    pub reserved_bytes: u64,
}

/// The place of its word, and its bit.
fn mark_of(address: u64) -> (usize, u64) {
    let hash = (address.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as usize % (64 * MARK_WORDS);
    (hash / 64, 1 << (hash % 64))
}

pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

/// The free of this address must reach the books.
pub fn mark(address: u64) {
    let (word, bit) = mark_of(address);
    if let Some(word) = MARKS.get(word) {
        word.fetch_or(bit, Relaxed);
    }
}

/// Begins or goes on. The marks of tensors that have ended go, since every step uses their addresses again.
pub fn renew(known: impl Iterator<Item = u64>) {
    let mut words = [0; MARK_WORDS];
    for (word, bit) in known.map(mark_of) {
        if let Some(word) = words.get_mut(word) {
            *word |= bit;
        }
    }
    for (mark, word) in MARKS.iter().zip(words) {
        // Another core has them in its cache, and a store would take them from there.
        if mark.load(Relaxed) != word {
            mark.store(word, Relaxed);
        }
    }
    IS_ON.store(true, Release);
}

pub fn end() {
    IS_ON.store(false, Relaxed);
}

/// Returns whether the books can do without this report.
#[inline]
pub fn absorbs(device: u8, address: u64, is_free: bool, after: Missed) -> bool {
    if !IS_ON.load(Acquire) {
        return false;
    }
    let (word, bit) = mark_of(address);
    if is_free && MARKS.get(word).is_some_and(|word| word.load(Relaxed) & bit != 0) {
        return false;
    }
    let Some(latest) = LATEST.get(usize::from(device)) else { return false };
    latest.reserved_bytes.store(after.reserved_bytes, Relaxed);
    latest.bytes_plus_one.store(after.bytes.wrapping_add(1), Relaxed);
    true
}

/// The figures after the last report that the books did not get, once.
pub fn take_missed(device: usize) -> Option<Missed> {
    let latest = LATEST.get(device).filter(|latest| latest.bytes_plus_one.load(Relaxed) != 0)?;
    let bytes = latest.bytes_plus_one.swap(0, Relaxed).checked_sub(1)?;
    Some(Missed { bytes, reserved_bytes: latest.reserved_bytes.load(Relaxed) })
}
