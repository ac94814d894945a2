//! `check`: what this machine has for recording, found the way `collect` and the live commands find it.

use super::counters::{OPEN_COUNTERS, try_sampling};
use crate::model::Diagnostic;
use crate::toolkit::{Driver, Gauges, Issue, Library, Tool, output_of};
use serde::Serialize;
use std::path::PathBuf;

/// Finds a package without importing it, which would take seconds.
const PACKAGE_SCRIPT: &str = "import sys, importlib.util as u, importlib.metadata as m
n = sys.argv[1]; print(u.find_spec(n).origin.rpartition('/')[0])
print(next((d.version for d in m.distributions() if (d.metadata['Name'] or '').lower() in (n, 'pytorch-' + n)), ''))";

#[derive(Serialize)]
pub struct Checkup {
    /// Whether plain `collect` has all that it needs.
    pub can_record: bool,
    pub components: Vec<Component>,
}

#[derive(Serialize)]
pub struct Component {
    pub name: &'static str,
    pub needed_for: &'static str,
    pub path: Option<PathBuf>,
    pub version: Option<String>,
    pub issue: Option<Issue>,
}

struct Present {
    path: Option<PathBuf>,
    version: Option<String>,
}

impl Present {
    /// For what is no file.
    fn stating(state: impl Into<String>) -> Self {
        Self { path: None, version: Some(state.into()) }
    }
}

type Found = Result<Present, Issue>;

fn tool(tool: Tool, broken: Diagnostic) -> Found {
    let path = tool.find()?;
    let said = output_of(&path, &["--version"]).map_err(|error| {
        Issue::new(broken, format!("{} does not run: {error}", path.display()), "Install it anew.")
    })?;
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    let version = said.split_whitespace().find(is_version).map(|word| word.trim_end_matches(',').to_owned());
    Ok(Present { path: Some(path), version })
}

fn package(name: &str, missing: Diagnostic) -> Found {
    let python = Tool::Python.find()?;
    let said = output_of(&python, &["-c", PACKAGE_SCRIPT, name]).map_err(|_| Issue {
        searched: vec![python.clone()],
        ..Issue::new(
            missing,
            format!("{name} is not installed for the active Python"),
            format!("Activate the environment that has it, or `pip install {name}`."),
        )
    })?;
    let mut lines = said.lines();
    Ok(Present { path: lines.next().map(PathBuf::from), version: lines.next().map(str::to_owned) })
}

/// What follows `name` on its line of a file in /proc.
fn field(file: &str, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(name))?;
    Some(value.trim().to_owned())
}

/// The driver opens its counters to all users, or only to those with CAP_SYS_ADMIN or CAP_PERFMON.
fn counters() -> Found {
    const ADMIN_OR_PERFMON: u64 = 1 << 21 | 1 << 38;
    const SETTINGS: &str = "/proc/driver/nvidia/params";
    let Some(admin_only) = field(SETTINGS, "RmProfilingAdminOnly:") else {
        let message = "the driver does not say whether its counters are open";
        let issue = Issue::new(Diagnostic::CountersUnknown, message, "Try `dbg gpu collect --with ncu`.");
        return Err(Issue { searched: vec![SETTINGS.into()], ..issue });
    };
    let capabilities =
        field("/proc/self/status", "CapEff:").and_then(|bits| u64::from_str_radix(&bits, 16).ok());
    if admin_only == "0" {
        Ok(Present::stating("open"))
    } else if capabilities.is_some_and(|bits| bits & ADMIN_OR_PERFMON != 0) {
        Ok(Present::stating("open to this user"))
    } else {
        let message = "the driver opens its counters to administrators only";
        Err(Issue::new(Diagnostic::CountersClosed, message, OPEN_COUNTERS))
    }
}

fn sampling(driver: &Driver) -> Found {
    try_sampling(&Library::Cupti.load(None, Some(driver.cuda_major()))?.path)?;
    Ok(Present::stating("works"))
}

fn describe_driver(driver: &Driver) -> Found {
    let cuda = format!("CUDA {}", crate::units::cuda_version(driver.cuda_version));
    let version = driver.version().map_or(cuda.clone(), |own| format!("{own}, {cuda}"));
    Ok(Present { path: Some(driver.loaded.path.clone()), version: Some(version) })
}

fn gpus(driver: &Driver) -> Found {
    Ok(Present::stating(driver.gpu_names()?.join(", ")))
}

pub fn check() -> Checkup {
    let driver = Driver::load();
    let with_driver = |ask: fn(&Driver) -> Found| driver.as_ref().map_err(Clone::clone).and_then(ask);
    let library = |library: Library| {
        let loaded = library.load(None, driver.as_ref().ok().map(Driver::cuda_major))?;
        Ok(Present { version: loaded.file_version(), path: Some(loaded.path) })
    };
    let found = [
        ("driver", "collect, bench, probe", with_driver(describe_driver)),
        ("gpus", "collect, bench, probe", with_driver(gpus)),
        ("cupti", "collect", library(Library::Cupti)),
        ("nvml", "clocks, neighbours", Gauges::of_all_cards().and_then(|_| library(Library::Nvml))),
        ("nvrtc", "bench, probe", library(Library::Nvrtc)),
        ("nvcc", "collect FILE.cu", tool(Tool::Nvcc, Diagnostic::NvccBroken)),
        ("nsys", "--with nsys, .nsys-rep", tool(Tool::Nsys, Diagnostic::NsysBroken)),
        ("ncu", "--with ncu, --deep", tool(Tool::Ncu, Diagnostic::NcuBroken)),
        ("counters", "--with ncu, --deep", counters()),
        ("sampling", "--counters", with_driver(sampling)),
        ("python", "collect FILE.py", tool(Tool::Python, Diagnostic::PythonBroken)),
        ("torch", "--ops, --with torch", package("torch", Diagnostic::TorchMissing)),
        ("triton", "--with proton", package("triton", Diagnostic::TritonMissing)),
    ];
    let is_needed = |name: &str| ["driver", "gpus", "cupti"].contains(&name);
    let can_record = found.iter().all(|(name, _, found)| found.is_ok() || !is_needed(name));
    let components = found.map(|(name, needed_for, found)| match found {
        Ok(Present { path, version }) => Component { name, needed_for, path, version, issue: None },
        Err(issue) => Component { name, needed_for, path: None, version: None, issue: Some(issue) },
    });
    Checkup { can_record, components: components.into() }
}
