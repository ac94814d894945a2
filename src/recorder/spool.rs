//! This process's spool file. It is opened for each write, because a target may close every
//! descriptor and then reuse the number for a file of its own.

use crate::format::{self, header};
use crate::os;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

/// `EFBIG`
const FILE_TOO_LARGE: i32 = 27;

pub struct Spool {
    path: PathBuf,
    written: u64,
    has_failed: bool,
}

impl Spool {
    pub fn new(folder: &Path) -> Self {
        // A process that calls exec keeps its id.
        let path = folder.join(format!("{}-{}.{}", os::unix_ns(), std::process::id(), format::SPOOL_SUFFIX));
        Self { path, written: 0, has_failed: false }
    }

    fn write(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        if self.written + bytes.len() as u64 > os::file_size_limit() {
            return Err(std::io::Error::from_raw_os_error(FILE_TOO_LARGE));
        }
        self.written += bytes.len() as u64;
        file.write_all(bytes)
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.has_failed || bytes.is_empty() {
            return;
        }
        let mut outcome = Ok(());
        if self.written == 0 {
            let mut words = [0_u64; header::WORDS];
            words[header::PID] = std::process::id().into();
            words[header::RANK] = format::rank_from_environment().map_or(0, |rank| u64::from(rank) + 1);
            outcome = self.write(words.map(u64::to_le_bytes).as_flattened());
        }
        if let Err(error) = outcome.and_then(|()| self.write(bytes)) {
            self.has_failed = true;
            self.set(
                header::WRITE_ERROR,
                error.raw_os_error().map_or(u64::MAX, |number| number.unsigned_abs().into()),
            );
        }
    }

    /// Rewrites a word of the header. If even that fails, the spool's missing end still shows the loss.
    pub fn set(&self, word: usize, value: u64) {
        if let (Ok(file), true) = (File::options().write(true).open(&self.path), self.written > 0) {
            drop(file.write_all_at(&value.to_le_bytes(), 8 * word as u64));
        }
    }
}
