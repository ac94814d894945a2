//! The user's libcupti, and the calls into it.

use crate::abi::{self, OnCall, OnComplete, OnRequest, callback, domain, kind};
use crate::api::Api;
use crate::os::{Library, c_text};
use crate::settings::{Mode, Settings};
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

/// CUDA 13.0 has 807 driver calls and 523 runtime calls.
const MOST_CALLBACK_IDS: u32 = 2048;

type Switch = extern "C" fn(u32) -> c_int;
type ApiSwitch = extern "C" fn(u32, u8) -> c_int;

type CallbackSwitch = extern "C" fn(u32, usize, u32, u32) -> c_int;

const API_DOMAINS: [u32; 2] = [domain::DRIVER, domain::RUNTIME];

/// How calls are recorded.
enum Tracing {
    /// By us, with their sites.
    Callbacks,
    /// By CUPTI, with a switch for each of `API_DOMAINS`.
    Chosen([ApiSwitch; 2]),
    /// By CUPTI before 12.5, which can only record them all.
    All,
}

/// What failed, and CUPTI's status.
pub type Failure = (String, c_int);

pub struct Cupti {
    pub path: String,
    pub version: u32,
    enable: Switch,
    disable: Switch,
    flush: Switch,
    timestamp: unsafe extern "C" fn(*mut u64) -> c_int,
    next_record: unsafe extern "C" fn(*mut u8, usize, *mut *mut u8) -> c_int,
    dropped: unsafe extern "C" fn(*mut c_void, u32, *mut usize) -> c_int,
    callback_name: unsafe extern "C" fn(u32, u32, *mut *const c_char) -> c_int,
    stream_id: unsafe extern "C" fn(*mut c_void, u64, u8, *mut u32) -> c_int,
    node_id: unsafe extern "C" fn(*mut c_void, *mut u64) -> c_int,
    enable_callback: CallbackSwitch,
    subscriber: usize,
    /// The traced calls of each of `API_DOMAINS`, by id.
    apis: [Vec<Option<Api>>; 2],
    tracing: Tracing,
}

/// A copy that the target has mapped comes first: two copies in one process break both.
fn path_to_load(settings: &Settings) -> Option<String> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mut paths = maps.lines().filter_map(|line| line.get(line.find('/')?..));
    let is_cupti = |path: &&str| {
        path.rsplit('/').next().is_some_and(|name| name.starts_with("libcupti") && name.contains(".so"))
    };
    paths.find(is_cupti).map(str::to_owned).or_else(|| settings.cupti.clone())
}

fn checked(what: &str, status: c_int) -> Result<(), Failure> {
    if status == 0 { Ok(()) } else { Err((what.to_owned(), status)) }
}

impl Cupti {
    /// Loads CUPTI and claims it. Nothing is recorded yet.
    pub fn attach(
        on_call: OnCall,
        on_request: OnRequest,
        on_complete: OnComplete,
        settings: &Settings,
    ) -> Result<Self, Failure> {
        let is_light = settings.is_light;
        let path = path_to_load(settings).ok_or(("no libcupti was named".to_owned(), 0))?;
        let library = Library::open(&path).map_err(|error| (error, 0))?;
        macro_rules! function {
            ($name:literal) => {
                library
                    .function($name)
                    .ok_or_else(|| (format!("{path} lacks {}", $name.to_string_lossy()), 0))?
            };
        }
        // SAFETY: each type is that function's signature in cupti.h, and each pointer is to a live local.
        let mut cupti = unsafe {
            let subscribe: unsafe extern "C" fn(*mut usize, OnCall, *mut c_void) -> c_int =
                function!(c"cuptiSubscribe");
            let enable_callback: CallbackSwitch = function!(c"cuptiEnableCallback");
            let get_version: unsafe extern "C" fn(*mut u32) -> c_int = function!(c"cuptiGetVersion");
            let set_attribute: unsafe extern "C" fn(u32, *mut usize, *mut u8) -> c_int =
                function!(c"cuptiActivitySetAttribute");
            let register: extern "C" fn(OnRequest, OnComplete) -> c_int =
                function!(c"cuptiActivityRegisterCallbacks");
            let set_thread_ids: Switch = function!(c"cuptiSetThreadIdType");
            let mut subscriber = 0;
            let mut version = 0;
            // Subscribing makes a profiler that comes later fail cleanly, instead of taking our buffers.
            checked("cuptiSubscribe", subscribe(&mut subscriber, on_call, null_mut()))?;
            if settings.follows_profiler_api {
                enable_callback(1, subscriber, domain::DRIVER, callback::PROFILER_START);
                enable_callback(1, subscriber, domain::DRIVER, callback::PROFILER_STOP);
            }
            if !is_light {
                enable_callback(1, subscriber, domain::RESOURCE, callback::GRAPH_NODE_CREATED);
                enable_callback(1, subscriber, domain::RESOURCE, callback::GRAPH_NODE_CLONED);
            }
            enable_callback(1, subscriber, domain::RESOURCE, callback::CONTEXT_CREATED);
            get_version(&mut version);
            checked("cuptiSetThreadIdType", set_thread_ids(abi::SYSTEM_THREAD_IDS))?;
            set_attribute(abi::BUFFERS_ARE_ZEROED, &mut 1, &mut 1);
            checked("cuptiActivityRegisterCallbacks", register(on_request, on_complete))?;
            Self {
                version,
                enable: function!(c"cuptiActivityEnable"),
                disable: function!(c"cuptiActivityDisable"),
                flush: function!(c"cuptiActivityFlushAll"),
                timestamp: function!(c"cuptiGetTimestamp"),
                next_record: function!(c"cuptiActivityGetNextRecord"),
                dropped: function!(c"cuptiActivityGetNumDroppedRecords"),
                callback_name: function!(c"cuptiGetCallbackName"),
                stream_id: function!(c"cuptiGetStreamIdEx"),
                node_id: function!(c"cuptiGetGraphNodeId"),
                enable_callback,
                subscriber,
                apis: Default::default(),
                tracing: Tracing::Callbacks,
                path: path.clone(),
            }
        };
        cupti.apis = API_DOMAINS.map(|domain| {
            let api = |id| Api::of(&String::from_utf8_lossy(cupti.call_name(domain, id)));
            let is_traced = |api: &Api| if is_light { api.is_in_light } else { domain == domain::DRIVER };
            (0..MOST_CALLBACK_IDS).map(|id| api(id).filter(is_traced)).collect()
        });
        if is_light {
            let names = [c"cuptiActivityEnableDriverApi", c"cuptiActivityEnableRuntimeApi"];
            // SAFETY: both functions have this signature.
            cupti.tracing = match names.map(|name| unsafe { library.function::<ApiSwitch>(name) }) {
                [Some(driver), Some(runtime)] => Tracing::Chosen([driver, runtime]),
                _ => Tracing::All,
            };
        }
        // Memory in use during a window was mostly allocated before it.
        (cupti.enable)(kind::MEMORY);
        // CUPTI describes the devices when CUDA starts. Who may have come after that has to ask.
        let describe: Switch = match settings.mode {
            // SAFETY: that is its signature.
            Mode::InPlace => unsafe { function!(c"cuptiActivityEnableAndDump") },
            Mode::Run | Mode::Standby => cupti.enable,
        };
        describe(kind::DEVICE);
        Ok(cupti)
    }

