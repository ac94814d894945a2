//! From a file and a kernel's name to a function that fits its arguments. Each compilation is done once.

use super::outcome::Failure;
use crate::error::problem;
use crate::live::cuda::{Function, Geometry, Gpu, Module, Nvrtc, Resources};
use crate::live::signature::{check_arguments, choose, unknown_kernel};
use crate::live::spec::{Argument, Code, Launch};
use crate::model::Diagnostic;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A module, and the symbol of the kernel that the compiler was asked for.
type Built<'g> = (Rc<Module<'g>>, Option<String>);

pub struct Loader<'g> {
    pub gpu: &'g Gpu,
    nvrtc: Option<Result<Nvrtc, Failure>>,
    built: FxHashMap<(Code, Option<String>), Result<Built<'g>, Failure>>,
}

pub struct Kernel<'g> {
    pub function: Function<'g>,
    pub geometry: Geometry,
    pub resources: Resources,
}

/// Cubins and fatbins hold zeros, and PTX opens with its version, after any comments.
fn is_source(bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_start);
    !bytes.contains(&0) && !lines.any(|line| line.starts_with(b".version"))
}

/// NVRTC puts the kernel's name in a file of its own, so an error there is no fault of the source.
fn is_about_the_name(error: &anyhow::Error) -> bool {
    error.to_string().lines().any(|line| line.starts_with("__nv_name_map") && line.contains("undefined"))
}

impl<'g> Loader<'g> {
    pub fn new(gpu: &'g Gpu) -> Self {
        Self { gpu, nvrtc: None, built: FxHashMap::default() }
    }

    fn build(&mut self, code: &Code, expression: Option<&str>) -> Result<Built<'g>> {
        let name = code.file.display().to_string();
        let bytes = std::fs::read(&code.file).with_context(|| format!("cannot read {name}"))?;
        if !is_source(&bytes) {
            return Ok((Module::load(self.gpu, &bytes, &name)?, None));
        }
        let nvrtc = self.nvrtc.get_or_insert_with(|| Ok(Nvrtc::load(&self.gpu.card)?));
        let compiled =
            nvrtc.as_ref().map_err(Failure::error)?.compile(&bytes, &code.file, &code.options, expression)?;
        Ok((Module::load(self.gpu, &compiled.image, &name)?, compiled.symbol))
    }

    fn built(&mut self, code: &Code, expression: Option<&str>) -> Result<Built<'g>> {
        let key = (code.clone(), expression.map(str::to_owned));
        if !self.built.contains_key(&key) {
            let built = self.build(code, expression).map_err(Failure::from);
            self.built.insert(key.clone(), built);
        }
        self.built[&key].clone().map_err(|failure| failure.error())
    }

    fn function(&mut self, code: &Code, wanted: Option<&str>) -> Result<Function<'g>> {
        let file = code.file.display().to_string();
        let template = wanted.filter(|wanted| wanted.ends_with('>'));
        let (module, symbol) = match self.built(code, template) {
            Err(error) if is_about_the_name(&error) => {
                let symbols = self.built(code, None)?.0.symbols()?.unwrap_or_default();
                return Err(unknown_kernel(
                    &format!("{file} has no kernel {}", wanted.unwrap_or_default()),
                    &symbols,
                ));
            }
            built => built?,
        };
        match (symbol, module.symbols()?, wanted) {
            (Some(symbol), ..) => module.function(&symbol),
            (None, Some(symbols), _) => module.function(choose(&symbols, wanted, &file)?),
            // An older driver cannot list kernels. The compiler finds a source's, and others go by their symbol.
            (None, None, Some(wanted)) => {
                let (module, symbol) = self.built(code, Some(wanted))?;
                module.function(symbol.as_deref().unwrap_or(wanted))
            }
            (None, None, None) => Err(problem(
                Diagnostic::UnknownKernel,
                format!("this driver cannot list the kernels of {file}"),
                "Name one with --kernel.",
            )),
        }
    }

    pub fn kernel(&mut self, launch: &Launch, arguments: &[Argument]) -> Result<Kernel<'g>> {
        let function = self.function(&launch.code, launch.kernel.as_deref())?;
        if let Some(sizes) = &function.parameter_sizes {
            check_arguments(&function.symbol, sizes, arguments)?;
        }
        let geometry = Geometry { grid: launch.grid, block: launch.block, shared_bytes: launch.shared_bytes };
        Ok(Kernel { resources: function.fit(geometry)?, function, geometry })
    }
}
