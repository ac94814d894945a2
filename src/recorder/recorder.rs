//! The recorder's state in one process, and its clock. `life`, `window` and `records` act on it.

use crate::activity::Encoder;
use crate::bells::Bells;
use crate::cupti::Cupti;
use crate::life::Life;
use crate::outlet::Outlet;
use crate::pace::Pace;
use crate::python::Python;
use crate::records::Pending;
use crate::sampler::Sampler;
use crate::settings::{Mode, Settings};
use crate::sites::Sites;
use crate::tensors::{self, Tensors};
use crate::thread::Shared;
use crate::torch::{Callbacks, Watch};
use crate::window::Window;
use crate::{locked, os};
use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once, OnceLock};

/// Null in a forked child, which must not touch its parent's locks, threads or CUPTI.
static RECORDER: AtomicPtr<Recorder> = AtomicPtr::new(std::ptr::null_mut());
static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);

pub struct Recorder {
    pub settings: Settings,
    pub outlet: Mutex<Outlet>,
    pub pending: Pending,
    pub encoder: Mutex<Encoder>,
    kept: Mutex<BTreeSet<CString>>,
    pub cupti: OnceLock<Cupti>,
    /// CUPTI keeps a buffer until all the work in it has ended.
    pub lent_buffers: AtomicI64,
    pub window: Window,
    has_own_clock: AtomicBool,
    pub life: Mutex<Life>,
    python: Once,
    pub sites: Mutex<Sites>,
    pub threads: Mutex<Vec<Arc<Shared>>>,
    /// Counts the times at which an address in a stack may have got another meaning.
    generation: AtomicU64,
    operators: Mutex<Callbacks>,
    pub pace: Pace,
    pub sampler: Mutex<Sampler>,
    pub tensors: Tensors,
    pub bells: Mutex<Bells>,
}

impl Recorder {
    pub fn existing() -> Option<&'static Self> {
        // SAFETY: the pointer is null or a leaked box.
        unsafe { RECORDER.load(Ordering::Acquire).as_ref() }
    }

    /// `None` where `collect` did not start this process, and it has not recorded itself.
    pub fn get() -> Option<&'static Self> {
        Self::existing().or_else(|| Self::create(Settings::from_environment()?))
    }

    pub fn create(settings: Settings) -> Option<&'static Self> {
        let recorder = Box::new(Self {
            outlet: Mutex::new(Outlet::new(&settings.folder, settings.mode != Mode::Run)),
            pending: Pending::default(),
            encoder: Mutex::default(),
            kept: Mutex::default(),
            cupti: OnceLock::new(),
            lent_buffers: 0.into(),
            has_own_clock: false.into(),
            window: Window::new(&settings),
            life: Mutex::default(),
            settings,
            python: Once::new(),
            sites: Mutex::default(),
            threads: Mutex::default(),
            generation: 0.into(),
            operators: Mutex::default(),
            pace: Pace::default(),
            sampler: Mutex::default(),
            tensors: Tensors::default(),
            bells: Mutex::default(),
        });
        if !HAS_HANDLERS.swap(true, Ordering::Relaxed) {
            std::panic::set_hook(Box::new(|_| {}));
            os::pthread_atfork(None, None, forget_parent);
        }
        // Of two threads that race here, the loser's recorder is never used.
        let _ = RECORDER.compare_exchange(
            std::ptr::null_mut(),
            Box::leak(recorder),
            Ordering::AcqRel,
            Ordering::Acquire,
        );
        Self::existing()
    }

    pub fn cupti(&self) -> Option<&Cupti> {
        self.cupti.get()
    }

    /// CUPTI's clock, which is Unix time too.
    pub fn now(&self) -> u64 {
        match self.cupti() {
            Some(cupti) if self.has_own_clock.load(Ordering::Relaxed) => cupti.now(),
            _ => os::unix_ns(),
        }
    }

    /// On most systems CUPTI only reads the system's clock, and then it is cheaper to do that ourselves.
    pub fn compare_clocks(&self, cupti: &Cupti) {
        let before = os::unix_ns();
        let own = cupti.now();
        if !(before..=os::unix_ns()).contains(&own) {
            self.has_own_clock.store(true, Ordering::Relaxed);
        }
    }

    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Makes every thread read its stacks anew.
    pub fn forget_stacks(&self) {
        self.generation.fetch_add(1, Ordering::Release);
    }

    /// Has PyTorch tell us as much as is needed now.
    pub fn watch_operators(&self) {
        let mut callbacks = locked(&self.operators);
        let is_wanted = !self.settings.is_light && self.is_recording() && self.cupti().is_some();
        callbacks.set(if is_wanted { self.pace.watch(self.settings.wants_shapes) } else { Watch::Nothing });
    }

    /// Has PyTorch's allocator report to us, also outside a window: the peak is one of the whole run.
    pub fn watch_tensors(&self) {
        if !self.settings.is_light && self.cupti().is_some() {
            tensors::attach(self);
        }
    }

    pub fn find_python(&self) {
        self.python.call_once(|| Python::announce(self));
    }

    /// A pointer to `text` that stays valid. Equal texts get the same one.
    pub fn keep(&self, text: CString) -> *const c_char {
        let mut kept = locked(&self.kept);
        kept.get(&text).map(|known| known.as_ptr()).unwrap_or_else(|| {
            let pointer = text.as_ptr();
            kept.insert(text);
            pointer
        })
    }
}

extern "C" fn forget_parent() {
    RECORDER.store(std::ptr::null_mut(), Ordering::Release);
}
