//! PyTorch's tensors on the GPU.
//!
//! Its caching allocator reports each block, and each request that it cannot meet, to two functions that serve
//! PyTorch's profiler. We step into those calls and pass them on. Their names state their arguments, so nothing is read
//! from PyTorch's objects. Each report also has the allocator's own total, which must be ours, or we stop.

use crate::doze::{self, Missed};
use crate::format::{lack, tag};
use crate::hash::Mixer;
use crate::ledger::{self, Call, Ledger};
use crate::os::{self, Library};
use crate::recorder::Recorder;
use crate::{guarded, imports, locked, thread};
use std::ffi::CStr;
use std::hash::BuildHasherDefault;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

const ALLOCATOR: &CStr = c"libc10_cuda.so";
/// A variable of that library, by which to find where it lies.
const ALLOCATOR_VARIABLE: &CStr = c"_ZN3c104cuda20CUDACachingAllocator9allocatorE";
const REPORT_BLOCK: &CStr = c"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
const REPORT_REFUSAL: &CStr = c"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
/// `c10::DeviceType::CUDA`
const CUDA: u8 = 1;
/// Between takes a tensor must cost next to nothing. Only this many get a stack: the weights and the first steps.
const MOST_EARLY_STACKS: u32 = 100_000;

/// A `c10::Device` is a type and an index, a byte each, and comes in one register. We pass all of that on.
type Device = usize;
/// The profiler's side may throw, and its exception must get past us.
type ReportBlock = unsafe extern "C-unwind" fn(usize, i64, u64, u64, Device);
type ReportRefusal = unsafe extern "C-unwind" fn(i64, u64, u64, Device);

static PLAIN_BLOCK: OnceLock<ReportBlock> = OnceLock::new();
static PLAIN_REFUSAL: OnceLock<ReportRefusal> = OnceLock::new();
/// Whether the calls come to us. It is set once the allocator's library has been found.
static IS_ATTACHED: OnceLock<bool> = OnceLock::new();

type Books = Ledger<BuildHasherDefault<Mixer>>;

#[derive(Default)]
struct State {
    /// By the device's index.
    ledgers: Vec<Option<Books>>,
    is_refuted: bool,
}

#[derive(Default)]
pub struct Tensors {
    state: Mutex<State>,
    /// The stacks that were read while nobody listened.
    early_stacks: AtomicU32,
}

/// The allocator's own figures for a device.
struct Totals {
    device: Device,
    /// Without the block that is reported.
    bytes_before: Option<u64>,
    reserved_bytes: u64,
}

fn write_notes(recorder: &Recorder, device: usize, ledger: &mut Books) {
    for note in ledger.notes.drain(..) {
        recorder.note(tag::TENSORS, &[&[device as u64][..], &note.to_fields()].concat(), b"");
    }
}

fn catch_up(device: usize, ledger: &mut Books) {
    if let Some(missed) = doze::take_missed(device) {
        ledger.correct(missed.bytes);
        ledger.set_reserved(missed.reserved_bytes);
    }
}

impl Tensors {
    fn enter(
        &self,
        recorder: &Recorder,
        call: Call,
        totals: Totals,
        change: impl FnOnce(&mut Books),
    ) -> Option<()> {
        let mut state = locked(&self.state);
        if state.is_refuted {
            return None;
        }
        let [kind, index, ..] = totals.device.to_le_bytes();
        let index = usize::from(index);
        if state.ledgers.len() <= index {
            state.ledgers.resize_with(index + 1, || None);
        }
        let ledger = state.ledgers.get_mut(index)?.get_or_insert_with(|| {
            // There is something before the first report only if we came late.
            let mut ledger = Books::default();
            if let Some(earlier @ 1..) = totals.bytes_before {
                ledger.allocate(
                    Call { time: recorder.now().cast_signed(), ..call },
                    ledger::NO_ADDRESS,
                    earlier,
                );
            }
            ledger
        });
        catch_up(index, ledger);
        if kind != CUDA || totals.bytes_before != Some(ledger.bytes()) {
            *state = State { ledgers: Vec::new(), is_refuted: true };
            recorder.note(tag::LACKING, &[lack::TENSOR_TOTALS], b"");
            return None;
        }
        ledger.set_reserved(totals.reserved_bytes);
        change(ledger);
        write_notes(recorder, index, ledger);
        Some(())
    }

    fn for_each(&self, recorder: &Recorder, work: impl Fn(&mut Books)) {
        for (device, ledger) in locked(&self.state).ledgers.iter_mut().enumerate() {
            if let Some(ledger) = ledger {
                catch_up(device, ledger);
                work(ledger);
                write_notes(recorder, device, ledger);
            }
        }
    }

    pub fn sum_up(&self, recorder: &Recorder) {
        self.for_each(recorder, Books::sum_up);
    }

    /// On standby, once no more tensors get a stack.
    pub fn doze_if_idle(&self, recorder: &Recorder) {
        if !recorder.is_listening() && self.early_stacks.load(Relaxed) >= MOST_EARLY_STACKS {
            doze::renew(locked(&self.state).ledgers.iter().flatten().flat_map(Books::addresses));
        }
    }

    pub fn look_closer(&self, recorder: &Recorder) {
        self.for_each(recorder, Books::look_closer);
    }

    /// A take has a peak of its own.
    pub fn start_over(&self, recorder: &Recorder) {
        doze::end();
        let time = recorder.now().cast_signed();
        self.for_each(recorder, |ledger| ledger.start_over(time));
    }

