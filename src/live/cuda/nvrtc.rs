//! Compiles CUDA source with NVRTC.

use super::Card;
use super::status::text_in;
use crate::error::problem;
use crate::model::Diagnostic;
use crate::toolkit::{Library, Loaded};
use anyhow::{Context, Result};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

/// Where CUDA's headers are, seen from NVRTC's folder: in toolkits, in conda, and in the wheels of CUDA 13 and 12.
const HEADERS_NEARBY: [&str; 5] = [
    "../include",
    "../targets/x86_64-linux/include",
    "../targets/sbsa-linux/include",
    "../../cuda_runtime/include",
    "../../cuda_cccl/include",
];

pub struct Nvrtc {
    library: &'static libloading::Library,
    /// The option that names the architecture.
    target: String,
    includes: Vec<String>,
}

pub struct Compiled {
    /// A cubin, or PTX for a GPU that is newer than the compiler.
    pub image: Vec<u8>,
    /// The symbol of the kernel that was named.
    pub symbol: Option<String>,
}

struct Program(&'static libloading::Library, *mut c_void);

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is this value's own. The call fails only for one that is not valid.
        let _ = unsafe { foreign!(self.0, nvrtcDestroyProgram(&raw mut self.1 => *mut *mut c_void)) };
    }
}

/// Fetches one of a program's products, given the function for its size and the one for its bytes.
macro_rules! product {
    ($program:expr, $size:ident, $bytes:ident) => {{
        let mut size = 0;
        // SAFETY: the signature is the documented one, and the program is live.
        unsafe { foreign!($program.0, $size($program.1 => *mut c_void, &raw mut size => *mut usize)) }?;
        let mut bytes = vec![0; size.max(1)];
        // SAFETY: likewise, and there is room for the size that was given.
        unsafe { foreign!($program.0, $bytes($program.1 => *mut c_void, bytes.as_mut_ptr() => *mut u8)) }?;
        bytes
    }};
}

fn includes(folder: &Path) -> Vec<String> {
    let toolkits = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os).map(PathBuf::from);
    let toolkits = toolkits.chain(["/usr/local/cuda".into()]).map(|root| root.join("include"));
    let folders = HEADERS_NEARBY.iter().map(|nearby| folder.join(nearby)).chain(toolkits);
    // The C library's own headers do not compile for a GPU.
    let folders = folders.filter(|folder| !folder.join("stdio.h").exists());
    let folders = folders.flat_map(|folder| [folder.join("cccl"), folder]).filter(|folder| folder.is_dir());
    folders.map(|folder| format!("-I{}", folder.display())).collect()
}

fn target(library: &libloading::Library, architecture: u32, major: c_int) -> Result<String> {
    let mut count = 0;
    // SAFETY: the signature is the documented one.
    unsafe { foreign!(library, nvrtcGetNumSupportedArchs(&raw mut count => *mut c_int)) }?;
    let mut known = vec![0_u32; count.unsigned_abs() as usize];
    // SAFETY: likewise, and there is room for `count` of them.
    unsafe { foreign!(library, nvrtcGetSupportedArchs(known.as_mut_ptr() => *mut u32)) }?;
    match known.into_iter().filter(|known| *known <= architecture).max() {
        // The suffix adds the instructions that only this architecture has, such as wgmma.
        Some(known @ 90..) if known == architecture && major >= 12 => Ok(format!("-arch=sm_{known}a")),
        Some(known) if known == architecture => Ok(format!("-arch=sm_{known}")),
        Some(older) => Ok(format!("-arch=compute_{older}")),
        None => Err(problem(
            Diagnostic::WrongArchitecture,
            format!("NVRTC {major} no longer compiles for this GPU's sm_{architecture}"),
            "Run `pip install nvidia-cuda-nvrtc-cu12`, and name that copy in DBG_GPU_NVRTC.",
        )),
    }
}

