//! Receives NVTX ranges directly, and not through CUPTI. NVTX may start before CUDA does, which is
//! too early to choose a libcupti; and CUPTI would keep every range's name for good.

use crate::format::tag;
use crate::os::{c_text, file_at};
use crate::recorder::Recorder;
use crate::{guarded, native, nccl};
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub type GetExportTable = unsafe extern "C" fn(u32) -> *const Callbacks;

#[repr(C)]
pub struct Callbacks {
    size: usize,
    get_module_table: unsafe extern "C" fn(u32, *mut *mut *mut *const c_void, *mut u32) -> c_int,
}

/// The start of `nvtxExtModuleInfo_t`.
#[repr(C)]
pub struct Extension {
    version_and_size: [u16; 2],
    module: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut *const c_void,
}

/// The start of `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    other_fields: [u64; 2],
    payload_type: u32,
    payload_count: u32,
    payload: u64,
    message_type: u32,
    message: *const c_void,
}

const CALLBACKS_TABLE: u32 = 1;
const CORE_MODULE: u32 = 1;
const DOMAIN_MODULE: u32 = 5;
const PAYLOAD_EXTENSION: u16 = 2;
/// The type of a payload that is the address of `nvtxPayloadData_t`s.
const EXTENDED_PAYLOAD: u32 = 0xDFBD_0009;
/// PyTorch's operators get a stack of their own. Where it fails to record an operator's shapes it pops without
/// having pushed, which must not close the program's ranges. A real domain is 0 or an address.
const OPERATOR_DOMAIN: u64 = 1;
const OPERATOR_LIBRARY: &[u8] = b"/libtorch_cuda.so";
/// Up to PyTorch 2.1, its operators and the program's ranges both come through this library.
const SHARED_LIBRARY: &[u8] = b"/libnvToolsExt";
const OPERATOR_MARK: &[u8] = b", op_id = ";
/// Set in the id of a range whose start was not recorded.
const UNRECORDED: u64 = 1 << 63;

static RANGE_IDS: AtomicU64 = AtomicU64::new(1);

#[derive(Clone, Copy, Default)]
struct Open {
    is_recorded: bool,
    is_operator: bool,
}

thread_local! {
    /// For each domain, the ranges that this thread has open.
    static OPEN: RefCell<BTreeMap<u64, Vec<Open>>> = const { RefCell::new(BTreeMap::new()) };
}

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|own| own == part)
}

/// One way in which NVTX passes a name.
trait Name: Copy {
    /// # Safety
    /// `self` must be an argument of the NVTX call that is running.
    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]>;

    /// The address of the payload that comes with the name.
    ///
    /// # Safety
    /// As for `bytes`.
    unsafe fn payload(self) -> Option<usize> {
        None
    }
}

impl Name for *const c_char {
    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: NVTX's narrow names are C strings.
        unsafe { c_text(self) }.into()
    }
}

impl Name for *const u32 {
    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: NVTX's wide names are terminated strings of wchar_t, which is UTF-32 on Linux.
        let codes = (0..)
            .take_while(|_| !self.is_null())
            .map(|at| unsafe { *self.add(at) })
            .take_while(|code| *code != 0);
        codes.map(|code| char::from_u32(code).unwrap_or('?')).collect::<String>().into_bytes().into()
    }
}

impl Name for *const Attributes {
    unsafe fn bytes<'a>(self) -> Cow<'a, [u8]> {
        // SAFETY: the type says what the message is. A registered string's handle is the C string that `register` made.
        unsafe {
            match self.as_ref().map(|attributes| (attributes.message_type, attributes.message)) {
                Some((1 | 3, text)) => text.cast::<c_char>().bytes(),
                Some((2, text)) => text.cast::<u32>().bytes(),
                _ => Cow::Borrowed(b""),
            }
        }
    }

    unsafe fn payload(self) -> Option<usize> {
        // SAFETY: the attributes live as long as the call.
        let attributes = unsafe { self.as_ref() }?;
        let has_payload = attributes.payload_type == EXTENDED_PAYLOAD && attributes.payload_count > 0;
        has_payload.then_some(attributes.payload as usize)
    }
}

unsafe extern "C" fn domain_push<N: Name>(domain: u64, name: N) -> c_int {
    guarded(0, || {
        let recorder = Recorder::get()?;
        let is_recorded = recorder.is_recording();
        let mut is_operator = false;
        if is_recorded {
            // SAFETY: `name` is this call's argument.
            let name = unsafe { name.bytes() };
            is_operator = domain == 0 && contains(&name, OPERATOR_MARK);
            recorder.mark(tag::PUSH, domain, &name);
        }
        if nccl::is_domain(domain)
            // SAFETY: `name` is this call's argument.
            && let Some(payload) = unsafe { name.payload() }
        {
            nccl::record(recorder, payload, is_recorded);
        }
        open(domain, Open { is_recorded, is_operator })
    })
}

