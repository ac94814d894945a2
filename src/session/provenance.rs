//! When, where and from which code a session was made.

use std::process::{Command, Stdio};

pub fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

pub fn host() -> Option<String> {
    std::fs::read_to_string("/proc/sys/kernel/hostname").ok().map(|name| name.trim().to_owned())
}

/// What git prints, where the working folder is in a repository and git is installed.
fn git(arguments: &[&str]) -> Option<String> {
    let output =
        Command::new("git").arg("--no-optional-locks").args(arguments).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Meta keys and values for a session that is made now.
pub fn of_now() -> [(&'static str, String); 2] {
    [("created", now()), ("dbg_version", env!("CARGO_PKG_VERSION").to_owned())]
}

/// Those that describe the commit in the working folder, if it has one.
pub fn commit() -> Vec<(&'static str, String)> {
    let last = git(&["log", "-1", "--no-show-signature", "--format=%H %ct"]);
    let Some((commit, time)) = last.as_ref().and_then(|line| line.split_once(' ')) else { return Vec::new() };
    let mut meta = vec![("git_commit", commit.to_owned()), ("git_commit_time", time.to_owned())];
    let subject = git(&["log", "-1", "--no-show-signature", "--format=%s", commit]);
    meta.extend(subject.map(|subject| ("git_subject", subject)));
    let changes = git(&["status", "--porcelain", "--untracked-files=no"]);
    meta.extend(changes.map(|changes| ("git_dirty", (!changes.is_empty()).to_string())));
    meta
}