impl Nvrtc {
    pub fn load(card: &Card) -> Result<Self> {
        let Loaded { path, library } = Library::Nvrtc.load(None, Some(card.cuda_major()))?;
        let folder = path.parent().unwrap_or(&path);
        let mut major = 0;
        let mut minor = 0;
        // SAFETY: the signature is the documented one.
        unsafe {
            foreign!(library, nvrtcVersion(&raw mut major => *mut c_int, &raw mut minor => *mut c_int))
        }?;
        // NVRTC opens this by name, which fails for a wheel unless it is loaded already. If it is not here either,
        // the compiler's log says so.
        // SAFETY: it is NVIDIA's library, from beside the one that was loaded.
        std::mem::forget(unsafe {
            libloading::Library::new(folder.join(format!("libnvrtc-builtins.so.{major}.{minor}")))
        });
        Ok(Self { library, target: target(library, card.architecture(), major)?, includes: includes(folder) })
    }

    /// `kernel` is a C++ expression for a kernel, such as `scale<float, 4>`, which is then instantiated.
    pub fn compile(
        &self,
        source: &[u8],
        file: &Path,
        options: &[String],
        kernel: Option<&str>,
    ) -> Result<Compiled> {
        let library = self.library;
        let name = file.display().to_string();
        let source = CString::new(source)
            .ok()
            .with_context(|| format!("{name} is not CUDA source, PTX or a cubin"))?;
        let c_name = CString::new(name.as_str())?;
        let kernel = kernel.map(CString::new).transpose()?;
        let beside = format!("-I{}", file.parent().unwrap_or(file).join(".").display());
        let own_target =
            options.iter().rfind(|option| option.starts_with("-arch") || option.starts_with("--gpu-arch"));
        let all = options
            .iter()
            .chain([&beside])
            .chain(&self.includes)
            .chain(own_target.is_none().then_some(&self.target));
        let all: Vec<CString> = all.map(|option| CString::new(option.as_str())).collect::<Result<_, _>>()?;
        let pointers: Vec<*const c_char> = all.iter().map(|option| option.as_ptr()).collect();

        let mut program = Program(library, null_mut());
        // SAFETY: the signatures are the documented ones, and every string outlives the calls.
        let outcome = unsafe {
            foreign!(library, nvrtcCreateProgram(
                &raw mut program.1 => *mut *mut c_void, source.as_ptr() => *const c_char, c_name.as_ptr() => *const c_char,
                0 => c_int, null() => *const c_void, null() => *const c_void,
            ))?;
            if let Some(kernel) = &kernel {
                foreign!(library, nvrtcAddNameExpression(program.1 => *mut c_void, kernel.as_ptr() => *const c_char))?;
            }
            foreign!(library, nvrtcCompileProgram(
                program.1 => *mut c_void, pointers.len() as c_int => c_int, pointers.as_ptr() => *const *const c_char,
            ))
        };
        if outcome.is_err() {
            let log = text_in(&product!(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog));
            let hint = if log.contains("open source file") {
                "Add the header's folder with -I. CUDA's own come with `pip install nvidia-cuda-runtime nvidia-cuda-cccl`. \
                         NVRTC has no C or C++ library: put host code inside #ifndef __CUDACC_RTC__."
            } else {
                "Fix the source. NVRTC compiles device code only: put host code inside #ifndef __CUDACC_RTC__."
            };
            return Err(problem(Diagnostic::CompileError, format!("{name} does not compile:\n{log}"), hint));
        }
        let image = if own_target.unwrap_or(&self.target).contains("compute_") {
            product!(program, nvrtcGetPTXSize, nvrtcGetPTX)
        } else {
            product!(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
        };
        let lowered = |kernel: CString| {
            let mut symbol = null();
            // SAFETY: the signature is the documented one, and on success `symbol` lives as long as the program.
            unsafe {
                foreign!(library, nvrtcGetLoweredName(
                    program.1 => *mut c_void, kernel.as_ptr() => *const c_char, &raw mut symbol => *mut *const c_char,
                ))?;
                anyhow::Ok(CStr::from_ptr(symbol).to_string_lossy().into_owned())
            }
        };
        Ok(Compiled { image, symbol: kernel.map(lowered).transpose()? })
    }
}
