//! A spec with every variant spelled out and every expression worked out. Making it needs no GPU.

use super::expression::{Scope, split_list};
use super::{Argument, Buffer, Check, Math, Role, Spec, TimerKind, Tolerance, Values, bad_spec};
use crate::error::Problem;
use crate::live::data::{Element, npy};
use crate::live::stopping::{MOST_SAMPLES, Rule};
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

/// At about a second to compile, check and time each, more is a mistake.
const MOST_VARIANTS: usize = 1024;
const DEFAULT_TIMEOUT_S: f64 = 10.0;
const DEFAULT_MAX_TIME_S: f64 = 2.0;

/// A file, and what the compiler is told if it is source.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Code {
    pub file: PathBuf,
    pub options: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub code: Code,
    /// May be left out where the file has one kernel.
    pub kernel: Option<String>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

/// One variant of a sweep, or the whole of a single bench.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Case {
    /// The variables that have several values, with this variant's.
    pub swept: BTreeMap<String, String>,
    pub launch: Launch,
    pub reference: Option<Launch>,
    pub arguments: Vec<Argument>,
    pub expect: BTreeMap<String, PathBuf>,
    pub bounds: BTreeMap<String, (f64, f64)>,
    pub stated_bytes: Option<u64>,
    pub flops: Option<f64>,
    pub math: Math,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub cases: Vec<Case>,
    pub tolerance: Tolerance,
    pub skipped: Vec<Check>,
    pub hot: bool,
    pub rule: Rule,
    pub timeout: Duration,
    pub timer: Option<TimerKind>,
}

impl Case {
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.arguments.iter().filter_map(Argument::buffer)
    }

    /// `BLOCK=128 N=1<<20`.
    pub fn label(&self) -> String {
        self.swept.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    /// What a launch moves, unless stated: each input read once, and each output written once.
    pub fn bytes(&self) -> u64 {
        let moved = |buffer: &Buffer| buffer.bytes() as u64 * if buffer.role == Role::InOut { 2 } else { 1 };
        self.stated_bytes.unwrap_or_else(|| self.buffers().map(moved).sum())
    }

    /// Equal for variants that solve a problem of one size. Outputs count only where there are no
    /// inputs, since partial results often grow with the grid.
    pub fn problem_size(&self) -> (Vec<usize>, Option<u64>, Option<u64>) {
        let has_inputs = self.buffers().any(|buffer| buffer.role == Role::In);
        let telling = self.buffers().filter(|buffer| buffer.role == Role::In || !has_inputs);
        (telling.map(|buffer| buffer.count).collect(), self.stated_bytes, self.flops.map(f64::to_bits))
    }

    fn output(&self, name: &str) -> Result<&Buffer> {
        let found = self.buffers().find(|buffer| buffer.name == name && buffer.role != Role::In);
        found.with_context(|| format!("no `out` or `inout` buffer is named {name}"))
    }

    fn validate(&self) -> Result<()> {
        let mut names = BTreeSet::new();
        if let Some(twin) = self.buffers().find(|buffer| !names.insert(&buffer.name)) {
            bail!("two buffers are named {}", twin.name);
        }
        for (name, path) in &self.expect {
            let count = self.output(name).context("--expect")?.count;
            let stored = npy::header(path)?.count;
            ensure!(count == stored, "{} has {stored} elements, and {name} has {count}", path.display());
        }
        self.bounds.keys().try_for_each(|name| self.output(name).map(drop)).context("--bounds")?;
        let has_outputs = self.buffers().any(|buffer| buffer.role != Role::In);
        ensure!(
            has_outputs || self.reference.is_none(),
            "--reference needs an `out` or `inout` buffer to compare"
        );
        Ok(())
    }
}

