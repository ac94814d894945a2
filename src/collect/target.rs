//! The command to record. A `.py` file runs under the active Python, and a `.cu` file is compiled first.

use super::workspace::Workspace;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::toolkit::{Tool, find_program};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub struct Target {
    /// The program and its arguments.
    pub words: Vec<OsString>,
    /// The file that the first word stands for.
    pub program: PathBuf,
    /// As the user typed it.
    pub display: String,
    /// The programs and scripts that the command names. Their content is the target's identity.
    code: Vec<PathBuf>,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own == *extension))
}

fn compile(source: &Path, workspace: &Workspace) -> Result<PathBuf> {
    let nvcc = Tool::Nvcc.find()?;
    let binary = workspace.compiled(source)?;
    let mut command = Command::new(&nvcc);
    // With -g each launch has its line. It changes neither the host's code nor the GPU's.
    command
        .args(["-O2", "-lineinfo", "-g", "-arch=native", "-o"])
        .arg(&binary)
        .arg(std::path::absolute(source)?);
    let output = command
        .current_dir(workspace.path())
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {}", nvcc.display()))?;
    if !output.status.success() {
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end().to_owned();
        let hint =
            "Fix the source, or compile it yourself with the flags that it needs and record the binary.";
        return Err(problem(
            Diagnostic::CompileFailed,
            format!("{} does not compile:\n{log}", source.display()),
            hint,
        ));
    }
    Ok(binary)
}

fn find(command: &OsStr) -> Result<PathBuf> {
    find_program(command).ok_or_else(|| {
        let name = command.display();
        let hint = if Path::new(command).is_file() {
            format!("Write it as ./{name}.")
        } else {
            "Check the name and PATH.".to_owned()
        };
        problem(Diagnostic::NoSuchCommand, format!("there is no command {name}"), hint)
    })
}

/// Other files may be data or the program's own output, which change without the program changing.
fn is_code(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        let is_binary =
            file.permissions().mode() & 0o111 != 0 && path.extension().is_none_or(|own| own == "out");
        file.is_file() && (is_binary || has_extension(path, &["py", "sh", "jl"]))
    })
}

fn as_typed(command: &[OsString]) -> String {
    let quoted = |word: &OsString| {
        let word = word.to_string_lossy();
        if word.contains(' ') { format!("'{word}'") } else { word.into_owned() }
    };
    command.iter().map(quoted).collect::<Vec<_>>().join(" ")
}

impl Target {
    pub fn prepare(command: &[OsString], workspace: &Workspace) -> Result<Self> {
        let (first, arguments) = command.split_first().context("the command is empty")?;
        let is_source = |extension| Path::new(first).is_file() && has_extension(first.as_ref(), &[extension]);
        let mut words = command.to_vec();
        let mut file = PathBuf::from(first);
        let program;
        if is_source("cu") {
            program = compile(&file, workspace)?;
            words[0] = program.clone().into();
        } else if is_source("py") {
            program = Tool::Python.find()?;
            words.insert(0, program.clone().into());
        } else {
            program = find(first)?;
            file = program.clone();
        }
        let mut code = Vec::from_iter(file.is_file().then_some(file));
        code.extend(arguments.iter().map(PathBuf::from).filter(|path| is_code(path)));
        Ok(Self { words, program, display: as_typed(command), code })
    }

    pub fn hash(&self) -> Result<String> {
        let mut hasher = Sha256::new();
        let mut buffer = vec![0; 1 << 16];
        // A program may be executable without being readable.
        for mut file in self.code.iter().filter_map(|path| std::fs::File::open(path).ok()) {
            while let count @ 1.. = file.read(&mut buffer).context("cannot read the target")? {
                hasher.update(&buffer[..count]);
            }
        }
        Ok(hasher.finalize().iter().take(8).map(|byte| format!("{byte:02x}")).collect())
    }
}
