//! How a frame's file is written, so that `model::owner` can tell whose it is, and the text of its lines.

use crate::model::{Owner, owner};
use rustc_hash::FxHashMap;
use std::fs::Metadata;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

/// A larger file is data or generated.
const MOST_FILE_BYTES: u64 = 16 << 20;
const MOST_LINE_CHARACTERS: usize = 300;

pub struct Files {
    /// The user's files beneath it are written relative to it.
    pub folder: PathBuf,
    /// When the run began.
    pub started: SystemTime,
    pub keeps_text: bool,
    pub lines: FxHashMap<PathBuf, Vec<String>>,
}

/// Without `.` and `..`, and without asking the file system.
pub fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || !normal.pop() {
            normal.push(part);
        }
    }
    normal
}

fn after_last<'a>(path: &'a str, marks: &[&str]) -> Option<&'a str> {
    marks.iter().find_map(|mark| Some(path.rsplit_once(mark)?.1))
}

/// torch.compile names its files `c` and 51 digits of a hash, wherever its cache is.
fn is_inductors(path: &str, name: &str) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    let is_hash = |stem: &str| stem.len() == 52 && stem.starts_with('c') && stem.bytes().all(is_digit);
    path.contains("/torchinductor_") || name.strip_suffix(".py").is_some_and(is_hash)
}

/// The name of a file that is not the user's.
fn library_name(path: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    if let Some(rest) = after_last(path, &["/site-packages/", "/dist-packages/"]) {
        return Some(format!("site-packages/{rest}"));
    }
    if is_inductors(path, name) {
        return Some(format!("<inductor>/{name}"));
    }
    if let Some(rest) = after_last(path, &["/lib/python3", "/lib64/python3"]) {
        return Some(format!("<python>/{}", rest.split_once('/')?.1));
    }
    if path.starts_with("/rustc/") || path.starts_with("/rust/deps/") || path.contains("/rustlib/src/") {
        return Some(format!("<rust>/{}", after_last(path, &["/library/"]).unwrap_or(name)));
    }
    // Cargo names the folder of a registry after its host and a hash.
    if let Some((registry, rest)) =
        after_last(path, &["/registry/src/"]).and_then(|rest| rest.split_once('/'))
        && registry.contains('-')
    {
        let (package, rest) = rest.split_once('/')?;
        return Some(format!("<{package}>/{rest}"));
    }
    let is_toolkit = path.split('/').any(|folder| folder == "cuda" || folder.starts_with("cuda-"))
        && (path.starts_with("/usr/") || path.starts_with("/opt/"));
    let is_header = path.starts_with("/usr/include/")
        || path.contains("-linux/include/")
        || path.contains("/include/c++/")
        || path.contains("/lib/gcc/")
        || is_toolkit && path.contains("/include/");
    is_header.then(|| format!("<include>/{}", after_last(path, &["/include/"]).unwrap_or(name)))
}

/// `None` if the file is gone, or was written after `time`.
fn unchanged_since(path: &Path, time: SystemTime) -> Option<Metadata> {
    let file = path.metadata().ok()?;
    (file.modified().ok()? <= time).then_some(file)
}

pub fn shorten(line: &str) -> String {
    line.trim().chars().take(MOST_LINE_CHARACTERS).collect()
}

/// Counted from 1. Empty where there is no such line.
pub fn numbered(lines: &[String], number: u32) -> &str {
    (number as usize).checked_sub(1).and_then(|index| lines.get(index)).map_or("", String::as_str)
}

impl Files {
    /// Some libraries write code to a temporary file and import that, as PyTorch Geometric does for each kind of layer.
    fn generated_name(&self, path: &Path) -> Option<String> {
        let name = path.file_name()?.to_string_lossy();
        let is_generated =
            path.parent()? == std::env::temp_dir() && unchanged_since(path, self.started).is_none();
        is_generated.then(|| format!("<generated>/{name}"))
    }

    /// `path` is absolute and normal.
    pub fn name(&self, path: &Path) -> String {
        if let Some(name) = library_name(&path.to_string_lossy()).or_else(|| self.generated_name(path)) {
            return name;
        }
        let Ok(relative) = path.strip_prefix(&self.folder) else { return path.display().to_string() };
        let name = relative.display().to_string();
        // A folder of the user's may have the name of a well-known package, such as `datasets`.
        if owner(&name) == Owner::User { name } else { format!("./{name}") }
    }

    /// Empty where it is not wanted or not known. A file that has changed since the run began may have other lines.
    pub fn line(&mut self, path: &Path, number: u32) -> &str {
        if !self.keeps_text {
            return "";
        }
        let lines = self.lines.entry(path.to_owned()).or_insert_with(|| {
            let is_sound = unchanged_since(path, self.started)
                .is_some_and(|file| file.is_file() && file.len() <= MOST_FILE_BYTES);
            let bytes = if is_sound { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
            String::from_utf8_lossy(&bytes).lines().map(shorten).collect()
        });
        numbered(lines, number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(started: SystemTime) -> Files {
        Files { folder: "/home/a/job".into(), started, keeps_text: false, lines: FxHashMap::default() }
    }

    #[test]
    fn a_temporary_file_is_the_user_s_only_if_it_was_there_before_the_run() {
        let file = tempfile::Builder::new().suffix(".py").tempfile().unwrap();
        assert_eq!(owner(&files(SystemTime::now()).name(file.path())), Owner::User);
        assert!(files(SystemTime::UNIX_EPOCH).name(file.path()).starts_with("<generated>/"));
    }

    #[test]
    fn only_the_user_s_files_keep_a_plain_name() {
        let files = files(SystemTime::now());
        let cases = [
            ("/home/a/job/./nets/../train.py", "train.py"),
            ("/home/a/job/datasets/coco.py", "./datasets/coco.py"),
            ("/home/a/job/registry/src/nets/vision/a.py", "registry/src/nets/vision/a.py"),
            ("/home/a/other/cuda/include/ops.h", "/home/a/other/cuda/include/ops.h"),
            ("/home/a/job/.venv/lib/python3.12/site-packages/timm/a.py", "site-packages/timm/a.py"),
            ("/usr/lib/python3/dist-packages/numpy/a.py", "site-packages/numpy/a.py"),
            ("/usr/lib64/python3.9/json/decoder.py", "<python>/json/decoder.py"),
            ("/tmp/torchinductor_a/bc/cbcd.py", "<inductor>/cbcd.py"),
            (
                "/usr/local/cuda/bin/../targets/x86_64-linux/include/cuda_runtime.h",
                "<include>/cuda_runtime.h",
            ),
            ("/rustc/59807616e/library/std/src/rt.rs", "<rust>/std/src/rt.rs"),
            ("/home/a/.cargo/registry/src/index-19/cudarc-0.19.1/src/lib.rs", "<cudarc-0.19.1>/src/lib.rs"),
        ];
        for (path, name) in cases {
            assert_eq!(files.name(&normal(Path::new(path))), name);
        }
    }
}
