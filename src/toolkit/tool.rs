//! The programs that `collect` and `import` drive.

use super::{Issue, overridden, places};
use crate::model::Diagnostic;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Nvcc,
    Nsys,
    Ncu,
    Python,
}

struct Facts {
    program: &'static str,
    /// The variable that overrides the search.
    variable: &'static str,
    missing: Diagnostic,
    install: &'static str,
}

impl Tool {
    fn facts(self) -> Facts {
        match self {
            Self::Nvcc => Facts {
                program: "nvcc",
                variable: "DBG_GPU_NVCC",
                missing: Diagnostic::NvccMissing,
                install: "Install the CUDA toolkit, or compile the program yourself",
            },
            Self::Nsys => Facts {
                program: "nsys",
                variable: "DBG_GPU_NSYS",
                missing: Diagnostic::NsysMissing,
                install: "Install Nsight Systems (it is also in conda-forge's nsight-compute)",
            },
            Self::Ncu => Facts {
                program: "ncu",
                variable: "DBG_GPU_NCU",
                missing: Diagnostic::NcuMissing,
                install: "Install Nsight Compute (the CUDA toolkit, or conda-forge's nsight-compute)",
            },
            Self::Python => Facts {
                program: "python3",
                variable: "DBG_GPU_PYTHON",
                missing: Diagnostic::PythonMissing,
                install: "Activate the Python environment of the program",
            },
        }
    }

    fn folders(self) -> Vec<PathBuf> {
        let path = places::path_list("PATH");
        if self == Self::Python {
            let active = ["VIRTUAL_ENV", "CONDA_PREFIX"]
                .into_iter()
                .filter_map(overridden)
                .map(|prefix| prefix.join("bin"));
            return active.take(1).chain(path).collect();
        }
        let roots = places::toolkit_roots();
        let bundled = roots.iter().flat_map(|root| places::entries(root, "nsight-"));
        let separate = places::entries(Path::new("/opt/nvidia"), "nsight-")
            .into_iter()
            .flat_map(|product| places::entries(&product, ""));
        let nsight = bundled.chain(separate).flat_map(|folder| match self {
            Self::Nvcc => Vec::new(),
            Self::Nsys => vec![folder.join("bin"), folder.join("host/target-linux-x64")],
            _ => vec![folder],
        });
        places::without_repeats(
            path.into_iter().chain(roots.iter().map(|root| root.join("bin"))).chain(nsight),
        )
    }

    pub fn find(self) -> Result<PathBuf, Issue> {
        let Facts { program: name, variable, missing: code, install } = self.facts();
        let searched = overridden(variable).map_or_else(|| self.folders(), |named| vec![named]);
        let mut candidates =
            searched.iter().map(|place| if place.is_file() { place.clone() } else { place.join(name) });
        let found = candidates.find(|path| places::is_executable(path));
        found.ok_or_else(|| Issue {
            code,
            message: format!("{name} was not found"),
            searched,
            fix: format!("{install}. {variable} names a copy elsewhere."),
        })
    }
}

/// The file that the system would run for `program`.
pub fn find_program(program: &std::ffi::OsStr) -> Option<PathBuf> {
    if program.as_encoded_bytes().contains(&b'/') {
        Some(PathBuf::from(program)).filter(|path| path.exists())
    } else {
        places::on_path(&program.to_string_lossy())
    }
}

/// What a program prints if it succeeds, or else what it complains of.
pub fn output_of(program: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program)
        .args(arguments)
        .stdin(Stdio::null())
        .output()
        .map_err(|error| error.to_string())?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
