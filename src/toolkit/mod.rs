//! Finds and loads NVIDIA's libraries and tools, and says what is missing.

mod driver;
mod library;
mod nvml;
mod places;
mod tool;
mod wheels;

pub use driver::{Driver, Seen};
pub use library::{Library, Loaded};
pub use nvml::Gauges;
pub use tool::{Tool, find_program, output_of};

use crate::model::Diagnostic;
use serde::Serialize;
use std::path::PathBuf;

/// Why something cannot be used. `code` is stable: `cupti_missing`, `nvrtc_dependency_missing`.
#[derive(Clone, Debug, Serialize)]
pub struct Issue {
    pub code: Diagnostic,
    pub message: String,
    pub searched: Vec<PathBuf>,
    pub fix: String,
}

impl Issue {
    pub fn new(code: Diagnostic, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { code, message: message.into(), searched: Vec::new(), fix: fix.into() }
    }

    /// As an error that does not list the places that were searched.
    pub fn briefly(self) -> anyhow::Error {
        crate::error::problem(self.code, self.message, self.fix)
    }
}

impl From<Issue> for anyhow::Error {
    fn from(mut issue: Issue) -> Self {
        if !issue.searched.is_empty() {
            let places: Vec<String> =
                issue.searched.iter().map(|place| place.display().to_string()).collect();
            issue.message += &format!(". Looked in: {}", places.join(", "));
        }
        issue.briefly()
    }
}

/// The path in an overriding variable, if it is set.
fn overridden(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
