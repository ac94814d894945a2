//! NVIDIA's shared libraries. They are the user's own: none is shipped.

use super::{Issue, overridden, places, wheels};
use crate::model::Diagnostic;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Library {
    Driver,
    Nvml,
    Cupti,
    Nvrtc,
    Cublas,
}

struct Facts {
    file: &'static str,
    /// Names the file or its folder, and ends the search.
    variable: &'static str,
    wheel_folder: &'static str,
    missing: Diagnostic,
    lacks_dependency: Diagnostic,
    broken: Diagnostic,
    install: &'static str,
}

/// A library that stays loaded for the life of the process.
pub struct Loaded {
    pub path: PathBuf,
    pub library: &'static libloading::Library,
}

impl Loaded {
    /// The version in the file's name: `13.0.88`.
    pub fn file_version(&self) -> Option<String> {
        let version = places::version_in(&self.path.canonicalize().ok()?);
        (!version.is_empty()).then(|| version.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}

#[allow(unsafe_code)]
fn open(path: &Path) -> Result<&'static libloading::Library, String> {
    // SAFETY: loading runs the library's initialisers. It is NVIDIA's library, or the file that the user named as such.
    match unsafe { libloading::Library::new(path) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => {
            Err(std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string))
        }
    }
}

impl Library {
    fn facts(self) -> Facts {
        match self {
            Self::Driver => Facts {
                file: "libcuda.so",
                variable: "DBG_GPU_LIBCUDA",
                wheel_folder: "",
                missing: Diagnostic::DriverMissing,
                lacks_dependency: Diagnostic::DriverDependencyMissing,
                broken: Diagnostic::DriverBroken,
                install: "Install the NVIDIA driver (in a container: run it with --gpus all). Without a GPU, `dbg gpu import` still reads traces",
            },
            Self::Nvml => Facts {
                file: "libnvidia-ml.so",
                variable: "DBG_GPU_NVML",
                wheel_folder: "",
                missing: Diagnostic::NvmlMissing,
                lacks_dependency: Diagnostic::NvmlBroken,
                broken: Diagnostic::NvmlBroken,
                install: "It comes with the NVIDIA driver (in a container: add `utility` to NVIDIA_DRIVER_CAPABILITIES)",
            },
            Self::Cupti => Facts {
                file: "libcupti.so",
                variable: "DBG_GPU_CUPTI",
                wheel_folder: "cuda_cupti",
                missing: Diagnostic::CuptiMissing,
                lacks_dependency: Diagnostic::CuptiDependencyMissing,
                broken: Diagnostic::CuptiBroken,
                install: "Run `pip install nvidia-cuda-cupti` (CUDA 12: nvidia-cuda-cupti-cu12), or install the CUDA toolkit",
            },
            Self::Nvrtc => Facts {
                file: "libnvrtc.so",
                variable: "DBG_GPU_NVRTC",
                wheel_folder: "cuda_nvrtc",
                missing: Diagnostic::NvrtcMissing,
                lacks_dependency: Diagnostic::NvrtcDependencyMissing,
                broken: Diagnostic::NvrtcBroken,
                install: "Run `pip install nvidia-cuda-nvrtc` (CUDA 12: nvidia-cuda-nvrtc-cu12), or install the CUDA toolkit",
            },
            Self::Cublas => Facts {
                file: "libcublas.so",
                variable: "DBG_GPU_CUBLAS",
                wheel_folder: "cublas",
                missing: Diagnostic::CublasMissing,
                lacks_dependency: Diagnostic::CublasDependencyMissing,
                broken: Diagnostic::CublasBroken,
                install: "Run `pip install nvidia-cublas` (CUDA 12: nvidia-cublas-cu12), or install the CUDA toolkit",
            },
        }
    }

    fn comes_with_driver(self) -> bool {
        matches!(self, Self::Driver | Self::Nvml)
    }

    fn wheels(self, packages: &[PathBuf]) -> Vec<PathBuf> {
        let folder = self.facts().wheel_folder;
        packages.iter().flat_map(|packages| wheels::wheel_folders(packages, folder)).collect()
    }

    fn first_folders(self, program: Option<&Path>) -> Vec<PathBuf> {
        let mut folders = places::path_list("LD_LIBRARY_PATH");
        if !self.comes_with_driver() {
            folders.extend(self.wheels(&wheels::site_packages(program)));
            folders.extend(places::toolkit_library_folders());
        }
        folders.extend(places::system_library_folders());
        folders
    }

