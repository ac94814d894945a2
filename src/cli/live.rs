//! `bench` and `probe`.

use super::Status;
use super::options::{Output, Saving, key_and_value};
use crate::live::bench::{self, State};
use crate::live::probe;
use crate::live::spec::{Check, Math, Spec, TimerKind, Values};
use anyhow::Result;
use clap::{Args, Subcommand};
use std::path::PathBuf;

const BENCH_HELP: &str = "Arguments, one --arg for each of the kernel's parameters:
  f32 alpha = 2.5            a scalar: f16 bf16 f32 f64 i8..i64 u8..u64 bool
  in f32 x[N]                an input, random unless it is given one of these:
                               = zeros   = 1.5   = random(0, 10)   = x.npy
  out f32 y[M, N]            an output, of which every element must be written
  inout f32 y[N] = zeros     updated in place, and restored before each launch
  in pinned f16 w[N]         in mapped host memory
  null                       a null pointer

Numbers are expressions of the variables, with + - * / % << >> cdiv min max.
{NAME} in a kernel's name or in an argument stands for a variable's text.

Examples:
  dbg gpu bench saxpy.cu --set 'N=1<<24' --set B=128,256,512 --grid 'cdiv(N, B)' --block B \\
      --arg 'i32 n = N' --arg 'f32 a = 2' --arg 'in f32 x[N]' --arg 'inout f32 y[N]' --flops '2 * N'
  dbg gpu bench transpose.toml -D PAD=1 --save padded";

#[derive(Subcommand)]
#[command(defer = true)]
pub enum LiveCommand {
    /// Check and time a kernel from CUDA source, PTX or a cubin
    #[command(after_help = BENCH_HELP)]
    Bench(Box<BenchOptions>),
    /// Measure this card's bandwidths and arithmetic rates, and keep them as its ceilings
    #[command(after_help = "Examples:\n  dbg gpu probe\n  dbg gpu probe --device 1 --json")]
    Probe {
        /// The GPU to measure
        #[arg(long, value_name = "N", default_value_t = 0)]
        device: u32,
        #[command(flatten)]
        output: Output,
    },
}

#[derive(Args)]
pub struct BenchOptions {
    /// CUDA source, PTX or a cubin; or a .toml file that names one, and holds any of the flags below
    #[arg(required_unless_present = "worker")]
    file: Option<PathBuf>,
    /// The kernel, with any template arguments; repeat it to compare several [default: the only one]
    #[arg(short, long, value_name = "NAME")]
    kernel: Vec<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]")]
    grid: Option<String>,
    /// Threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]")]
    block: Option<String>,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "BYTES")]
    shared: Option<String>,
    /// The kernel's next argument (see below)
    #[arg(short, long = "arg", value_name = "DECLARATION")]
    args: Vec<String>,
    /// A macro for the compiler, which is a variable too; several values are swept
    #[arg(short = 'D', long, value_name = "NAME[=VALUE,...]", value_parser = macro_and_value)]
    define: Vec<(String, String)>,
    /// A variable that the compiler does not see; several values are swept
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// A folder of headers
    #[arg(short = 'I', long, value_name = "FOLDER")]
    include: Vec<PathBuf>,
    /// An option for the compiler, such as --use_fast_math
    #[arg(long = "nvrtc-option", value_name = "OPTION", allow_hyphen_values = true)]
    nvrtc_options: Vec<String>,
    /// Of the random buffers [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// The GPU to run on
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    #[command(flatten)]
    saving: Saving,
    /// Be the process that runs the kernels
    #[arg(long, hide = true)]
    worker: bool,
    #[command(flatten)]
    checking: Checking,
    #[command(flatten)]
    timing: Timing,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
#[command(next_help_heading = "Checks")]
struct Checking {
    /// A kernel with the same parameters, whose outputs are right
    #[arg(long, value_name = "NAME")]
    reference: Option<String>,
    /// Where it is [default: FILE]
    #[arg(long, value_name = "FILE")]
    reference_file: Option<PathBuf>,
    /// Its grid [default: --grid]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    reference_grid: Option<String>,
    /// Its block [default: --block]
    #[arg(long, value_name = "X[,Y[,Z]]")]
    reference_block: Option<String>,
    /// Its dynamic shared memory [default: --shared]
    #[arg(long, value_name = "BYTES")]
    reference_shared: Option<String>,
    /// What a buffer must hold afterwards
    #[arg(long, value_name = "BUFFER=FILE.npy", value_parser = key_and_value)]
    expect: Vec<(String, String)>,
    /// The least and the most that a buffer may hold afterwards
    #[arg(long, value_name = "BUFFER=LOW,HIGH", value_parser = key_and_value)]
    bounds: Vec<(String, String)>,
    /// The relative error allowed [default: by type; 1e-4 for f32]
    #[arg(long, value_name = "SHARE")]
    rtol: Option<f64>,
    /// The absolute error allowed on top of that [default: by type; 1e-5 for f32]
    #[arg(long, value_name = "ERROR")]
    atol: Option<f64>,
    /// Leave out checks: overrun, unchanged, written, finite, bounds, reference, expect, repeatable
    #[arg(long, value_name = "CHECK,...", value_delimiter = ',')]
    no_check: Vec<Check>,
}

