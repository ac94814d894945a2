//! What the recorder was asked to do: by `collect` through the environment, or by the program itself.

use crate::format::{self, detail, profiler_api};
use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// One recording, until the process ends or `collect` stops it.
    Run,
    /// A take whenever `capture` asks for one.
    Standby,
    /// A take whenever the program asks for one.
    InPlace,
}

pub struct Settings {
    pub mode: Mode,
    pub folder: PathBuf,
    /// The libcupti to load if the target has mapped none.
    pub cupti: Option<String>,
    /// The Unix times between which to record.
    pub times: Range<u64>,
    pub follows_profiler_api: bool,
    pub waits_for_profiler_api: bool,
    pub is_light: bool,
    pub wants_shapes: bool,
    pub rings_bells: bool,
}

fn is_set_to(variable: &str, wanted: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| value == wanted)
}

impl Settings {
    /// `None` where `collect` did not start this process.
    pub fn from_environment() -> Option<Self> {
        let time = |variable| std::env::var(variable).ok()?.parse().ok();
        Some(Self {
            folder: std::env::var_os(format::SPOOL_VARIABLE)?.into(),
            mode: if is_set_to(format::STANDBY_VARIABLE, "1") { Mode::Standby } else { Mode::Run },
            cupti: std::env::var(format::CUPTI_VARIABLE).ok(),
            times: time(format::FROM_VARIABLE).unwrap_or(0)..time(format::UNTIL_VARIABLE).unwrap_or(u64::MAX),
            follows_profiler_api: !is_set_to(format::PROFILER_API_VARIABLE, profiler_api::IGNORE),
            waits_for_profiler_api: is_set_to(format::PROFILER_API_VARIABLE, profiler_api::WAIT),
            is_light: is_set_to(format::DETAIL_VARIABLE, detail::LIGHT),
            wants_shapes: is_set_to(format::DETAIL_VARIABLE, detail::SHAPES),
            rings_bells: is_set_to(format::COUNTERS_VARIABLE, "1"),
        })
    }

    pub fn in_place(folder: PathBuf, cupti: &Path) -> Self {
        Self {
            mode: Mode::InPlace,
            folder,
            cupti: cupti.to_str().map(str::to_owned),
            times: 0..u64::MAX,
            follows_profiler_api: false,
            waits_for_profiler_api: false,
            is_light: false,
            wants_shapes: true,
            rings_bells: false,
        }
    }
}
