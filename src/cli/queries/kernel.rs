//! Questions about a kernel.

use super::scope::{OneKernel, Rows, Scope, few_rows, length};
use crate::cli::Status;
use crate::cli::options::QueryOptions;
use crate::model::Ns;
use crate::query::kernel::{callers, fuse, inspect, small, spread};
use crate::query::timeline::{list, warmup};
use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum KernelQuestion {
    /// Everything that the layers know about a kernel
    #[command(after_help = "Example:\n  dbg gpu inspect gelu_backward")]
    Inspect(OneKernel),
    /// Each launch of a kernel, in order
    #[command(after_help = "Example:\n  dbg gpu launches gelu_backward 10")]
    Launches {
        /// Its full or short name, or a part that fits only one
        kernel: String,
        #[command(flatten)]
        rows: Rows,
    },
    /// How a kernel's time varies, for each launch shape
    #[command(after_help = "Example:\n  dbg gpu variance gelu_backward --steady")]
    Variance(OneKernel),
    /// The launches of a kernel that were slower than their like
    #[command(after_help = "Example:\n  dbg gpu outliers gelu_backward")]
    Outliers(OneKernel),
    /// Two kernels side by side
    #[command(after_help = "Example:\n  dbg gpu compare stream_copy strided_copy")]
    Compare {
        /// A kernel's name, or a part of it
        a: String,
        /// The other kernel's
        b: String,
        #[command(flatten)]
        options: QueryOptions,
    },
    /// The regions and operators that launch a kernel
    #[command(after_help = "Example:\n  dbg gpu callers gelu_backward")]
    Callers(OneKernel),
    /// The operator, module, file and line that launch a kernel
    #[command(after_help = "Example:\n  dbg gpu source softmax")]
    Source(OneKernel),
    /// What the first steps and each kernel's first launch cost
    #[command(after_help = "Example:\n  dbg gpu warmup")]
    Warmup(Rows),
    /// Kernels that are shorter than their launch
    #[command(after_help = "Examples:\n  dbg gpu small --steady\n  dbg gpu small --under 5us")]
    Small {
        /// The mean time below which a kernel is small [default: 10us]
        #[arg(long, value_name = "TIME", value_parser = length)]
        under: Option<Ns>,
        #[command(flatten)]
        rows: Rows,
    },
    /// Chains of light kernels that one kernel could replace
    #[command(after_help = "Example:\n  dbg gpu fuse --steady")]
    Fuse(Rows),
}

impl KernelQuestion {
    pub fn ask(self, scope: &Scope) -> Result<Status> {
        match self {
            Self::Inspect(one) => {
                scope.ask(few_rows(one.options), |inquiry| inspect::inspect(inquiry, &one.kernel))
            }
            Self::Launches { kernel, rows } => {
                scope.ask(rows.options(), |inquiry| list::launches(inquiry, &kernel))
            }
            Self::Variance(one) => scope.ask_kernel(one, spread::variance),
            Self::Outliers(one) => scope.ask_kernel(one, spread::outliers),
            Self::Compare { a, b, mut options } => {
                // It has no rows to limit, and its figures cover all shapes.
                options.output.limit = Some(0);
                scope.ask(options, |inquiry| inspect::compare(inquiry, [&a, &b]))
            }
            Self::Callers(one) => scope.ask_kernel(one, callers::callers),
            Self::Source(one) => scope.ask_kernel(one, callers::source),
            Self::Warmup(rows) => scope.ask(rows.options(), warmup::warmup),
            Self::Small { under, rows } => {
                scope.ask(rows.options(), |inquiry| small::small(inquiry, under.unwrap_or(small::SMALL_NS)))
            }
            Self::Fuse(rows) => scope.ask(rows.options(), fuse::fuse),
        }
    }
}
