//! Checksums in a SQLite file that any other reader of SQLite passes over.
//!
//! Each page ends in the CRC-32 of the rest of it, started from the page's number, in bytes that SQLite reserves. The
//! header's two counters of changes hold a mark. Any SQLite that writes the file moves both, so a file that was
//! edited, and has no valid checksums any more, is told from one that was damaged.

use anyhow::{Result, ensure};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const MISMATCH: &str = "a page does not match its checksum";
pub(super) const PAGE_BYTES: usize = 16384;
pub(super) const SUM_BYTES: usize = 4;
const MARK: [u8; 4] = *b"seal";
/// Where the header has the file's change counter, and the counter that its size is valid for.
const COUNTERS: [usize; 2] = [24, 92];
const RESERVED_BYTES_AT: usize = 20;

fn sum(number: u64, page: &[u8]) -> [u8; SUM_BYTES] {
    let mut crc = crc32fast::Hasher::new_with_initial(number as u32);
    crc.update(&page[..PAGE_BYTES - SUM_BYTES]);
    crc.finalize().to_be_bytes()
}

pub(super) fn is_intact(number: u64, page: &[u8]) -> bool {
    page.ends_with(&sum(number, page))
}

fn for_each_page(file: &File, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
    let mut page = [0; PAGE_BYTES];
    for number in 0..file.metadata()?.len() / PAGE_BYTES as u64 {
        file.read_exact_at(&mut page, number * PAGE_BYTES as u64)?;
        visit(number, &page)?;
    }
    Ok(())
}

/// Seals a closed database that was begun with `reserve`.
pub fn seal(path: &Path) -> Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    for at in COUNTERS {
        file.write_all_at(&MARK, at as u64)?;
    }
    for_each_page(&file, |number, page| {
        ensure!(number > 0 || page[RESERVED_BYTES_AT] == SUM_BYTES as u8, "it has no room for checksums");
        let end = (number + 1) * PAGE_BYTES as u64;
        Ok(file.write_all_at(&sum(number, page), end - SUM_BYTES as u64)?)
    })
}

/// One mark is enough: damage to the other is then found by the first page's checksum.
pub fn is_sealed(file: &File) -> Result<bool> {
    let mut header = [0; 100];
    file.read_exact_at(&mut header, 0)?;
    Ok(COUNTERS.iter().any(|at| header[*at..].starts_with(&MARK)))
}

/// Checks all pages of a sealed file.
pub fn verify(file: &File) -> Result<()> {
    for_each_page(file, |number, page| {
        ensure!(is_intact(number, page), MISMATCH);
        Ok(())
    })
}