/// Returns the new range's depth.
fn open(domain: u64, range: Open) -> Option<c_int> {
    let depth = OPEN.try_with(|open| {
        let mut open = open.try_borrow_mut().ok()?;
        let stack = open.entry(domain).or_default();
        stack.push(range);
        Some(stack.len() as c_int - 1)
    });
    depth.ok()?
}

extern "C" fn domain_pop(domain: u64) -> c_int {
    guarded(-1, || {
        let popped = OPEN.try_with(|open| {
            let mut open = open.try_borrow_mut().ok()?;
            let stack = open.get_mut(&domain)?;
            Some((stack.pop()?, stack.len() as c_int))
        });
        let Some((range, depth)) = popped.ok()? else {
            Recorder::get().filter(|recorder| recorder.is_recording())?.mark(tag::STRAY_POP, domain, b"");
            return None;
        };
        if range.is_recorded {
            Recorder::get()?.mark(tag::POP, domain, b"");
        }
        Some(depth)
    })
}

unsafe extern "C" fn start<N: Name>(name: N) -> u64 {
    guarded(UNRECORDED, || {
        let recorder = Recorder::get().filter(|recorder| recorder.is_recording())?;
        let id = RANGE_IDS.fetch_add(1, Relaxed);
        // SAFETY: `name` is this call's argument.
        recorder.mark(tag::RANGE_START, id, &unsafe { name.bytes() });
        Some(id)
    })
}

extern "C" fn end(id: u64) {
    if id & UNRECORDED == 0 {
        guarded((), || Recorder::get().map(|recorder| recorder.mark(tag::RANGE_END, id, b"")));
    }
}

unsafe extern "C" fn push<const DOMAIN: u64, N: Name>(name: N) -> c_int {
    // SAFETY: the same call, in what stands for the default domain.
    unsafe { domain_push(DOMAIN, name) }
}

extern "C" fn pop<const DOMAIN: u64>() -> c_int {
    domain_pop(DOMAIN)
}

/// For `SHARED_LIBRARY`. Finding the caller is slow, so it is done only if one of the program's ranges is at stake.
extern "C" fn shared_pop() -> c_int {
    let is_stray = guarded(false, || {
        let innermost = OPEN.try_with(|open| open.try_borrow().ok()?.get(&0)?.last().copied()).ok()??;
        if !innermost.is_recorded || innermost.is_operator {
            return None;
        }
        let mut callers = native::callers();
        let own = callers.next()?;
        let caller = callers.find(|file| *file != own && !contains(file, SHARED_LIBRARY))?;
        // Where the call is its function's last, only the frame of PyTorch's profiler is left.
        Some(caller.ends_with(OPERATOR_LIBRARY) || caller.ends_with(b"/libtorch_cpu.so"))
    });
    domain_pop(if is_stray { OPERATOR_DOMAIN } else { 0 })
}

unsafe extern "C" fn domain_start<N: Name>(_domain: u64, name: N) -> u64 {
    // SAFETY: the same call; ids are unique across domains.
    unsafe { start(name) }
}

extern "C" fn domain_end(_domain: u64, id: u64) {
    end(id);
}

/// The handle of a string or a domain is its name as a C string, kept once for the life of the process.
unsafe fn keep<N: Name>(name: N) -> *const c_char {
    guarded(std::ptr::null(), || {
        // SAFETY: `name` is this call's argument.
        Some(Recorder::get()?.keep(CString::new(unsafe { name.bytes() }).ok()?))
    })
}

unsafe extern "C" fn create_domain<N: Name>(name: N) -> *const c_char {
    // SAFETY: `name` is this call's argument.
    unsafe {
        let handle = keep(name);
        if c_text(handle) == nccl::DOMAIN_NAME {
            nccl::set_domain(handle as u64);
        }
        handle
    }
}

unsafe extern "C" fn register<N: Name>(_domain: u64, name: N) -> *const c_char {
    // SAFETY: `name` is this call's argument.
    unsafe { keep(name) }
}

extern "C" fn register_schema(domain: u64, schema: usize) -> u64 {
    guarded(nccl::NO_SCHEMA, || if nccl::is_domain(domain) { nccl::register(schema) } else { None })
}

