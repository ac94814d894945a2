//! A bench as the user wrote it: a TOML file, flags, or flags on top of a file.

mod argument;
mod checking;
mod expression;
mod plan;
#[cfg(test)]
mod tests;

pub use argument::{Argument, Buffer, Role};
pub use checking::{Check, Tolerance};
pub use plan::{Case, Code, Launch, Plan};

use crate::error::problem;
use crate::model::{Diagnostic, worded_enum};
use anyhow::{Context, Result};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

worded_enum! {
    /// The units whose ceiling a kernel's FLOP/s are held against.
    Math { Fp32 = "fp32", Fp64 = "fp64", Tensor = "tensor" }
}

worded_enum! {
    TimerKind { Cupti = "cupti", Events = "events" }
}

/// One or more values as text. In TOML each may be a number or a string, and several are an array.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Values(pub Vec<String>);

impl Values {
    /// From a flag's `a,b,c`.
    pub fn of_list(text: &str) -> Self {
        Self(expression::split_list(text).into_iter().map(str::to_owned).collect())
    }

    fn joined(&self) -> String {
        self.0.join(",")
    }
}

impl TryFrom<toml::Value> for Values {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = |value| match value {
            toml::Value::String(text) => Ok(text),
            toml::Value::Integer(whole) => Ok(whole.to_string()),
            toml::Value::Float(real) => Ok(format!("{real:?}")),
            toml::Value::Boolean(truth) => Ok(truth.to_string()),
            _ => Err("expected a number, a string, or an array of them"),
        };
        match value {
            toml::Value::Array(values) if values.is_empty() => Err("expected at least one value"),
            toml::Value::Array(values) => values.into_iter().map(text).collect::<Result<_, _>>().map(Self),
            value => Ok(Self(vec![text(value)?])),
        }
    }
}

/// Each field is the flag of the same name.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Spec {
    pub file: Option<PathBuf>,
    pub kernel: Option<Values>,
    pub grid: Option<Values>,
    pub block: Option<Values>,
    pub shared: Option<Values>,
    pub args: Vec<String>,
    /// Where the files that `args` name are.
    #[serde(skip)]
    pub args_folder: PathBuf,
    pub seed: Option<u64>,
    pub define: BTreeMap<String, Values>,
    pub set: BTreeMap<String, Values>,
    pub include: Vec<PathBuf>,
    pub nvrtc_options: Vec<String>,

    pub reference: Option<String>,
    pub reference_file: Option<PathBuf>,
    pub reference_grid: Option<Values>,
    pub reference_block: Option<Values>,
    pub reference_shared: Option<Values>,
    pub expect: BTreeMap<String, PathBuf>,
    pub bounds: BTreeMap<String, Values>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub no_check: Vec<Check>,

    pub bytes: Option<Values>,
    pub flops: Option<Values>,
    pub math: Option<Math>,
    pub hot: bool,
    pub samples: Option<usize>,
    pub max_time: Option<f64>,
    pub timeout: Option<f64>,
    pub timer: Option<TimerKind>,
}

fn bad_spec(message: impl Into<String>) -> anyhow::Error {
    problem(Diagnostic::BadSpec, message, "`dbg gpu bench --help` shows how a bench is written.")
}

impl Spec {
    /// Paths in `text` are relative to `folder`.
    fn parse(text: &str, folder: &Path) -> Result<Self, toml::de::Error> {
        let mut spec: Self = toml::from_str(text)?;
        let files = spec.file.iter_mut().chain(&mut spec.reference_file);
        for path in files.chain(&mut spec.include).chain(spec.expect.values_mut()) {
            *path = folder.join(&path);
        }
        spec.args_folder = folder.to_owned();
        Ok(spec)
    }

    /// The bench that `file`, which is a TOML file or the kernel's code, and `flags` describe together.
    pub fn load(file: &Path, flags: Self) -> Result<Self> {
        if file.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("toml")) {
            return Ok(Self { file: Some(file.to_owned()), ..flags });
        }
        let text =
            std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        let spec = Self::parse(&text, file.parent().unwrap_or(Path::new("")));
        Ok(spec.map_err(|error| bad_spec(format!("{}: {error}", file.display())))?.under(flags))
    }

    fn under(mut self, flags: Self) -> Self {
        macro_rules! replace {
            ($($field:ident),+) => { $(self.$field = flags.$field.or(self.$field);)+ };
        }
        replace!(
            kernel, grid, block, shared, seed, rtol, atol, bytes, flops, math, samples, max_time, timeout,
            timer
        );
        replace!(reference, reference_file, reference_grid, reference_block, reference_shared);
        if !flags.args.is_empty() {
            self.args = flags.args;
            self.args_folder = flags.args_folder;
        }
        // A variable that the file hands to the compiler stays a macro, whichever flag gives its value.
        for (name, values) in flags.set {
            let table = if self.define.contains_key(&name) { &mut self.define } else { &mut self.set };
            table.insert(name, values);
        }
        self.set.retain(|name, _| !flags.define.contains_key(name));
        self.define.extend(flags.define);
        self.include.extend(flags.include);
        self.nvrtc_options.extend(flags.nvrtc_options);
        self.expect.extend(flags.expect);
        self.bounds.extend(flags.bounds);
        self.no_check.extend(flags.no_check);
        self.hot |= flags.hot;
        self
    }
}
