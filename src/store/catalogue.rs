//! The folder of named sessions. A file gets its name in one rename, when it is complete, and is
//! read-only from then on. So names can share a file, and `save` copies nothing.

use super::session::Session;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::scratch::Scratch;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const LATEST: &str = "latest";
pub const PREVIOUS: &str = "previous";
pub const SESSION_SUFFIX: &str = ".gpu.db";
pub const SUMMARY_SUFFIX: &str = ".gpu.json";
/// Holds what `load` pointed at.
const CURRENT: &str = ".current";
const GITIGNORE: &str = "# Sessions stay out of git. The gate's settings and summary baselines belong in it.\n*\n!gate.toml\n!*.gpu.json\n";
/// With its suffix, a name must fit the 255 bytes that file systems allow.
const LONGEST_NAME: usize = 200;

#[derive(Clone)]
pub struct Catalogue {
    pub folder: PathBuf,
}

/// A further name for a new session.
#[derive(Clone, Copy)]
pub struct SaveAs<'a> {
    pub name: &'a str,
    /// Whether it may replace a session of that name.
    pub force: bool,
}

/// While it lives, no other process changes the catalogue.
pub struct Lock(#[expect(dead_code, reason = "closing the file releases the lock")] File);

fn ignoring_absence(outcome: std::io::Result<()>) -> std::io::Result<()> {
    outcome.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Catalogue {
    /// `DBG_GPU_DIR`, else `.dbg/gpu` at the git root, else in the working folder.
    pub fn locate() -> Result<Self> {
        if let Some(folder) = std::env::var_os("DBG_GPU_DIR").filter(|folder| !folder.is_empty()) {
            return Ok(Self { folder: folder.into() });
        }
        let here = std::env::current_dir().context("cannot find the working folder")?;
        let root = here.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&here);
        Ok(Self { folder: root.join(".dbg/gpu") })
    }

    pub fn is_name(name: &str) -> bool {
        let is_allowed = |c: char| c.is_alphanumeric() || "._-+=@,".contains(c);
        (1..=LONGEST_NAME).contains(&name.len())
            && name.chars().all(is_allowed)
            && !name.starts_with(['.', '-'])
    }

    /// Where the session or summary of this name is, or would be.
    pub fn path(&self, name: &str, suffix: &str) -> Result<PathBuf> {
        if !Self::is_name(name) {
            let hint = "A name has letters, digits and . _ - + = @ , and starts with neither . nor -.";
            return Err(problem(Diagnostic::BadName, format!("{name:?} cannot be a session's name"), hint));
        }
        Ok(self.folder.join(format!("{name}{suffix}")))
    }

    /// Whether `name` may be written. Called before any work starts, and again when the name is taken.
    pub fn check_free(&self, name: &str, suffix: &str, force: bool) -> Result<PathBuf> {
        let path = self.path(name, suffix)?;
        if [LATEST, PREVIOUS].contains(&name) {
            return Err(problem(
                Diagnostic::BadName,
                format!("the name {name} is reserved for the last two recordings"),
                "Choose another.",
            ));
        }
        if !force && path.exists() {
            return Err(problem(
                Diagnostic::NameTaken,
                format!("{name} is already saved"),
                "Choose another name, or replace it with --force.",
            ));
        }
        Ok(path)
    }

    /// The names that have files with this suffix, in order.
    pub fn names(&self, suffix: &str) -> Result<Vec<String>> {
        let entries = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .with_context(|| format!("cannot list {}", self.folder.display()))?,
        };
        let name = |entry: &fs::DirEntry| Some(entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned());
        let mut names: Vec<String> =
            entries.iter().filter_map(name).filter(|name| Self::is_name(name)).collect();
        names.sort();
        Ok(names)
    }

    /// A folder beside the sessions, from which a finished file can be renamed into place.
    pub fn scratch(&self) -> Result<Scratch> {
        fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))?;
        let scratch = Scratch::within(&self.folder)?;
        // A folder that the user chose may hold other things, which are not ours to hide from git.
        if self.folder.ends_with(".dbg/gpu") && !self.folder.join(".gitignore").exists() {
            self.write_in(&scratch, &self.folder.join(".gitignore"), GITIGNORE.as_bytes())?;
        }
        Ok(scratch)
    }

    pub fn lock(&self) -> Result<Lock> {
        let lock = || {
            fs::create_dir_all(&self.folder)?;
            let file = File::options().create(true).append(true).open(self.folder.join(".lock"))?;
            // Without locks, as on some network file systems, each rename is still atomic.
            file.lock()
                .or_else(|error| if error.kind() == ErrorKind::Unsupported { Ok(()) } else { Err(error) })?;
            std::io::Result::Ok(Lock(file))
        };
        lock().with_context(|| format!("cannot write in {}", self.folder.display()))
    }

    fn write_in(&self, scratch: &Scratch, path: &Path, content: &[u8]) -> Result<()> {
        let draft = scratch.path().join("draft");
        let write = || {
            fs::write(&draft, content)
                .and_then(|()| File::open(&draft)?.sync_all())
                .and_then(|()| fs::rename(&draft, path))
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Replaces a small file in the folder, whole or not at all.
    pub fn write(&self, path: &Path, content: &[u8]) -> Result<()> {
        self.write_in(&self.scratch()?, path, content)
    }

    /// Gives the file `from` the further name `to`, or a copy of it where links do not exist.
    fn link(scratch: &Scratch, from: &Path, to: &Path) -> std::io::Result<()> {
        let link = scratch.path().join("link");
        ignoring_absence(fs::remove_file(&link))?;
        fs::hard_link(from, &link)
            .or_else(|_| fs::copy(from, &link).and_then(|_| File::open(&link)?.sync_all()))?;
        fs::rename(&link, to)
    }

    /// Makes a file read-only, and sure to be on the disk before it gets a name.
    fn finish(path: &Path) -> std::io::Result<()> {
        let file = File::open(path)?;
        // Some file systems have no modes; the session is complete without one.
        drop(file.set_permissions(fs::Permissions::from_mode(file.metadata()?.mode() & 0o444)));
        file.sync_all()
    }

    /// Makes the file in `finished` the latest session, and returns it opened. With `rotate`, the one
    /// before becomes the previous.
    pub fn publish(
        &self,
        _: &Lock,
        finished: Scratch,
        rotate: bool,
        save: Option<SaveAs>,
    ) -> Result<Session> {
        let file = finished.file();
        let latest = self.path(LATEST, SESSION_SUFFIX)?;
        let previous = self.path(PREVIOUS, SESSION_SUFFIX)?;
        // If another process took the name meanwhile, the recording is still kept as the latest.
        let saved = save.map(|save| self.check_free(save.name, SESSION_SUFFIX, save.force)).transpose();
        let rename = || {
            Self::finish(&file)?;
            if let Ok(Some(saved)) = &saved {
                Self::link(&finished, &file, saved)?;
            }
            if rotate && latest.exists() {
                Self::link(&finished, &latest, &previous)?;
            }
            fs::rename(&file, &latest)?;
            ignoring_absence(fs::remove_file(self.folder.join(CURRENT)))
        };
        rename().with_context(|| format!("cannot store the session in {}", self.folder.display()))?;
        saved.context("the recording is kept as `latest` only")?;
        Session::open(&latest, save.map_or(LATEST, |save| save.name))
    }

    pub fn save(&self, session: &Session, name: &str, force: bool) -> Result<()> {
        let scratch = self.scratch()?;
        let _lock = self.lock()?;
        let path = self.check_free(name, SESSION_SUFFIX, force)?;
        let save = || -> Result<()> {
            // A file from elsewhere may change later, and `latest` may have moved on since it was opened.
            let is_ours = session.path.parent() == Some(&self.folder)
                && fs::metadata(&session.path).is_ok_and(|named| {
                    named.permissions().readonly()
                        && session.file.metadata().is_ok_and(|open| open.ino() == named.ino())
                });
            if is_ours {
                return Ok(Self::link(&scratch, &session.path, &path)?);
            }
            session.copy_to(&scratch.file())?;
            Ok(Self::finish(&scratch.file()).and_then(|()| fs::rename(scratch.file(), &path))?)
        };
        save().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Removes the session of this name, or else the summary. Returns its path, if there was either.
    pub fn remove(&self, name: &str) -> Result<Option<PathBuf>> {
        let paths = [self.path(name, SESSION_SUFFIX)?, self.path(name, SUMMARY_SUFFIX)?];
        let Some(path) = paths.iter().find(|path| path.symlink_metadata().is_ok()) else { return Ok(None) };
        let _lock = self.lock()?;
        if self.current()? == name {
            ignoring_absence(fs::remove_file(self.folder.join(CURRENT)))?;
        }
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        Ok(Some(path.clone()))
    }

    /// The name or the absolute path of the session that queries read by default.
    pub fn current(&self) -> Result<String> {
        match fs::read_to_string(self.folder.join(CURRENT)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(LATEST.to_owned()),
            read => read.with_context(|| format!("cannot read {}", self.folder.join(CURRENT).display())),
        }
    }

    pub fn set_current(&self, reference: &str) -> Result<()> {
        self.write(&self.folder.join(CURRENT), reference.as_bytes())
    }
}