#[derive(Args)]
#[command(next_help_heading = "Timing")]
struct Timing {
    /// Leave the data in L2 between launches
    #[arg(long)]
    hot: bool,
    /// What a launch reads and writes [default: each buffer once, and `inout` ones twice]
    #[arg(long, value_name = "BYTES")]
    bytes: Option<String>,
    /// The arithmetic in a launch, for FLOP/s
    #[arg(long, value_name = "COUNT")]
    flops: Option<String>,
    /// The ceiling for FLOP/s: fp32, fp64 or tensor [default: fp64 with an f64 buffer, else fp32]
    #[arg(long, value_name = "UNITS")]
    math: Option<Math>,
    /// Launches to time [default: until the median is stable]
    #[arg(long, value_name = "N")]
    samples: Option<usize>,
    /// How long to sample a variant whose median does not settle [default: 2]
    #[arg(long, value_name = "SECONDS")]
    max_time: Option<f64>,
    /// How long one launch may take [default: 10]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<f64>,
    /// cupti or events [default: cupti, or events without it]
    #[arg(long)]
    timer: Option<TimerKind>,
}

/// As for a C compiler, a macro without a value is 1.
fn macro_and_value(text: &str) -> Result<(String, String), String> {
    if text.contains('=') { key_and_value(text) } else { key_and_value(&format!("{text}=1")) }
}

impl BenchOptions {
    fn run(self) -> Result<Status> {
        let file = match self.file {
            Some(file) if !self.worker => file,
            _ => return bench::serve().map(|()| Status::Fine),
        };
        let checking = self.checking;
        let timing = self.timing;
        let values = |text: Option<String>| text.as_deref().map(Values::of_list);
        let table = |pairs: Vec<(String, String)>| {
            pairs.into_iter().map(|(name, list)| (name, Values::of_list(&list))).collect()
        };
        let flags = Spec {
            kernel: (!self.kernel.is_empty()).then_some(Values(self.kernel)),
            grid: values(self.grid),
            block: values(self.block),
            shared: values(self.shared),
            args: self.args,
            seed: self.seed,
            define: table(self.define),
            set: table(self.set),
            include: self.include,
            nvrtc_options: self.nvrtc_options,
            reference: checking.reference,
            reference_file: checking.reference_file,
            reference_grid: values(checking.reference_grid),
            reference_block: values(checking.reference_block),
            reference_shared: values(checking.reference_shared),
            expect: checking.expect.into_iter().map(|(name, path)| (name, path.into())).collect(),
            bounds: table(checking.bounds),
            rtol: checking.rtol,
            atol: checking.atol,
            no_check: checking.no_check,
            bytes: values(timing.bytes),
            flops: values(timing.flops),
            math: timing.math,
            hot: timing.hot,
            samples: timing.samples,
            max_time: timing.max_time,
            timeout: timing.timeout,
            timer: timing.timer,
            ..Spec::default()
        };
        let plan = Spec::load(&file, flags)?.plan()?;
        let command = format!("bench {}", file.display());
        let (mut report, warnings) = bench::run(&plan, self.device, &command, &self.saving.destination())?;
        let is_wrong = report.variants.iter().any(|row| row.status == State::Wrong);
        report.keep_fastest(self.output.rows());
        self.output.print(&report, warnings)?;
        Ok(if is_wrong { Status::Failed } else { Status::Fine })
    }
}

impl LiveCommand {
    pub fn run(self) -> Result<Status> {
        match self {
            Self::Bench(options) => options.run(),
            Self::Probe { device, output } => {
                let mut warnings = Vec::new();
                output.print(&probe::probe(device, &mut warnings)?, warnings)?;
                Ok(Status::Fine)
            }
        }
    }
}
