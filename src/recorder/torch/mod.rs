//! PyTorch's operators, through the callbacks that its own profiler uses.
//!
//! Only exported functions are called. What has to be read from PyTorch's objects is found by `probe`, in the
//! running process, so no version's layout is assumed.

mod inputs;
mod probe;

pub use inputs::Inputs;

use crate::format::{lack, tag};
use crate::os::Library;
use crate::recorder::Recorder;
use crate::{guarded, locked, thread};
use std::ffi::c_char;
use std::sync::{Mutex, OnceLock};

/// The address of an `at::RecordFunction`, which lives as long as its operator runs.
pub type Record = usize;

const OPERATORS: usize = 0;
const AUTOGRAD_NODES: usize = 1;

static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
static LAYOUT: OnceLock<Option<probe::Layout>> = OnceLock::new();
static PROBE: Mutex<Option<probe::Probe>> = Mutex::new(None);

/// `at::RecordFunctionCallback`
#[repr(C)]
struct Callback {
    start: *const (),
    end: extern "C" fn(Record, usize),
    sampling_probability: f64,
    scopes: [bool; 10],
    needs_inputs: bool,
    needs_outputs: bool,
    needs_ids: bool,
    /// Zeros, in case the struct grows.
    spare: [u8; 35],
}

pub struct Functions {
    add_callback: unsafe extern "C" fn(Callback) -> u64,
    remove_callback: extern "C" fn(u64),
    name: unsafe extern "C" fn(Record) -> *const c_char,
    /// PyTorch's number for the calling thread.
    pub thread_number: extern "C" fn() -> u64,
    /// The number that the calling thread's next autograd node will get.
    pub next_node: extern "C" fn() -> u64,
}

/// What to do when an operator starts.
trait Start {
    fn start(record: Record) -> Option<()>;
}

/// A start callback returns a `std::unique_ptr`, which we leave empty. C++ passes a place for it: on x86-64 as a
/// first argument that is also returned.
#[cfg(not(target_arch = "aarch64"))]
unsafe extern "C" fn on_start<S: Start>(result: *mut usize, record: Record) -> *mut usize {
    guarded((), || S::start(record));
    // SAFETY: the caller made room for one pointer.
    unsafe { result.write(0) };
    result
}

/// On aarch64 the place is in x8.
#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn on_start<S: Start>() {
    extern "C" fn body<S: Start>(record: Record) {
        guarded((), || S::start(record));
    }
    std::arch::naked_asm!("str xzr, [x8]", "b {}", sym body::<S>)
}

impl Functions {
    fn load() -> Option<Self> {
        let library = Library::mapped(c"libtorch_cpu.so")?;
        // SAFETY: a mangled name states its function's arguments, and the results are as in PyTorch's headers.
        unsafe {
            Some(Self {
                add_callback: library.function(c"_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE")?,
                remove_callback: library.function(c"_ZN2at14removeCallbackEm")?,
                name: library.function(c"_ZNK2at14RecordFunction4nameEv")?,
                thread_number: library.function(c"_ZN2at14RecordFunction15currentThreadIdEv")?,
                next_node: library.function(c"_ZN2at15sequence_number4peekEv")?,
            })
        }
    }

    fn get() -> Option<&'static Self> {
        FUNCTIONS.get()?.as_ref()
    }

    fn add<S: Start>(&self, scope: usize, needs_inputs: bool) -> u64 {
        let callback = Callback {
            start: on_start::<S> as *const (),
            end: on_end,
            sampling_probability: 1.0,
            scopes: std::array::from_fn(|own| own == scope),
            needs_inputs,
            needs_outputs: false,
            needs_ids: false,
            spare: [0; 35],
        };
        // SAFETY: the struct is as PyTorch declares it, and this library is never unloaded.
        unsafe { (self.add_callback)(callback) }
    }
}

/// An operator or an autograd node that starts.
pub struct Started {
    pub record: Record,
    /// It lives as long as the record.
    pub name: *const c_char,
    pub inputs: Option<Inputs>,
    /// For an autograd node, its number and that of the thread that made it.
    pub node: Option<Node>,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub thread: u64,
    pub number: u64,
}

struct Operator<const SCOPE: usize, const HAS_INPUTS: bool>;

