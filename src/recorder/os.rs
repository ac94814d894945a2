//! The few calls into the C library that `std` does not cover.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};

/// glibc's `sigset_t`.
type SignalSet = [u64; 16];

const RTLD_NOW: c_int = 2;
const SIG_SETMASK: c_int = 2;
const RLIMIT_FSIZE: c_int = 1;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: *const c_void, info: *mut [*const c_char; 4]) -> c_int;
    fn dlerror() -> *const c_char;
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn pthread_atfork(
        before: Option<extern "C" fn()>,
        parent: Option<extern "C" fn()>,
        child: extern "C" fn(),
    ) -> c_int;
    pub safe fn calloc(count: usize, size: usize) -> *mut u8;
    pub fn free(memory: *mut u8);
}

/// The bytes of a C string; none for a null pointer.
///
/// # Safety
/// `text` must be null or point to a terminated string that outlives the result.
pub unsafe fn c_text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// A shared library that is never closed.
pub struct Library(*mut c_void);

impl Library {
    pub fn open(path: &str) -> Result<Self, String> {
        let path = CString::new(path).map_err(|error| error.to_string())?;
        // SAFETY: `path` is a C string, and dlerror's text is copied before the next call into the loader.
        unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            if library.is_null() {
                Err(String::from_utf8_lossy(c_text(dlerror())).into_owned())
            } else {
                Ok(Self(library))
            }
        }
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function of that name.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            let address = dlsym(self.0, name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

/// Whether `address` lies in the shared library with this file name.
pub fn is_in_library(address: *const c_void, name: &[u8]) -> bool {
    let mut info = [std::ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, of which the first is the library's path or stays null.
    unsafe {
        dladdr(address, &mut info);
        let [path, ..] = info;
        c_text(path).ends_with(name)
    }
}

pub fn thread_id() -> u64 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as u64 }
}

pub fn unix_ns() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

/// Writing past this size would raise SIGXFSZ, which kills.
pub fn file_size_limit() -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: on 64-bit Linux `struct rlimit` is two 64-bit numbers.
    unsafe { getrlimit(RLIMIT_FSIZE, &mut limits) };
    let [soft, _] = limits;
    soft
}

/// Starts a thread to which no signal is delivered, so that all go to the target's own.
pub fn spawn_without_signals(work: impl FnOnce() + Send + 'static) {
    let (all, mut before): (SignalSet, SignalSet) = ([u64::MAX; 16], [0; 16]);
    // SAFETY: both sets have the size of `sigset_t`. A new thread inherits the mask.
    unsafe { pthread_sigmask(SIG_SETMASK, &all, &mut before) };
    // Without the thread, records still arrive when a buffer fills and at exit.
    drop(std::thread::Builder::new().name("dbg-gpu-flush".to_owned()).spawn(work));
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, std::ptr::null_mut()) };
}
