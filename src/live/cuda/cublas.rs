//! Square 16-bit matrix products through cuBLAS.

use super::{Gpu, Span};
use crate::toolkit::{Issue, Library};
use anyhow::{Result, ensure};
use cudarc::driver::sys::CUstream;
use std::ffi::{c_int, c_void};

const PLAIN: c_int = 0;
const TRANSPOSED: c_int = 1;
const F16: c_int = 2;
const BF16: c_int = 14;
const COMPUTE_IN_F32: c_int = 68;
const ANY_ALGORITHM: c_int = -1;

pub struct Cublas<'g> {
    gpu: &'g Gpu,
    library: &'static libloading::Library,
    handle: *mut c_void,
}

impl<'g> Cublas<'g> {
    pub fn load(gpu: &'g Gpu) -> Result<Self> {
        let library =
            Library::Cublas.load(None, Some(gpu.card.cuda_major())).map_err(Issue::briefly)?.library;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the signature is the documented one.
        unsafe { foreign!(library, cublasCreate_v2(&raw mut handle => *mut *mut c_void)) }?;
        let cublas = Self { gpu, library, handle };
        // SAFETY: likewise, and the stream outlives the handle.
        unsafe { foreign!(library, cublasSetStream_v2(handle => *mut c_void, gpu.stream => CUstream)) }?;
        Ok(cublas)
    }

    /// Queues `c = a' b`, in bf16 where the card has it and otherwise in f16.
    pub fn multiply(&self, side: u16, [a, b, c]: [Span; 3]) -> Result<()> {
        ensure!(
            [a, b, c].iter().all(|span| span.bytes >= 2 * usize::from(side).pow(2)),
            "a matrix is too small"
        );
        let element = if self.gpu.card.architecture() >= 80 { BF16 } else { F16 };
        let n = c_int::from(side);
        let one = 1.0;
        let zero = 0.0;
        // SAFETY: the signature is the documented one, and each matrix is large enough.
        Ok(unsafe {
            foreign!(self.library, cublasGemmEx(
                self.handle => *mut c_void, TRANSPOSED => c_int, PLAIN => c_int, n => c_int, n => c_int, n => c_int,
                &raw const one => *const f32,
                a.address() => u64, element => c_int, n => c_int,
                b.address() => u64, element => c_int, n => c_int,
                &raw const zero => *const f32,
                c.address() => u64, element => c_int, n => c_int,
                COMPUTE_IN_F32 => c_int, ANY_ALGORITHM => c_int,
            ))
        }?)
    }
}

impl Drop for Cublas<'_> {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own. The call fails only once the context is lost.
        let _ = unsafe { foreign!(self.library, cublasDestroy_v2(self.handle => *mut c_void)) };
    }
}
