//! The few calls into the C library that `std` does not cover.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_long, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

/// glibc's `sigset_t`.
type SignalSet = [u64; 16];

const RTLD_LAZY: c_int = 1;
const RTLD_NOW: c_int = 2;
const RTLD_NOLOAD: c_int = 4;
const REAL_TIME: c_int = 0;
const BAD_ADDRESS: i32 = 14;
const LOADED_SEGMENT: u32 = 1;
const SIG_SETMASK: c_int = 2;
const RLIMIT_FSIZE: c_int = 1;
const SYS_GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };

/// `struct iovec`
#[repr(C)]
struct Span {
    address: usize,
    length: usize,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Loaded {
    pub base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`
#[repr(C)]
struct Segment {
    kind: u32,
    flags_and_offset: [u32; 3],
    address: usize,
    physical_address_and_file_size: [usize; 2],
    size: usize,
    alignment: usize,
}

struct Search {
    address: usize,
    found: Option<Loaded>,
}

#[link(name = "dl")]
unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn pthread_sigmask(how: c_int, set: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn process_vm_readv(
        pid: u32,
        to: &Span,
        to_count: usize,
        from: &Span,
        from_count: usize,
        flags: usize,
    ) -> isize;
    fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    #[allow(improper_ctypes, reason = "the loader only passes the search on")]
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Loaded, usize, &mut Search) -> c_int,
        search: &mut Search,
    ) -> c_int;
    fn pthread_key_create(key: *mut u32, destructor: unsafe extern "C" fn(*const ())) -> c_int;
    fn pthread_setspecific(key: u32, value: *const ()) -> c_int;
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

    /// A library that the target has loaded already.
    pub fn mapped(name: &CStr) -> Option<Self> {
        // SAFETY: the name is a C string, and nothing is loaded.
        let library = unsafe { dlopen(name.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) };
        (!library.is_null()).then_some(Self(library))
    }

    /// The program, with the libraries whose symbols are open to all.
    pub fn process() -> Option<Self> {
        // SAFETY: a null path means that.
        let library = unsafe { dlopen(std::ptr::null(), RTLD_LAZY) };
        (!library.is_null()).then_some(Self(library))
    }

    /// # Safety
    /// `F` must be the type of a pointer to the function of that name, or `usize` for its address.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the handle is open, and the caller vouches for the type.
        unsafe {
            let address = dlsym(self.0, name.as_ptr());
            (!address.is_null()).then(|| std::mem::transmute_copy(&address))
        }
    }
}

pub fn thread_id() -> u64 {
    // SAFETY: gettid takes no arguments and cannot fail.
    unsafe { syscall(SYS_GETTID) as u64 }
}

pub fn unix_ns() -> u64 {
    clock(REAL_TIME).unwrap_or(0)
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
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) {
    let all: SignalSet = [u64::MAX; 16];
    let mut before: SignalSet = [0; 16];
    // SAFETY: both sets have the size of `sigset_t`. A new thread inherits the mask.
    unsafe { pthread_sigmask(SIG_SETMASK, &all, &mut before) };
    // The recorder works without its threads: records still arrive when a buffer fills and at exit.
    drop(std::thread::Builder::new().name(name.to_owned()).spawn(work));
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &before, std::ptr::null_mut()) };
}

/// The processor time of a thread of this process, or `None` if it has ended.
pub fn cpu_time(thread: u64) -> Option<u64> {
    // How Linux makes a clock's id from a thread's.
    clock(!(thread as c_int) << 3 | 6)
}

#[inline]
fn clock(clock: c_int) -> Option<u64> {
    let mut time = [0; 2];
    // SAFETY: on 64-bit Linux `struct timespec` is two 64-bit numbers.
    let status = unsafe { clock_gettime(clock, &mut time) };
    let [seconds, ns] = time;
    (status == 0).then(|| seconds * 1_000_000_000 + ns)
}

/// Copies from any address, and returns whether all of it could be read.
pub fn read_own_memory(address: usize, bytes: &mut [u8]) -> bool {
    let length = bytes.len();
    let to = Span { address: bytes.as_mut_ptr() as usize, length };
    // SAFETY: the kernel checks the source, and the target is ours.
    let count = unsafe { process_vm_readv(std::process::id(), &to, 1, &Span { address, length }, 1, 0) };
    if count >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(BAD_ADDRESS) {
        return count == length as isize;
    }
    // Some containers forbid that call.
    std::fs::File::open("/proc/self/mem").and_then(|file| file.read_exact_at(bytes, address as u64)).is_ok()
}

impl Loaded {
    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: the loader's description lives as long as the file is loaded.
        let all = unsafe { std::slice::from_raw_parts(self.segments, self.segment_count.into()) };
        all.iter().filter(move |own| own.kind == kind).map(|own| {
            let start = self.base.wrapping_add(own.address);
            start..start.wrapping_add(own.size)
        })
    }

    /// Where its segment of this kind lies in memory.
    pub fn segment(&self, kind: u32) -> Option<Range<usize>> {
        self.segments(kind).next()
    }
}

/// The loaded file that holds an address. The result is good while something keeps that address in use.
pub fn loaded_at(address: usize) -> Option<Loaded> {
    extern "C" fn visit(file: &Loaded, _: usize, search: &mut Search) -> c_int {
        let holds = file.segments(LOADED_SEGMENT).any(|segment| segment.contains(&search.address));
        search.found = holds.then_some(*file);
        holds.into()
    }
    let mut search = Search { address, found: None };
    // SAFETY: `visit` has the signature that the loader calls, and gets the search that is passed here.
    unsafe { dl_iterate_phdr(visit, &mut search) };
    search.found
}

/// The path of the loaded file that holds an address on our stack, and what the file's own tables call that address.
pub fn file_at(address: usize) -> Option<(Vec<u8>, usize)> {
    let file = loaded_at(address)?;
    // SAFETY: a file whose code is running stays loaded.
    let path = unsafe { c_text(file.path) };
    let within = address.wrapping_sub(file.base);
    let path =
        if path.is_empty() { std::env::current_exe() } else { std::path::absolute(OsStr::from_bytes(path)) };
    Some((path.ok()?.into_os_string().into_encoded_bytes(), within))
}

/// Calls a function when a thread ends, after the destructors of its thread-local variables.
pub struct AtThreadEnd(Option<u32>);

impl AtThreadEnd {
    pub fn new(function: unsafe extern "C" fn(*const ())) -> Self {
        let mut key = 0;
        // SAFETY: the pointer is to a live local, and this library is never unloaded.
        Self((unsafe { pthread_key_create(&mut key, function) } == 0).then_some(key))
    }

    /// Sets the function's argument for the calling thread.
    pub fn pass(&self, value: *const ()) {
        if let Some(key) = self.0 {
            // SAFETY: the key was made in `new`.
            unsafe { pthread_setspecific(key, value) };
        }
    }
}