impl<const SCOPE: usize, const HAS_INPUTS: bool> Start for Operator<SCOPE, HAS_INPUTS> {
    fn start(record: Record) -> Option<()> {
        let recorder = Recorder::existing()?;
        let functions = Functions::get()?;
        let layout = LAYOUT.get()?.as_ref()?;
        // SAFETY: PyTorch passes a live record, with the layout that the probe found. Its inputs are valid
        // during this callback, since they were asked for.
        let started = unsafe {
            Started {
                record,
                name: (functions.name)(record),
                inputs: HAS_INPUTS.then(|| Inputs::of(layout, record)),
                node: (SCOPE == AUTOGRAD_NODES).then(|| Node {
                    thread: ((record + layout.forward_thread) as *const u64).read(),
                    number: ((record + layout.node_number) as *const u64).read(),
                }),
            }
        };
        thread::with(recorder, |thread| {
            let start = recorder.now();
            thread.start_operator(functions, started);
            thread.pay(start);
            thread.pay_for_report(HAS_INPUTS);
        })
    }
}

extern "C" fn on_end(record: Record, _context: usize) {
    guarded((), || {
        let recorder = Recorder::existing()?;
        let functions = Functions::get()?;
        let has_unnamed_modules = thread::with(recorder, |thread| thread.end_operator(functions, record))?;
        if has_unnamed_modules {
            crate::python::Python::get()?.name_modules(recorder);
        }
        Some(())
    });
}

/// How much PyTorch reports.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Watch {
    #[default]
    Nothing,
    /// Only the nodes of a backward pass.
    Nodes,
    Names,
    Inputs,
}

/// Our callbacks in PyTorch. An operator that is open when they change still ends with those that it began with.
#[derive(Default)]
pub struct Callbacks {
    watch: Watch,
    nodes: Option<u64>,
    operators: Option<u64>,
}

/// `None` unless the probe has succeeded.
pub fn functions() -> Option<&'static Functions> {
    LAYOUT.get()?.as_ref().and(Functions::get())
}

impl Callbacks {
    pub fn set(&mut self, watch: Watch) {
        let Some(functions) = functions() else { return };
        if std::mem::replace(&mut self.watch, watch) == watch {
            return;
        }
        let operators = match watch {
            Watch::Nothing | Watch::Nodes => None,
            Watch::Names => Some(functions.add::<Operator<OPERATORS, false>>(OPERATORS, false)),
            Watch::Inputs => Some(functions.add::<Operator<OPERATORS, true>>(OPERATORS, true)),
        };
        // For a moment both are in place, so that no operator is missed. A thread ignores a second start.
        let replaced = std::mem::replace(&mut self.operators, operators);
        let ended = self.nodes.take_if(|_| watch == Watch::Nothing);
        replaced.into_iter().chain(ended).for_each(|handle| (functions.remove_callback)(handle));
        if watch != Watch::Nothing {
            self.nodes.get_or_insert_with(|| {
                functions.add::<Operator<AUTOGRAD_NODES, false>>(AUTOGRAD_NODES, false)
            });
        }
    }
}

struct Probing<const SCOPE: usize>;

impl<const SCOPE: usize> Start for Probing<SCOPE> {
    fn start(record: Record) -> Option<()> {
        let functions = Functions::get()?;
        // SAFETY: PyTorch passes a live record.
        let name = unsafe { crate::os::c_text((functions.name)(record)) };
        locked(&PROBE).as_mut()?.observe(functions, record, name, SCOPE == AUTOGRAD_NODES)
    }
}

/// The Python hook makes the calls that `probe` describes between this and `end_probe`.
pub fn begin_probe() -> Option<()> {
    let functions = FUNCTIONS.get_or_init(Functions::load).as_ref()?;
    let handles = [
        functions.add::<Probing<OPERATORS>>(OPERATORS, true),
        functions.add::<Probing<AUTOGRAD_NODES>>(AUTOGRAD_NODES, true),
    ];
    *locked(&PROBE) = Some(probe::Probe::new(functions, handles));
    Some(())
}

pub fn end_probe() {
    let probe = locked(&PROBE).take();
    LAYOUT.get_or_init(|| {
        let probe = probe?;
        let functions = Functions::get()?;
        for handle in probe.handles {
            (functions.remove_callback)(handle);
        }
        probe.layout()
    });
}

/// Says in the spool why a process that runs PyTorch has no operators, if so.
pub fn report_lack(recorder: &Recorder) {
    if Library::mapped(c"libtorch_python.so").is_none() {
        return;
    }
    let lack = match LAYOUT.get() {
        Some(Some(_)) => return,
        Some(None) => lack::OPERATORS,
        None => lack::HOOK,
    };
    recorder.write(tag::LACKING, &[lack], b"");
}