    /// These take a run of Python to list.
    fn last_folders(self, program: Option<&Path>) -> Vec<PathBuf> {
        if self.comes_with_driver() {
            // The empty folder leaves the search to the system's loader.
            return vec![PathBuf::new()];
        }
        let packages = [wheels::site_packages(program), wheels::site_packages_by_asking()].concat();
        let mut folders = self.wheels(&packages);
        if self == Self::Cupti {
            folders.extend(packages.iter().map(|folder| folder.join("triton/backends/nvidia/lib/cupti")));
        }
        folders
    }

    /// Highest version first.
    fn files_in(self, place: &Path) -> Vec<PathBuf> {
        if place.is_file() {
            return vec![place.to_owned()];
        }
        if !self.comes_with_driver() {
            return places::entries(place, self.facts().file);
        }
        // A name without a number may be the toolkit's stub for linking.
        let file = place.join(format!("{}.1", self.facts().file));
        if file.exists() || place == Path::new("") { vec![file] } else { Vec::new() }
    }

    /// Loads the first copy that works. `program` is the target, whose Python environment is searched
    /// first. `newest_major` is the driver's CUDA version, which a newer library would refuse.
    pub fn load(self, program: Option<&Path>, newest_major: Option<u32>) -> Result<Loaded, Issue> {
        let mut search = Search { library: self, searched: Vec::new(), too_new: Vec::new(), refusal: None };
        let loaded = match overridden(self.facts().variable) {
            Some(named) => search.load_from(vec![named], None),
            None => search
                .load_from(self.first_folders(program), newest_major)
                .or_else(|| search.load_from(self.last_folders(program), newest_major)),
        };
        loaded.ok_or_else(|| search.issue())
    }
}

struct Search {
    library: Library,
    searched: Vec<PathBuf>,
    /// The files that the driver is too old for, with their links resolved.
    too_new: Vec<PathBuf>,
    /// What was wrong with the first copy.
    refusal: Option<(Diagnostic, String)>,
}

impl Search {
    fn load_from(&mut self, places: Vec<PathBuf>, newest_major: Option<u32>) -> Option<Loaded> {
        for place in places {
            if self.searched.contains(&place) {
                continue;
            }
            for path in self.library.files_in(&place) {
                if newest_major.is_none_or(|newest| self.suits_driver(&path, newest))
                    && let Some(loaded) = self.load(path)
                {
                    return Some(loaded);
                }
            }
            self.searched.push(place);
        }
        None
    }

    /// A toolkit has one file under several names, and only one of them says which CUDA it is for.
    fn suits_driver(&mut self, path: &Path, newest_major: u32) -> bool {
        let file = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        match places::version_in(path).first() {
            // libcupti is also named by its year.
            Some(2000..) => false,
            Some(&major) if major > newest_major => {
                let message =
                    format!("{} is for CUDA {major}, and the driver for CUDA {newest_major}", path.display());
                self.refusal.get_or_insert((self.library.facts().broken, message));
                self.too_new.push(file);
                false
            }
            _ => !self.too_new.contains(&file),
        }
    }

    fn load(&mut self, path: PathBuf) -> Option<Loaded> {
        let opened = open(&path);
        if !path.is_file() {
            // The system's loader has searched for it.
            return Some(Loaded { path, library: opened.ok()? });
        }
        match opened {
            Ok(library) => Some(Loaded { path: std::path::absolute(&path).unwrap_or(path), library }),
            Err(error) => {
                let Facts { lacks_dependency, broken, .. } = self.library.facts();
                let code =
                    if error.contains("cannot open shared object") { lacks_dependency } else { broken };
                let message = format!("{} is there, but does not load: {error}", path.display());
                self.refusal.get_or_insert((code, message));
                None
            }
        }
    }

    fn issue(mut self) -> Issue {
        let Facts { file, variable, missing, lacks_dependency, install, .. } = self.library.facts();
        let what = if self.library == Library::Driver { "the NVIDIA driver (libcuda.so.1)" } else { file };
        let (code, message) = self.refusal.unwrap_or((missing, format!("{what} was not found")));
        let remedy = if code == lacks_dependency {
            "Install the library that it needs, or add its folder to LD_LIBRARY_PATH"
        } else {
            install
        };
        self.searched.retain(|place| place != Path::new(""));
        Issue {
            code,
            message,
            searched: self.searched,
            fix: format!("{remedy}. {variable} names a copy elsewhere."),
        }
    }
}