/// Its name is inside a payload, which is not decoded. It is still counted, so that its pop closes no other range.
extern "C" fn push_with_payload(domain: u64, _payloads: *const c_void, _count: usize) -> c_int {
    guarded(0, || open(domain, Open::default()))
}

/// NCCL knows a new communicator's id only when its range ends.
extern "C" fn pop_with_payload(domain: u64, payloads: usize, count: usize) -> c_int {
    if nccl::is_domain(domain) && count > 0 {
        guarded((), || nccl::record(Recorder::get()?, payloads, false));
    }
    domain_pop(domain)
}

extern "C" fn start_with_payload(_domain: u64, _payloads: *const c_void, _count: usize) -> u64 {
    UNRECORDED
}

extern "C" fn end_with_payload(_domain: u64, id: u64, _payloads: *const c_void, _count: usize) {
    end(id);
}

/// The Python package `nvtx` asks this, and drops every range of a domain that is not enabled.
extern "C" fn is_domain_enabled(_domain: u64) -> u8 {
    1
}

macro_rules! by_id {
    ($($id:literal => $function:expr),+) => { &[$(($id, $function as *const c_void)),+][..] };
}

/// Puts our functions into one copy of NVTX. It makes no-ops of those that are left out.
///
/// # Safety
/// `export_table` must be NVTX's `GetExportTable`.
pub unsafe fn attach(export_table: GetExportTable) -> Option<()> {
    let file = file_at(export_table as usize).map(|(path, _)| path).unwrap_or_default();
    let is_shared = contains(&file, SHARED_LIBRARY);
    // SAFETY: the caller's promise is passed on.
    unsafe {
        if file.ends_with(OPERATOR_LIBRARY) {
            attach_with::<OPERATOR_DOMAIN>(export_table, pop::<OPERATOR_DOMAIN>)
        } else {
            attach_with::<0>(export_table, if is_shared { shared_pop } else { pop::<0> })
        }
    }
}

/// # Safety
/// As for `attach`.
unsafe fn attach_with<const DOMAIN: u64>(
    export_table: GetExportTable,
    pop: extern "C" fn() -> c_int,
) -> Option<()> {
    type Narrow = *const c_char;
    type Wide = *const u32;
    type Full = *const Attributes;
    let core = by_id![
        4 => start::<Full>, 5 => start::<Narrow>, 6 => start::<Wide>, 7 => end,
        8 => push::<DOMAIN, Full>, 9 => push::<DOMAIN, Narrow>, 10 => push::<DOMAIN, Wide>, 11 => pop
    ];
    let domains = by_id![
        2 => domain_start::<Full>, 3 => domain_end, 4 => domain_push::<Full>, 5 => domain_pop, 10 => register::<Narrow>,
        11 => register::<Wide>, 12 => create_domain::<Narrow>, 13 => create_domain::<Wide>
    ];
    // SAFETY: a module's table holds, for each id up to `last`, null or the address of NVTX's pointer to that function.
    unsafe {
        let callbacks = export_table(CALLBACKS_TABLE).as_ref()?;
        for (module, functions) in [(CORE_MODULE, core), (DOMAIN_MODULE, domains)] {
            let mut table = std::ptr::null_mut();
            let mut last = 0;
            if (callbacks.get_module_table)(module, &mut table, &mut last) == 0 || table.is_null() {
                continue;
            }
            for (id, function) in functions.iter().filter(|(id, _)| *id <= last as usize) {
                if let Some(slot) = (*table.add(*id)).as_mut() {
                    *slot = *function;
                }
            }
        }
    }
    Some(())
}

/// A range that opens with a plain call may close with one of the payload extension, as NCCL's do.
///
/// # Safety
/// `extension` must be what NVTX passes to `InitializeInjectionNvtxExtension`.
pub unsafe fn attach_extension(extension: *const Extension) -> Option<()> {
    let functions = by_id![
        0 => register_schema, 3 => push_with_payload, 4 => pop_with_payload, 5 => start_with_payload,
        6 => end_with_payload, 7 => is_domain_enabled
    ];
    // SAFETY: the extension has `segment_count` segments, and each has `slot_count` pointers to fill.
    unsafe {
        let payloads =
            extension.as_ref().filter(|own| own.module == PAYLOAD_EXTENSION && own.segment_count > 0)?;
        let segment = payloads.segments.as_ref()?;
        for (id, function) in functions.iter().filter(|(id, _)| *id < segment.slot_count) {
            *segment.slots.add(*id) = *function;
        }
    }
    Some(())
}