    /// At the end of the run or the take. Says why a process that can have tensors has none, if that is our doing.
    pub fn finish(&self, recorder: &Recorder) {
        self.for_each(recorder, Books::finish);
        let is_heard = match IS_ATTACHED.get() {
            Some(is_attached) => *is_attached && !setting().contains("backend:cudaMallocAsync"),
            None => Library::mapped(ALLOCATOR).is_none(),
        };
        if !is_heard && locked(&self.state).ledgers.is_empty() {
            recorder.note(tag::LACKING, &[lack::TENSOR_REPORTS], b"");
        }
    }
}

/// The site has no operators: they are heard only now and then, and a tensor's site must be the same in every step.
fn this_call(recorder: &'static Recorder) -> Call {
    let early = &recorder.tensors.early_stacks;
    let count_one = |count| (count < MOST_EARLY_STACKS).then_some(count + 1);
    let wants_stack = recorder.is_listening() || early.fetch_update(Relaxed, Relaxed, count_one).is_ok();
    let time = recorder.now();
    let place = thread::with(recorder, |thread| {
        let site = if wants_stack { thread.stack_from(thread.frame()) } else { ledger::NO_SITE };
        if recorder.is_recording() {
            thread.pay(time);
        }
        (thread.shared.id, site)
    });
    let (caller, site) = place.unwrap_or_else(|| (os::thread_id(), ledger::NO_SITE));
    Call { time: time.cast_signed(), caller, site }
}

#[inline(never)]
fn enter_block(address: u64, change: i64, totals: Totals) -> Option<()> {
    let recorder = Recorder::existing()?;
    let call = if change > 0 { this_call(recorder) } else { Call::default() };
    recorder.tensors.enter(recorder, call, totals, |ledger| {
        if change <= 0 {
            return ledger.free(address, change.unsigned_abs());
        }
        ledger.allocate(call, address, change.unsigned_abs());
        // The doze began while this report waited for the lock.
        if doze::is_on() {
            doze::mark(address);
        }
    })
}

/// The allocator holds its device's lock, so the reports of a device come in order.
unsafe extern "C-unwind" fn on_block(
    address: usize,
    change: i64,
    total: u64,
    reserved_bytes: u64,
    device: Device,
) {
    let [_, index, ..] = device.to_le_bytes();
    if !doze::absorbs(index, address as u64, change <= 0, Missed { bytes: total, reserved_bytes }) {
        let bytes_before = total.checked_add_signed(change.saturating_neg());
        guarded((), || enter_block(address as u64, change, Totals { device, bytes_before, reserved_bytes }));
    }
    if let Some(plain) = PLAIN_BLOCK.get() {
        // SAFETY: this is the call that the allocator meant to make.
        unsafe { plain(address, change, total, reserved_bytes, device) };
    }
}

unsafe extern "C-unwind" fn on_refusal(bytes: i64, total: u64, reserved_bytes: u64, device: Device) {
    guarded((), || {
        let recorder = Recorder::existing()?;
        let totals = Totals { device, bytes_before: Some(total), reserved_bytes };
        let call = this_call(recorder);
        recorder.tensors.enter(recorder, call, totals, |ledger| ledger.refuse(call, bytes.unsigned_abs()))?;
        // The process may be about to end, and not by way of `exit`.
        recorder.write_pending();
        Some(())
    });
    if let Some(plain) = PLAIN_REFUSAL.get() {
        // SAFETY: this is the call that the allocator meant to make.
        unsafe { plain(bytes, total, reserved_bytes, device) };
    }
}

/// How the environment sets the allocator up, without spaces.
fn setting() -> String {
    let variables = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];
    variables.iter().find_map(|variable| std::env::var(variable).ok()).unwrap_or_default().replace(' ', "")
}

/// # Safety
/// `ours` must have the signature that `name` states, and `F` must be that.
unsafe fn step_into<F: Copy>(library: &Library, name: &CStr, plain: &OnceLock<F>, ours: F) -> Option<()> {
    // SAFETY: the caller's promise. A library that we have a handle of is never unloaded, and neither is this one.
    unsafe {
        let loaded = os::loaded_at(library.function(ALLOCATOR_VARIABLE)?)?;
        let slots = imports::slots(&loaded, name)?;
        let in_use = slots.iter().find_map(|slot| slot.function(&loaded));
        let address: usize =
            in_use.or_else(|| Library::process()?.function(name)).or_else(|| library.function(name))?;
        plain.get_or_init(|| std::mem::transmute_copy(&address));
        slots.iter().try_for_each(|slot| slot.set(std::mem::transmute_copy(&ours)))
    }
}

/// Starts to listen, if PyTorch is loaded. CUDA has been started by the program.
pub fn attach(recorder: &Recorder) {
    let Some(library) = Library::mapped(ALLOCATOR) else { return };
    IS_ATTACHED.get_or_init(|| {
        // SAFETY: the two have the arguments that the names state, and no result.
        let stepped = unsafe {
            step_into(&library, REPORT_BLOCK, &PLAIN_BLOCK, on_block)
                .and_then(|()| step_into(&library, REPORT_REFUSAL, &PLAIN_REFUSAL, on_refusal))
        };
        stepped.is_some()
    });
    if setting().contains("expandable_segments:True") {
        recorder.note(tag::EXPANDABLE, &[], b"");
    }
}
