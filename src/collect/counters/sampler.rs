//! CUPTI's PM sampling of one card. The card writes its counters to a buffer in the host's memory, and `decode` reads them.
//!
//! A decoding empties that buffer, and drops the samples for which its image has no room. So what is sampled is
//! a **window**: the time after the last decoding, or the start, for which the image has room.
//!
//! It lasts as long as its process. CUPTI keeps the pointers that it is given, so only the image is ever freed.
#![allow(unsafe_code)]

use super::abi::{self, Handle, Parameters, status};
use super::metrics::Metrics;
use super::refusal::Refusal;
use crate::live::unix_ns;
use crate::model::{Ns, Period};
use crate::toolkit::{Loaded, Seen};
use std::ffi::{CStr, c_char};
use std::time::Duration;

const INTERVAL_NS: u64 = 20_000;
/// Before compute capability 8.6 a card samples by the cycles of its system clock. These take 20 to 30 us.
const INTERVAL_CYCLES: u64 = 1 << 15;
const FIRST_SAMPLED: (u32, u32) = (8, 0);
const FIRST_BY_TIME: (u32, u32) = (8, 6);
/// A sample takes up to 17.5 KB of it on an H200, so it holds 0.3 s. After that the card overwrites it.
const BUFFER_BYTES: usize = 256 << 20;
/// No more than `ingest::add_samples` can make up for.
const CLOCK_TOLERANCE_NS: Ns = 1_000_000;

#[derive(Clone, Copy)]
struct Cupti(&'static libloading::Library);

impl Cupti {
    /// # Safety
    /// The pointers in `parameters` must be as the function's documentation asks.
    unsafe fn call_sized<P: Parameters>(self, mut parameters: P, size: usize) -> Result<P, Refusal> {
        parameters.set_size(size);
        let failed = |status| Refusal::Failed { call: P::FUNCTION.to_owned(), status };
        // SAFETY: each of these functions takes a pointer to its parameters, which the caller vouches for.
        unsafe {
            let function = self.0.get::<unsafe extern "C" fn(*mut P) -> u32>(P::FUNCTION);
            match function.map_or(status::NOT_IMPLEMENTED, |function| function(&raw mut parameters)) {
                0 => Ok(parameters),
                status => Err(failed(status)),
            }
        }
    }

    /// # Safety
    /// As for `call_sized`.
    unsafe fn call<P: Parameters>(self, parameters: P) -> Result<P, Refusal> {
        // SAFETY: the caller's promise.
        unsafe { self.call_sized(parameters, P::SIZE) }
    }

    fn open(loaded: &Loaded) -> Result<Self, Refusal> {
        // SAFETY: the symbol is not used, and the two libraries are libcupti's own.
        unsafe {
            if loaded.library.get::<*const ()>(abi::Enable::FUNCTION).is_err() {
                return Err(Refusal::OldCupti(loaded.path.display().to_string()));
            }
            // It asks the loader for them by name, which does not look beside it.
            for name in ["libnvperf_host.so", "libnvperf_target.so"] {
                std::mem::forget(libloading::Library::new(loaded.path.with_file_name(name)));
            }
        }
        Ok(Self(loaded.library))
    }

    fn is_from_12_8(self) -> bool {
        let mut version = 0;
        // SAFETY: that is its signature, and the pointer is to a live local.
        let _ = unsafe {
            self.0
                .get::<unsafe extern "C" fn(*mut u32) -> u32>("cuptiGetVersion")
                .map(|get| get(&raw mut version))
        };
        version >= abi::VERSION_12_8
    }

    /// CUPTI 12.6 can crash on the question. Where there is no answer, whatever is wrong shows in a later call.
    fn check_support(self, device: i32) -> Result<(), Refusal> {
        if !self.is_from_12_8() {
            return Ok(());
        }
        let question = abi::Supported { device, api: abi::PM_SAMPLING_API, ..Default::default() };
        // SAFETY: it has no pointers.
        let Ok(levels) = (unsafe { self.call(question) }) else { return Ok(()) };
        let settings = [
            (levels.virtual_gpu, "a virtual GPU"),
            (levels.confidential, "confidential computing"),
            (levels.wsl, "WSL"),
            (levels.sli, "SLI"),
        ];
        let refusing = settings.iter().find(|(level, _)| [abi::UNSUPPORTED, abi::DISABLED].contains(level));
        refusing.map_or(Ok(()), |(_, what)| Err(Refusal::Setting((*what).to_owned())))
    }

    fn chip(self, device: usize) -> Result<Chip, Refusal> {
        // SAFETY: the name is CUPTI's own string, and the image has the size that it asked for.
        unsafe {
            let name = self.call(abi::ChipName { device, ..Default::default() })?.name;
            let name = if name.is_null() { c"" } else { Box::leak(CStr::from_ptr(name).into()) };
            let bytes = self.call(abi::Availability { device, ..Default::default() })?.bytes;
            let availability = lasting(bytes);
            self.call(abi::Availability {
                device,
                bytes,
                image: availability.as_mut_ptr(),
                ..Default::default()
            })?;
            Ok(Chip { name, availability })
        }
    }

    /// `None` if the chip lacks one of the metrics, or cannot count them at once.
    fn program(self, chip: &Chip, metrics: &Metrics) -> Result<Option<Program>, Refusal> {
        let names = Vec::from_iter(metrics.names().leak().iter().map(|name| name.as_ptr())).leak();
        // SAFETY: all that is pointed to lasts, and the image has the size that CUPTI asked for.
        unsafe {
            let start = abi::HostInitialize {
                kind: abi::PM_SAMPLING_HOST,
                chip: chip.name.as_ptr(),
                availability: chip.availability.as_ptr(),
                ..Default::default()
            };
            let host = self.call(start)?.host;
            let configure = || {
                self.call(abi::AddMetrics {
                    host,
                    names: names.as_ptr(),
                    count: names.len(),
                    ..Default::default()
                })?;
                let bytes = self.call(abi::ConfigSize { host, ..Default::default() })?.bytes;
                let config = lasting(bytes);
                let image = config.as_mut_ptr();
                self.call(abi::ConfigImage { host, bytes, image, ..Default::default() })?;
                let passes = self.call(abi::Passes { bytes, image, ..Default::default() })?.passes;
                Ok::<_, Refusal>((passes == 1).then_some(&*config))
            };
            // Versions differ in the status that they give for a name that they do not know.
            if let Ok(Some(config)) = configure() {
                return Ok(Some(Program { names, host, config }));
            }
            drop(self.call(abi::HostDeinitialize { host, ..Default::default() }));
        }
        Ok(None)
    }

    fn fits(self, chip: &Chip, metrics: &Metrics) -> Result<bool, Refusal> {
        let Some(Program { host, .. }) = self.program(chip, metrics)? else { return Ok(false) };
        // SAFETY: the handle is CUPTI's own, and is not used again.
        drop(unsafe { self.call(abi::HostDeinitialize { host, ..Default::default() }) });
        Ok(true)
    }
}

/// Zeroed bytes that are never freed.
fn lasting(bytes: usize) -> &'static mut [u8] {
    vec![0; bytes].leak()
}