fn dimensions(flag: &str, values: Option<&Values>, scope: &Scope) -> Result<[u32; 3]> {
    let text = values.with_context(|| format!("{flag} is missing"))?.joined();
    let given = split_list(&text);
    let mut sides = [1; 3];
    ensure!(given.len() <= 3, "{flag} has more than three dimensions");
    for (side, text) in sides.iter_mut().zip(given) {
        *side = scope.whole(text, 1).context(flag.to_owned())?;
    }
    Ok(sides)
}

fn seconds(flag: &str, value: f64) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(value).ok().filter(|duration| !duration.is_zero());
    duration.with_context(|| format!("{flag} must be a positive number of seconds"))
}

impl Spec {
    fn launches(&self, kernel: Option<&String>, scope: &Scope) -> Result<(Launch, Option<Launch>)> {
        let macros = scope.0.iter().filter(|(name, _)| self.define.contains_key(*name));
        let options = macros
            .map(|(name, value)| format!("-D{name}={value}"))
            .chain(self.include.iter().map(|folder| format!("-I{}", folder.display())))
            .chain(self.nvrtc_options.iter().map(|option| scope.interpolate(option)));
        let shared = |values: Option<&Values>| {
            values.map_or(Ok(0), |values| scope.whole(&values.joined(), 0)).context("--shared")
        };
        let file = self.file.as_ref().context("`file`, the kernel's source, PTX or cubin, is missing")?;
        let launch = Launch {
            code: Code { file: file.clone(), options: options.collect() },
            kernel: kernel.map(|kernel| scope.interpolate(kernel)),
            grid: dimensions("--grid", self.grid.as_ref(), scope)?,
            block: dimensions("--block", self.block.as_ref(), scope)?,
            shared_bytes: shared(self.shared.as_ref())?,
        };
        let Some(reference) = &self.reference else {
            let shapes = [&self.reference_grid, &self.reference_block, &self.reference_shared];
            let is_unused = self.reference_file.is_none() && shapes.iter().all(|shape| shape.is_none());
            ensure!(is_unused, "--reference, the reference kernel's name, is missing");
            return Ok((launch, None));
        };
        let reference = Launch {
            code: Code { file: self.reference_file.as_ref().unwrap_or(file).clone(), ..launch.code.clone() },
            kernel: Some(scope.interpolate(reference)),
            grid: dimensions("--reference-grid", self.reference_grid.as_ref().or(self.grid.as_ref()), scope)?,
            block: dimensions(
                "--reference-block",
                self.reference_block.as_ref().or(self.block.as_ref()),
                scope,
            )?,
            shared_bytes: shared(self.reference_shared.as_ref().or(self.shared.as_ref()))?,
        };
        Ok((launch, Some(reference)))
    }

    fn case(&self, kernel: Option<&String>, scope: &Scope, swept: BTreeMap<String, String>) -> Result<Case> {
        let argument = |(text, position): (&String, u64)| {
            let seed = self.seed.unwrap_or(0).rotate_left(16) ^ position;
            Argument::parse(&scope.interpolate(text), scope, &self.args_folder, seed)
                .with_context(|| format!("the argument `{text}`"))
        };
        let bound = |(name, values): (&String, &Values)| match split_list(&values.joined())[..] {
            [low, high] => {
                // JSON, in which a plan travels, has no infinities.
                let limit = |text| anyhow::Ok(scope.number(text)?.real().clamp(f64::MIN, f64::MAX));
                let low = limit(low)?;
                let high = limit(high)?;
                ensure!(low <= high, "the bounds of {name} leave no values");
                Ok((name.clone(), (low, high)))
            }
            _ => bail!("write bounds as {name}=LOW,HIGH"),
        };
        let expected = |(name, path): (&String, &PathBuf)| {
            (name.clone(), scope.interpolate(&path.to_string_lossy()).into())
        };
        let (launch, reference) = self.launches(kernel, scope)?;
        let arguments: Vec<Argument> = self.args.iter().zip(0..).map(argument).collect::<Result<_>>()?;
        let has_doubles =
            arguments.iter().filter_map(Argument::buffer).any(|buffer| buffer.element == Element::F64);
        let bytes = self.bytes.as_ref().map(|bytes| scope.whole(&bytes.joined(), 0));
        let flops = self.flops.as_ref().map(|flops| scope.finite(&flops.joined()));
        let case = Case {
            swept,
            launch,
            reference,
            arguments,
            expect: self.expect.iter().map(expected).collect(),
            bounds: self.bounds.iter().map(bound).collect::<Result<_>>()?,
            stated_bytes: bytes.transpose().context("--bytes")?,
            flops: flops.transpose().context("--flops")?,
            math: self.math.unwrap_or(if has_doubles { Math::Fp64 } else { Math::Fp32 }),
        };
        ensure!(case.flops.is_none_or(|flops| flops >= 0.0), "--flops cannot be negative");
        case.validate()?;
        Ok(case)
    }