    pub fn api(&self, domain: u32, id: u32) -> Option<Api> {
        *self.apis.get(usize::from(domain == domain::RUNTIME))?.get(id as usize)?
    }

    /// The domain and the id of each traced call.
    pub fn traced(&self) -> impl Iterator<Item = (u32, u32)> {
        let all =
            API_DOMAINS.into_iter().flat_map(|domain| (0..MOST_CALLBACK_IDS).map(move |id| (domain, id)));
        all.filter(|(domain, id)| self.api(*domain, *id).is_some())
    }

    pub fn set_recording(&self, is_on: bool) -> Result<(), Failure> {
        let switch = if is_on { self.enable } else { self.disable };
        checked("enabling kernel tracing", switch(kind::CONCURRENT_KERNEL))?;
        for kind in [kind::MEMCPY, kind::PEER_MEMCPY, kind::MEMSET] {
            switch(kind);
        }
        match self.tracing {
            Tracing::Callbacks => self.traced().for_each(|(domain, id)| {
                (self.enable_callback)(is_on.into(), self.subscriber, domain, id);
            }),
            Tracing::Chosen([driver, runtime]) => self.traced().for_each(|(domain, id)| {
                let switch = if domain == domain::DRIVER { driver } else { runtime };
                switch(id, is_on.into());
            }),
            Tracing::All => {
                switch(kind::RUNTIME);
                switch(kind::DRIVER);
            }
        }
        Ok(())
    }

    /// The number that work on this stream has.
    ///
    /// # Safety
    /// The context and the stream must be alive.
    pub unsafe fn stream_id(&self, context: *mut c_void, stream: u64, is_per_thread: bool) -> Option<u32> {
        let mut id = 0;
        // SAFETY: the caller's promise, and the pointer is to a live local.
        (unsafe { (self.stream_id)(context, stream, is_per_thread.into(), &mut id) } == 0).then_some(id)
    }

    /// # Safety
    /// The node must be alive, or null.
    pub unsafe fn node_id(&self, node: *mut c_void) -> Option<u64> {
        let mut id = 0;
        // SAFETY: the caller's promise, and the pointer is to a live local.
        (!node.is_null() && unsafe { (self.node_id)(node, &mut id) } == 0).then_some(id)
    }

    /// Has the finished records delivered. `force` also delivers the unfinished ones, without their times.
    pub fn flush(&self, force: bool) {
        (self.flush)(if force { abi::FLUSH_FORCED } else { 0 });
    }

    pub fn now(&self) -> u64 {
        let mut time = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { (self.timestamp)(&mut time) };
        time
    }

    pub fn call_name(&self, domain: u32, id: u32) -> &'static [u8] {
        let mut name = std::ptr::null();
        // SAFETY: CUPTI sets `name` to a static string, or leaves it null.
        unsafe {
            (self.callback_name)(domain, id, &mut name);
            c_text(name)
        }
    }

    /// # Safety
    /// The arguments must be those of a buffer-completed callback that is still running.
    pub unsafe fn records(&self, buffer: *mut u8, size: usize) -> impl Iterator<Item = *const u8> {
        let next = self.next_record;
        let mut record = null_mut();
        std::iter::from_fn(move || {
            // SAFETY: the caller's promise; `record` is null or what the last call returned.
            let is_next = size > 0 && unsafe { next(buffer, size, &mut record) } == 0;
            is_next.then_some(record.cast_const())
        })
    }

    /// # Safety
    /// As for `records`.
    pub unsafe fn dropped(&self, context: *mut c_void, stream: u32) -> u64 {
        let mut count = 0;
        // SAFETY: the caller's promise.
        unsafe { (self.dropped)(context, stream, &mut count) };
        count as u64
    }
}
