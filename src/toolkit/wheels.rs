//! Where Python environments keep their packages, and NVIDIA's wheels their libraries.

use super::overridden;
use super::places::{entries, path_list, prefixes_of, version_in, without_repeats};
use super::tool::{Tool, output_of};
use std::path::{Path, PathBuf};

/// The package folders of `program`'s environment and of the active Python, as far as they can be told without running it.
pub fn site_packages(program: Option<&Path>) -> Vec<PathBuf> {
    let programs = program.map(Path::to_owned).into_iter().chain(Tool::Python.find().ok());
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
    let ask = |python: PathBuf| output_of(&python, &["-c", "import sys; print(*sys.path, sep='\\n')"]).ok();
    let answer = Tool::Python.find().ok().and_then(ask).unwrap_or_default();
    answer.lines().filter(|line| line.ends_with("-packages")).map(PathBuf::from).collect()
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