struct Chip {
    name: &'static CStr,
    availability: &'static [u8],
}

/// What the card is told to count, and what turns its counts into metrics.
struct Program {
    names: &'static [*const c_char],
    host: Handle,
    config: &'static [u8],
}

pub struct Sampler {
    cupti: Cupti,
    metrics: Metrics,
    program: Program,
    sampler: Handle,
    image: Vec<u8>,
    /// When it was last started, in Unix time.
    started: Ns,
}

impl Sampler {
    /// Takes the card's counters. CUDA must have been started. It needs a window before it can be started.
    pub fn open(loaded: &Loaded, card: &Seen) -> Result<Self, Refusal> {
        let cupti = Cupti::open(loaded)?;
        if card.name.contains(" MIG ") {
            return Err(Refusal::Mig);
        }
        if card.capability < FIRST_SAMPLED {
            return Err(Refusal::OldCard(card.name.clone()));
        }
        let device = card.number.unsigned_abs() as usize;
        // SAFETY: it has no pointers.
        unsafe { cupti.call(abi::Initialize::default()) }?;
        cupti.check_support(card.number)?;
        let chip = cupti.chip(device)?;
        let lacking = || Refusal::NoMetrics { chip: chip.name.to_string_lossy().into_owned() };
        let metrics = Metrics::most(|metrics| cupti.fits(&chip, metrics))?.ok_or_else(lacking)?;
        let program = cupti.program(&chip, &metrics)?.ok_or_else(lacking)?;

        let is_by_time = card.capability >= FIRST_BY_TIME;
        let size = if cupti.is_from_12_8() { abi::SetConfig::SIZE } else { abi::SET_CONFIG_SIZE_BEFORE };
        // SAFETY: all that is pointed to lasts.
        unsafe {
            let sampler = cupti.call(abi::Enable { device, ..Default::default() })?.sampler;
            let config = abi::SetConfig {
                sampler,
                bytes: program.config.len(),
                image: program.config.as_ptr(),
                buffer_bytes: BUFFER_BYTES,
                interval: if is_by_time { INTERVAL_NS } else { INTERVAL_CYCLES },
                trigger: if is_by_time { abi::BY_TIME } else { abi::BY_CYCLES },
                // In the other mode, a full buffer is an error.
                append_mode: abi::KEEP_LATEST,
                ..Default::default()
            };
            cupti.call_sized(config, size)?;
            Ok(Self { cupti, sampler, image: Vec::new(), metrics, program, started: 0 })
        }
    }

