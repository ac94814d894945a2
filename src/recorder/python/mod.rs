//! The CPython in this process, if there is one whose layout is known.
//!
//! Stacks are read without the GIL: a thread's own frames cannot change while it is in a call to C. The layout is
//! trusted only after a whole stack was read with it through the kernel, and every frame had a code object.

mod collections;
mod frames;
mod gil;
mod layouts;
mod modules;
mod text;

pub use collections::watch_collections;
pub use frames::Span;

use crate::format::{lack, tag};
use crate::os::{Library, c_text};
use crate::peek::{Direct, Guarded, Peek};
use crate::recorder::Recorder;
use crate::{guarded, locked};
use layouts::{CLASS_DEALLOC, LAYOUTS, Layout};
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};

/// An error is the version of a Python that cannot be read.
static PYTHON: OnceLock<Option<Result<Python, String>>> = OnceLock::new();
static PLAIN_DEALLOC: OnceLock<Dealloc> = OnceLock::new();

type Dealloc = unsafe extern "C" fn(usize);

pub struct Python {
    layout: &'static Layout,
    api: gil::Api,
    this_thread: extern "C" fn() -> usize,
    is_finalizing: extern "C" fn() -> c_int,
    code_class: usize,
    is_trusted: AtomicBool,
    is_refuted: AtomicBool,
    /// The code of `torch.nn.Module.__call__`, once it has been seen. Its first local is the module.
    module_call: AtomicUsize,
    /// How many code objects have been freed.
    freed: AtomicU64,
}

fn minor_version(version: &str) -> Option<u32> {
    version.strip_prefix("3.")?.split('.').next()?.parse().ok()
}

/// A code object's address may be used again for other code, so what is known under it must go.
unsafe extern "C" fn dealloc_code(code: usize) {
    guarded((), || {
        let python = Python::get()?;
        let recorder = Recorder::existing()?;
        let mut sites = locked(&recorder.sites);
        python.freed.fetch_add(1, SeqCst);
        let _ = python.module_call.compare_exchange(code, 0, Relaxed, Relaxed);
        sites.codes.remove(&code).map(|_| recorder.forget_stacks())
    });
    if let Some(plain) = PLAIN_DEALLOC.get() {
        // SAFETY: this is the call that Python meant to make.
        unsafe { plain(code) };
    }
}

impl Python {
    fn load(process: &Library, version: &str) -> Option<Self> {
        // SAFETY: each type is that function's signature in Python.h, with addresses for pointers.
        let python = unsafe {
            let is_free_threaded = process.function::<usize>(c"_Py_DecRefShared").is_some();
            if is_free_threaded {
                return None;
            }
            Self {
                layout: LAYOUTS.iter().find(|layout| Some(layout.minor) == minor_version(version))?,
                api: gil::Api::load(process)?,
                this_thread: process.function(c"PyGILState_GetThisThreadState")?,
                is_finalizing: process
                    .function(c"Py_IsFinalizing")
                    .or(process.function(c"_Py_IsFinalizing"))?,
                code_class: process.function(c"PyCode_Type")?,
                is_trusted: false.into(),
                is_refuted: false.into(),
                module_call: 0.into(),
                freed: 0.into(),
            }
        };
        // A build with longer object headers has something else here.
        if text::class_name(python.code_class)? != b"code" {
            return None;
        }
        // SAFETY: a type object is writable, and has its deallocator here. Ours does the same work in the end.
        unsafe {
            let slot = (python.code_class + CLASS_DEALLOC) as *mut Dealloc;
            PLAIN_DEALLOC.get_or_init(|| slot.read());
            AtomicUsize::from_ptr(slot.cast()).store(dealloc_code as *const () as usize, SeqCst);
        }
        Some(python)
    }

    fn search() -> Option<Result<Self, String>> {
        let process = Library::process()?;
        // SAFETY: both have these signatures, and the version is a static string.
        let version = unsafe {
            let is_initialized: extern "C" fn() -> c_int = process.function(c"Py_IsInitialized")?;
            let version: extern "C" fn() -> *const c_char = process.function(c"Py_GetVersion")?;
            if is_initialized() == 0 {
                return None;
            }
            String::from_utf8_lossy(c_text(version()))
        };
        let number = version.split(' ').next().unwrap_or_default();
        let build = if version.contains("free-threading") { " (free-threaded)" } else { "" };
        Some(Self::load(&process, &version).ok_or_else(|| format!("{number}{build}")))
    }

    /// Looks for Python, and says in the spool what was found.
    pub fn announce(recorder: &Recorder) {
        match PYTHON.get_or_init(Self::search) {
            Some(Ok(python)) => {
                let folder = std::env::current_dir().unwrap_or_default();
                recorder.write(
                    tag::PYTHON,
                    &[python.layout.minor.into()],
                    folder.as_os_str().as_encoded_bytes(),
                );
            }
            Some(Err(version)) => recorder.write(tag::LACKING, &[lack::STACKS], version.as_bytes()),
            None => {}
        }
    }

    /// `None` also while Python shuts down, when it frees the state of threads that still run.
    pub fn get() -> Option<&'static Self> {
        let python = PYTHON.get()?.as_ref()?.as_ref().ok()?;
        let is_usable = (python.is_finalizing)() == 0 && !python.is_refuted.load(Relaxed);
        is_usable.then_some(python)
    }

    /// Whether the process runs a Python, be it one that can be read or not.
    pub fn is_present() -> bool {
        PYTHON.get().is_some_and(Option::is_some)
    }

    /// The calling thread's state, or 0 if it has never run Python.
    pub fn this_thread(&self) -> usize {
        (self.this_thread)()
    }

    /// A thread's innermost frame, or 0.
    pub fn top_frame(&self, memory: &mut impl Peek, thread: usize) -> Option<usize> {
        if thread == 0 {
            return Some(0);
        }
        let top = memory.word(thread + self.layout.thread_frame)?;
        self.layout.c_frame.map_or(Some(top), |offset| memory.word(top.wrapping_add(offset)))
    }

    /// `thread` must be the calling thread's state.
    pub fn own_frame(&self, thread: usize) -> usize {
        let frame = if self.is_trusted.load(Relaxed) {
            // SAFETY: the layout was checked, and only this thread changes its state.
            self.top_frame(&mut unsafe { Direct::new() }, thread)
        } else {
            self.top_frame(&mut Guarded::default(), thread)
        };
        frame.unwrap_or(0)
    }
}
