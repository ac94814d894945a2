//! Whether events with categories are PyTorch's. Other profilers have a category `Kernel` too, and mean other things
//! by it: ONNX Runtime files its copies there, and some of its versions stamp a kernel with its end.

use super::event::Event;
use super::header;
use crate::error::problem;
use crate::model::Diagnostic;
use anyhow::Result;

#[derive(Default)]
pub struct Evidence {
    pub of_kineto: bool,
    of_onnx_runtime: bool,
    of_rocprof: bool,
    has_kernels: bool,
    has_spans: bool,
    /// torch.autograd.profiler wrote them without a category.
    has_operators: bool,
}

impl Evidence {
    #[inline]
    pub fn note(&mut self, event: &Event) {
        if self.of_kineto {
            return;
        }
        self.has_spans = true;
        self.has_operators |= event.name.starts_with(b"aten::");
        match event.cat {
            b"cpu_op" | b"cuda_runtime" | b"cuda_driver" | b"user_annotation" | b"python_function"
            | b"gpu_memcpy" | b"gpu_memset" => self.of_kineto = true,
            b"kernel" | b"Kernel" => {
                self.has_kernels = true;
                self.of_kineto = event.args.is_kineto;
            }
            b"Session" | b"Node" => {
                self.of_onnx_runtime |= event.name == b"model_run" || event.name.ends_with(b"_kernel_time")
            }
            _ => {}
        }
    }

    pub fn note_metadata(&mut self, event: &Event) {
        self.of_rocprof |= matches!(event.args.name, b"CPU HIP API" | b"CPU HSA API");
    }

    /// `around_events` is the text before and after the list of events.
    pub fn check(&self, around_events: &[u8]) -> Result<()> {
        let is_harmless = !self.has_spans || (self.has_operators && !self.has_kernels);
        if self.of_kineto || is_harmless || header::is_kineto(around_events) {
            return Ok(());
        }
        if self.of_rocprof {
            let message = "this is the first rocprof's Chrome trace, which is not read";
            let hint = "Import the .stats.csv or the .csv beside it, or record with rocprofv3.";
            return Err(problem(Diagnostic::NotATrace, message, hint));
        }
        let message = if self.of_onnx_runtime {
            "this is a profile of ONNX Runtime, which is not read"
        } else {
            "this Chrome trace is not from torch.profiler, JAX or Proton, so what its events mean is not known"
        };
        let code = if self.of_onnx_runtime || self.has_kernels {
            Diagnostic::NotATrace
        } else {
            Diagnostic::NoKernels
        };
        Err(problem(code, message, "Record the program with `dbg gpu collect -- COMMAND`, or with nsys."))
    }
}
