//! A tar or zip archive, unpacked into a private folder. Only plain files are made there, under names that
//! cannot leave it, and nothing else is taken from the archive: no link, owner or mode.

use super::input::Input;
use super::packing::{Expansion, io_error};
use crate::error::problem;
use crate::limits;
use crate::model::Diagnostic;
use crate::scratch::Scratch;
use anyhow::{Result, bail};
use std::cell::Cell;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tar,
    Zip,
}

impl Kind {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Self::Zip),
            _ if matches!(head.get(257..264), Some(b"ustar\x000" | b"ustar  ")) => Some(Self::Tar),
            _ => None,
        }
    }
}

pub struct Archive {
    folder: Scratch,
    /// The archive as the user named it.
    pub(super) name: PathBuf,
    pub(super) expansion: Expansion,
    /// The files and folders that were made.
    made: usize,
}

/// Holds a tar's headers to a size, since its reader keeps long names in memory.
struct Rationed<'a> {
    input: &'a mut Input,
    bytes_left: &'a Cell<usize>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer)?;
        let Some(left) = self.bytes_left.get().checked_sub(count) else {
            return Err(io_error(limits::too_large(
                "the header of a file in the archive",
                limits::NAME_BYTES,
            )));
        };
        self.bytes_left.set(left);
        Ok(count)
    }
}

/// A member's path below the folder. Windows tools write backslashes.
fn inner_path(name: &[u8]) -> PathBuf {
    let parts = name.split(|byte| b"/\\\0".contains(byte)).filter(|part| !matches!(*part, b"" | b"."));
    parts.map(|part| OsStr::from_bytes(if part == b".." { b"__" } else { part })).collect()
}

fn check_count(files: usize) -> Result<()> {
    if files > limits::ARCHIVE_FILES {
        return Err(limits::exceeded(
            "the number of files and folders in the archive",
            limits::ARCHIVE_FILES,
        ));
    }
    Ok(())
}

impl Archive {
    pub fn unpack(kind: Kind, input: Input) -> Result<Self> {
        let expansion = input.expansion.clone();
        let mut archive = Self { folder: Scratch::temporary()?, name: PathBuf::new(), expansion, made: 0 };
        match kind {
            Kind::Tar => archive.unpack_tar(input)?,
            Kind::Zip => archive.unpack_zip(input)?,
        }
        Ok(archive)
    }

    /// The innermost folder that holds all files, however long a path the archive was made of.
    pub fn root(&self) -> Result<PathBuf> {
        let mut root = self.folder.path().to_owned();
        while let [only] = &fs::read_dir(&root)?.take(2).collect::<io::Result<Vec<_>>>()?[..]
            && only.file_type()?.is_dir()
        {
            root = only.path();
        }
        Ok(root)
    }

    /// What to call an unpacked file: `traces.zip/rank0.json`.
    pub fn shown(&self, path: &Path) -> PathBuf {
        self.name.iter().chain(path.strip_prefix(self.folder.path()).unwrap_or(path)).collect()
    }

    /// Returns the bytes written. Of `age` only the order counts: it tells an outdated export from its report.
    fn add(&mut self, name: &[u8], age: u32, content: &mut dyn Read) -> Result<u64> {
        let inner = inner_path(name);
        if inner.iter().count() > limits::ARCHIVE_DEPTH {
            return Err(limits::exceeded("the nesting of folders in the archive", limits::ARCHIVE_DEPTH));
        }
        // Finder's notes on each file.
        if inner.starts_with("__MACOSX") {
            return Ok(io::copy(content, &mut io::sink())?);
        }
        let path = self.folder.path().join(&inner);
        self.made += 1 + path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        check_count(self.made)?;
        let created = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| File::create(&path));
        let file = match created {
            Err(error) if error.kind() != io::ErrorKind::StorageFull => {
                bail!("no file can be named {:.200}: {error}", inner.to_string_lossy())
            }
            created => created?,
        };
        let mut writer = io::BufWriter::with_capacity(256 << 10, &file);
        let bytes = io::copy(content, &mut writer)?;
        io::Write::flush(&mut writer)?;
        file.set_modified(UNIX_EPOCH + Duration::from_secs(age.into()))?;
        Ok(bytes)
    }

    /// An empty file stands in its place, and is reported as skipped.
    fn add_link(&mut self, name: &[u8], age: u32) -> Result<()> {
        self.add(name, age, &mut io::empty()).map(drop)
    }

    fn unpack_tar(&mut self, mut input: Input) -> Result<()> {
        let bytes_left = Cell::new(limits::NAME_BYTES);
        let mut tar = tar::Archive::new(Rationed { input: &mut input, bytes_left: &bytes_left });
        for entry in tar.entries()? {
            let mut entry = entry?;
            bytes_left.set(usize::MAX);
            let name = entry.path_bytes().into_owned();
            let age = entry.header().mtime().map_or(0, |seconds| seconds as u32);
            let kind = entry.header().entry_type();
            let size = entry.size();
            if kind.is_file() || kind.is_contiguous() || kind.is_gnu_sparse() {
                // The holes of a sparse file come out of nothing.
                let written = if kind.is_gnu_sparse() {
                    self.add(&name, age, &mut self.expansion.limit(&mut entry))?
                } else {
                    self.add(&name, age, &mut entry)?
                };
                if written < size {
                    bail!("the archive ends inside {}", inner_path(&name).display());
                }
            } else if kind.is_symlink() || kind.is_hard_link() {
                self.add_link(&name, age)?;
            }
            bytes_left.set(limits::NAME_BYTES);
        }
        // A tar ends with two empty blocks, of which one has been read. A gzip's checksum comes after them.
        if io::copy(&mut input, &mut io::sink())? == 0 {
            bail!("the archive lacks its end, so files may be missing");
        }
        Ok(())
    }

    fn unpack_zip(&mut self, input: Input) -> Result<()> {
        let is_plain = input.is_plain_file();
        let file = input.into_file()?;
        if is_plain {
            self.expansion.set_packed(file.path().metadata()?.len());
        }
        let mut zip = zip::ZipArchive::new(BufReader::new(File::open(file.path())?))?;
        check_count(zip.len())?;
        for position in 0..zip.len() {
            let mut member = zip.by_index(position).map_err(unreadable)?;
            let name = member.name_raw().to_owned();
            let time = member.last_modified().unwrap_or_default();
            let age = u32::from(time.datepart()) << 16 | u32::from(time.timepart());
            if member.is_symlink() {
                self.add_link(&name, age)?;
            } else if !member.is_dir() {
                self.add(&name, age, &mut self.expansion.limit(&mut member))?;
            }
        }
        Ok(())
    }
}

fn unreadable(error: zip::result::ZipError) -> anyhow::Error {
    use zip::result::ZipError::{CompressionMethodNotSupported, UnsupportedArchive};
    match error {
        UnsupportedArchive(_) | CompressionMethodNotSupported(_) => problem(
            Diagnostic::NotATrace,
            "this zip archive is encrypted, or packed otherwise than with deflate",
            "Unpack it, and import the folder.",
        ),
        _ => error.into(),
    }
}
