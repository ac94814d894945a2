//! Safe handles on the driver, NVRTC, CUPTI and cuBLAS. All the unsafe code of `live` is below here.
//!
//! The driver is called through cudarc. The others are called in the very copy that `toolkit` found,
//! whereas cudarc would search for one again by name.
#![allow(unsafe_code)]

/// Calls a driver function. cudarc panics on a function that the driver lacks, so that is looked up first.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        static PRESENT: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
        let name = stringify!($function);
        if *PRESENT.get_or_init(|| $crate::live::cuda::status::driver_has(name)) {
            $crate::live::cuda::status::checked(name, cudarc::driver::sys::$function($($argument),*) as u32)
        } else {
            Err($crate::live::cuda::status::Status { call: name, code: None })
        }
    }};
}

/// Calls a library's function that returns 0 or an error's number. The caller vouches for the types.
macro_rules! foreign {
    ($library:expr, $function:ident($($argument:expr => $type:ty),* $(,)?)) => {
        match $library.get::<unsafe extern "C" fn($($type),*) -> u32>(stringify!($function)) {
            Ok(function) => $crate::live::cuda::status::checked(stringify!($function), function($($argument),*)),
            Err(_) => Err($crate::live::cuda::status::Status { call: stringify!($function), code: None }),
        }
    };
}

mod cublas;
mod cupti;
mod event;
mod gpu;
mod memory;
mod module;
mod nvrtc;
mod status;

pub use cublas::Cublas;
pub use cupti::Cupti;
pub use event::Event;
pub use gpu::{Card, Entry, Gpu};
pub use memory::{Memory, Span};
pub use module::{Function, Geometry, Module, Resources};
pub use nvrtc::Nvrtc;

/// Ends the process without running exit handlers, in which the driver may wait for a kernel that never ends.
pub fn abandon_process() -> ! {
    // SAFETY: `_exit` takes no pointers, and does not return.
    unsafe { libc::_exit(0) }
}
