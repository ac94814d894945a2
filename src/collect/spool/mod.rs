//! Reads the recorder's spool files into a layer. Each is read twice: first for what its ids stand for.

mod calls;
mod devices;
mod host;
mod losses;
mod nccl;
mod process;
mod ranges;
mod reader;
mod tensors;
mod work;

use super::format::{Record, SPOOL_SUFFIX, header, take_record};
use super::sites::{Definitions, Namer, Sites};
use super::workspace::{RECORDER_FILE, files_with_extension};
use crate::ingest::Builder;
use crate::model::LayerInfo;
use crate::progress::Progress;
use anyhow::{Context, Result};
use losses::Losses;
use process::{Clock, Process};
use reader::Reader;
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const CHUNK_BYTES: u64 = 1 << 20;
const DAMAGED: &str = "the recording is damaged";

pub struct Spool {
    /// The process's own file, and then that of a take.
    parts: Vec<PathBuf>,
    pub bytes: u64,
    header: [u64; header::WORDS],
    /// Whether its process is still running.
    is_live: bool,
}

impl Spool {
    fn open(path: &Path) -> Result<Self> {
        let mut words = [[0; 8]; header::WORDS];
        let mut header = [0; header::WORDS];
        match File::open(path)?.read_exact(words.as_flattened_mut()) {
            Ok(()) => header = words.map(u64::from_le_bytes),
            // The file could be created, but not a byte written.
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                header[header::WRITE_ERROR] = libc::ENOSPC as u64
            }
            Err(error) => return Err(error.into()),
        }
        let maps = std::fs::read(format!("/proc/{}/maps", header[header::PID]));
        let is_live = maps.is_ok_and(|maps| memchr::memmem::find(&maps, RECORDER_FILE.as_bytes()).is_some());
        Ok(Self { parts: vec![path.to_owned()], bytes: path.metadata()?.len(), header, is_live })
    }

    pub fn all_in(folder: &Path) -> Result<Vec<Self>> {
        files_with_extension(folder, SPOOL_SUFFIX)?.iter().map(|path| Self::open(path)).collect()
    }

    /// The spools of a take, each after the lasting records of its process. A process that runs and has no part in
    /// the take is kept too: its own spool says whether it should have had one.
    pub fn of_take(folder: &Path, take: &Path) -> Result<Vec<Self>> {
        let mut spools = Vec::new();
        for mut spool in Self::all_in(folder)? {
            let path = take.join(spool.parts[0].strip_prefix(folder)?);
            if path.exists() {
                let part = Self::open(&path)?;
                let error = &mut spool.header[header::WRITE_ERROR];
                *error = part.header[header::WRITE_ERROR].max(*error);
                spool.bytes += part.bytes;
                spool.parts.push(path);
            }
            if spool.parts.len() > 1 || spool.is_live {
                spools.push(spool);
            }
        }
        Ok(spools)
    }

    /// Whether nothing more will be written to it.
    pub fn is_finished(&self) -> bool {
        !self.is_live || self.header[header::IS_CLOSED] != 0 || self.header[header::WRITE_ERROR] != 0
    }

    pub fn rank(&self) -> Option<u32> {
        self.header[header::RANK].checked_sub(1).map(|rank| rank as u32)
    }

    fn for_each(&self, progress: &Progress, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        self.parts.iter().try_for_each(|path| Self::for_each_in(path, progress, &mut visit))
    }

    fn for_each_in(
        path: &Path,
        progress: &Progress,
        visit: &mut impl FnMut(&Record) -> Result<()>,
    ) -> Result<()> {
        let mut file = File::open(path)?;
        let mut window = Vec::new();
        std::io::Seek::seek_relative(&mut file, 8 * header::WORDS as i64)?;
        // A record that a killed process left half written stays in the window, unread.
        while let count @ 1.. = file.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? {
            let mut rest = &window[..];
            while let Some(record) = take_record(&mut rest) {
                visit(&record)?;
            }
            window.drain(..window.len() - rest.len());
            progress.advance(count as u64);
        }
        Ok(())
    }
}

/// Reads the spools of one layer. Returns why one of its processes could not be recorded, if so.
pub fn read(
    spools: Vec<Spool>,
    namer: &mut Namer,
    builder: &mut Builder,
    info: &mut LayerInfo,
    is_take: bool,
    progress: &Progress,
) -> Result<Option<anyhow::Error>> {
    let mut losses = Losses::default();
    let mut pids = FxHashSet::default();
    for spool in spools {
        let real_pid = spool.header[header::PID];
        // Linux gives out ids below 2^22.
        let pid = (0..)
            .map(|round: u32| (real_pid as u32).wrapping_add(round << 22))
            .find(|pid| pids.insert(*pid))
            .unwrap_or(0);
        let mut definitions = Definitions::default();
        spool.for_each(&Progress::hidden(), |record| definitions.read(record)).context(DAMAGED)?;
        let clock =
            Clock { epoch: info.epoch_ns.unwrap_or(0), wanted_from: spool.header[header::WANTED_FROM] };
        let sites = Sites::new(definitions, namer);
        let mut process = Process::new(builder, sites, real_pid, pid, clock);
        let mut reader = Reader::default();
        spool.for_each(progress, |record| reader.read(&mut process, &mut losses, record)).context(DAMAGED)?;
        let is_whole = reader.finish(&mut process, &mut losses);
        match spool.header[header::WRITE_ERROR] {
            0 if is_whole => {}
            0 if spool.is_live && is_take => losses.silent += 1,
            0 if spool.is_live => losses.still_running += 1,
            0 => losses.cut_short += 1,
            number => losses.write_errors.push(std::io::Error::from_raw_os_error(number as i32)),
        }
    }
    info.warnings.extend(losses.warnings());
    Ok(losses.failure)
}