    /// Every combination of a kernel and of the variables' values.
    fn cases(&self) -> Result<Vec<Case>> {
        if let Some(name) = self.set.keys().find(|name| self.define.contains_key(*name)) {
            bail!("{name} is both defined and set; a define is a variable too");
        }
        let variables: BTreeMap<&String, &Values> = self.define.iter().chain(&self.set).collect();
        for Values(values) in variables.values().copied().chain(&self.kernel) {
            ensure!(
                BTreeSet::from_iter(values).len() == values.len(),
                "`{}` repeats a value",
                values.join(",")
            );
        }
        let kernels: Vec<Option<&String>> =
            self.kernel.as_ref().map_or(vec![None], |kernels| kernels.0.iter().map(Some).collect());
        let count =
            variables.values().fold(kernels.len(), |count, values| count.saturating_mul(values.0.len()));
        ensure!(count <= MOST_VARIANTS, "the sweep has {count} variants, and {MOST_VARIANTS} is the limit");
        let case = |mut number: usize| {
            let mut scope = Scope::default();
            let mut swept = BTreeMap::new();
            for (name, Values(values)) in variables.iter().rev() {
                let value = &values[number % values.len()];
                number /= values.len();
                scope.0.insert((*name).clone(), value.clone());
                if values.len() > 1 {
                    swept.insert((*name).clone(), value.replace(" << ", "<<"));
                }
            }
            self.case(kernels[number], &scope, swept)
        };
        (0..count).map(case).collect()
    }

    fn checked_plan(&self) -> Result<Plan> {
        let is_tolerance = |value: &f64| value.is_finite() && *value >= 0.0;
        ensure!(self.rtol.iter().chain(&self.atol).all(is_tolerance), "a tolerance must be zero or more");
        let is_count = |samples| (1..=MOST_SAMPLES).contains(&samples);
        ensure!(self.samples.is_none_or(is_count), "--samples must be from 1 to {MOST_SAMPLES}");
        let budget = seconds("--max-time", self.max_time.unwrap_or(DEFAULT_MAX_TIME_S))?;
        let plan = Plan {
            cases: self.cases()?,
            tolerance: Tolerance { relative: self.rtol, absolute: self.atol },
            skipped: self.no_check.clone(),
            hot: self.hot,
            rule: Rule { samples: self.samples, budget },
            timeout: seconds("--timeout", self.timeout.unwrap_or(DEFAULT_TIMEOUT_S))?,
            timer: self.timer,
        };
        for file in self.file.iter().chain(&self.reference_file) {
            let found = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
            // It is read again for each set of defines, and by another process.
            ensure!(found.is_file(), "{} is not a regular file", file.display());
        }
        Ok(plan)
    }

    pub fn plan(&self) -> Result<Plan> {
        self.checked_plan().map_err(|error| {
            if error.is::<Problem>() || error.is::<std::io::Error>() {
                error
            } else {
                bad_spec(format!("{error:#}"))
            }
        })
    }
}
