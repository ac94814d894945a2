//! Where toolkits, conda and pip put things.

use super::overridden;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub fn path_list(variable: &str) -> Vec<PathBuf> {
    std::env::var_os(variable)
        .iter()
        .flat_map(std::env::split_paths)
        .filter(|path| !path.as_os_str().is_empty())
        .collect()
}

/// The entries of `folder` whose names start with `prefix`, highest version first.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<PathBuf> = all
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
        .collect();
    found.sort_by_cached_key(|path| std::cmp::Reverse((version_in(path), path.clone())));
    found
}

/// The numbers in a file's name: `[13, 0]` for `libcupti.so.13.0`.
pub fn version_in(path: &Path) -> Vec<u32> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

pub fn is_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

pub fn on_path(name: &str) -> Option<PathBuf> {
    path_list("PATH").into_iter().map(|folder| folder.join(name)).find(|path| is_executable(path))
}

/// The folder above a program's `bin`, as it is named and as its links resolve.
fn prefixes_of(program: &Path) -> Vec<PathBuf> {
    let paths = [std::path::absolute(program).ok(), program.canonicalize().ok()];
    paths.iter().flatten().filter_map(|path| Some(path.parent()?.parent()?.to_owned())).collect()
}

pub fn without_repeats(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths.into_iter().filter(|path| seen.insert(path.clone())).collect()
}

/// The roots of CUDA toolkits and of the conda environment.
pub fn toolkit_roots() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(overridden);
    let of_nvcc = on_path("nvcc").map(|nvcc| prefixes_of(&nvcc)).unwrap_or_default();
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    without_repeats(named.chain(of_nvcc).chain(usual).chain(entries(Path::new("/usr/local"), "cuda-")))
}

pub fn toolkit_library_folders() -> Vec<PathBuf> {
    let below = |root: PathBuf| {
        let targets = entries(&root.join("targets"), "").into_iter().map(|target| target.join("lib"));
        ["extras/CUPTI/lib64", "lib64", "lib"].map(|folder| root.join(folder)).into_iter().chain(targets)
    };
    toolkit_roots().into_iter().flat_map(below).collect()
}

pub fn system_library_folders() -> Vec<PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    [
        &multiarch,
        "/usr/lib64",
        "/usr/lib",
        "/usr/lib/wsl/lib",
        "/usr/local/nvidia/lib64",
        "/run/opengl-driver/lib",
    ]
    .map(PathBuf::from)
    .into()
}

/// The package folders of `program`'s environment and of the active Python, as far as they can be told without running it.
pub fn site_packages(program: Option<&Path>) -> Vec<PathBuf> {
    let programs = program.map(Path::to_owned).into_iter().chain(super::Tool::Python.find().ok());
    let user = overridden("HOME").map(|home| home.join(".local"));
    let prefixes =
        programs.flat_map(|program| prefixes_of(&program)).chain(user).chain(["/usr/local".into()]);
    let versions = prefixes.flat_map(|prefix| entries(&prefix.join("lib"), "python3"));
    let folders =
        versions.flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)));
    without_repeats(path_list("PYTHONPATH").into_iter().chain(folders.filter(|folder| folder.is_dir())))
}

/// What the active Python itself says, for the shims and layouts that `site_packages` cannot see through.
pub fn site_packages_by_asking() -> Vec<PathBuf> {
    let ask = |python| {
        Command::new(python)
            .args(["-c", "import sys; print(*sys.path, sep='\\n')"])
            .stdin(Stdio::null())
            .output()
            .ok()
    };
    let answer =
        super::Tool::Python.find().ok().and_then(ask).map(|output| output.stdout).unwrap_or_default();
    String::from_utf8_lossy(&answer)
        .lines()
        .filter(|line| line.ends_with("-packages"))
        .map(PathBuf::from)
        .collect()
}

/// The library folders of NVIDIA's wheels in a package folder. `package` is the wheel's folder up to CUDA 12.
pub fn wheel_folders(packages: &Path, package: &str) -> Vec<PathBuf> {
    let nvidia = packages.join("nvidia");
    let is_versioned = |folder: &PathBuf| !version_in(folder).is_empty();
    entries(&nvidia, "cu")
        .into_iter()
        .filter(is_versioned)
        .chain([nvidia.join(package)])
        .map(|folder| folder.join("lib"))
        .collect()
}