    /// Makes an empty image with room for so long. The sampling must be stopped.
    pub fn set_window(&mut self, window: Duration) -> Result<(), Refusal> {
        let question = abi::DataSize {
            sampler: self.sampler,
            names: self.program.names.as_ptr(),
            count: self.program.names.len(),
            most_samples: (window.as_nanos() / u128::from(INTERVAL_NS)) as u32,
            ..Default::default()
        };
        // SAFETY: the names last.
        self.image = vec![0; unsafe { self.cupti.call(question) }?.bytes];
        self.clear()
    }

    /// Makes room for the next window.
    pub fn clear(&mut self) -> Result<(), Refusal> {
        let bytes = self.image.len();
        let image = self.image.as_mut_ptr();
        // SAFETY: the image has that size.
        unsafe {
            self.cupti.call(abi::ClearData { sampler: self.sampler, bytes, image, ..Default::default() })
        }
        .map(drop)
    }

    /// Gives the counters back. The end of the process does so too, so a failure is of no account.
    pub fn close(self) {
        // SAFETY: the handle is CUPTI's own, and is not used again.
        drop(unsafe { self.cupti.call(abi::Disable { sampler: self.sampler, ..Default::default() }) });
    }

    pub fn start(&mut self) -> Result<(), Refusal> {
        self.started = unix_ns();
        // SAFETY: the handle is CUPTI's own.
        unsafe { self.cupti.call(abi::Start { sampler: self.sampler, ..Default::default() }) }.map(drop)
    }

    pub fn stop(&self) -> Result<(), Refusal> {
        // SAFETY: the handle is CUPTI's own.
        unsafe { self.cupti.call(abi::Stop { sampler: self.sampler, ..Default::default() }) }.map(drop)
    }

    /// `None` for a sample without sense. The first after a start has no start of its own.
    fn period(&self, index: usize) -> Result<Option<Period>, Refusal> {
        let Program { names, host, .. } = self.program;
        let bytes = self.image.len();
        let image = self.image.as_ptr();
        let mut values = vec![0.0; names.len()];
        // SAFETY: the image holds that sample, and there is room for a value for each name.
        let info = unsafe {
            let evaluate = abi::Evaluate {
                host,
                image,
                bytes,
                index,
                names: names.as_ptr(),
                count: names.len(),
                values: values.as_mut_ptr(),
                ..Default::default()
            };
            self.cupti.call(evaluate)?;
            self.cupti.call(abi::SampleInfo {
                sampler: self.sampler,
                image,
                bytes,
                index,
                ..Default::default()
            })?
        };
        let has_times =
            info.end.checked_sub(info.start).is_some_and(|ns| (1..=4 * INTERVAL_NS).contains(&ns));
        let loads = self.metrics.loads(&values);
        Ok(if has_times {
            loads.map(|loads| Period { start: info.start as Ns, end: info.end as Ns, loads })
        } else {
            None
        })
    }

    /// Samples on another clock than the timeline's could be laid on the wrong kernels.
    fn check_clock(&self, periods: &[Period]) -> Result<(), Refusal> {
        let Some(middle) = periods.get(periods.len() / 2) else { return Ok(()) };
        let now = unix_ns().max(self.started);
        match middle.end.saturating_sub(middle.end.clamp(self.started, now)) {
            ns if ns.saturating_abs() > CLOCK_TOLERANCE_NS => Err(Refusal::OtherClock(ns)),
            _ => Ok(()),
        }
    }

    /// The samples of a window, in Unix time. The image must be empty.
    pub fn decode(&mut self) -> Result<Vec<Period>, Refusal> {
        let bytes = self.image.len();
        let image = self.image.as_mut_ptr();
        // SAFETY: the image has that size, and was cleared.
        let (decoded, info) = unsafe {
            let decoded =
                self.cupti.call(abi::Decode { sampler: self.sampler, image, bytes, ..Default::default() })?;
            (decoded, self.cupti.call(abi::DataInfo { image, bytes, ..Default::default() })?)
        };
        // Where the card has overwritten what was not read yet, samples may be made of the parts of several.
        let count = if decoded.has_overflowed == 0 { info.completed } else { 0 };
        let periods: Vec<Period> =
            (0..count).filter_map(|index| self.period(index).transpose()).collect::<Result<_, _>>()?;
        self.check_clock(&periods)?;
        Ok(periods)
    }
}
