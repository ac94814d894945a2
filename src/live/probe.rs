//! Measures a card's ceilings. Each is the median of several runs of the best of a few launch shapes.

use super::cache;
use super::clocks::{Clocks, Watcher};
use super::cuda::{Cublas, Event, Geometry, Gpu, Memory, Module, Nvrtc};
use crate::error::code_and_hint;
use crate::model::{Ceilings, Diagnostic, Ns, Warning};
use crate::stats;
use crate::toolkit::Driver;
use anyhow::{Context, Result};
use serde::Serialize;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

const SOURCE: &str = include_str!("../../cuda/probe.cu");
/// Many times any L2, and long enough to copy that a launch's ramps are under 1% of it.
const LARGE_BYTES: usize = 2 << 30;
/// Long enough over PCIe that the cost of a call does not show.
const HOST_BYTES: usize = 64 << 20;
/// The kernels move this much at a time.
const VECTOR_BYTES: usize = 16;
/// These three are as in probe.cu.
const THREADS: u32 = 256;
const LOADS_PER_THREAD: usize = 4;
const FMAS_PER_ROUND: f64 = 1024.0;
/// Fills the tensor cores of the largest cards.
const MATRIX_SIDE: u16 = 8192;
const RUNS: usize = 7;
/// Time for an idle card's clocks to rise.
const WARM_UP: Duration = Duration::from_millis(150);
const LAUNCHES: u32 = 500;

#[derive(Serialize)]
pub struct Probe {
    pub gpu: String,
    pub uuid: String,
    pub measured: Ceilings,
    /// As published, or else from the card's properties.
    pub rated: Ceilings,
    /// `measured.memory_gb_s` is the higher of these two.
    pub memory_copy_gb_s: f64,
    pub memory_read_gb_s: f64,
    /// Between empty kernels that are launched without waiting.
    pub launch_interval_ns: Ns,
    pub clocks: Option<Clocks>,
    pub cache_file: Option<String>,
    pub elapsed_ns: Ns,
}

struct Prober<'g> {
    gpu: &'g Gpu,
    module: Rc<Module<'g>>,
    watcher: Watcher,
    /// Two buffers of random bits.
    large: [Memory<'g>; 2],
    /// Blocks that fill every SM many times over.
    waves: u32,
}

/// The median of `runs` measurements, after one that is not counted.
fn median_of(runs: usize, mut measure: impl FnMut() -> Result<Ns>) -> Result<f64> {
    let times: Vec<Ns> = (0..=runs).map(|_| measure()).collect::<Result<_>>()?;
    stats::median(times[1..].iter().map(|ns| *ns as f64))
        .filter(|ns| *ns > 0.0)
        .context("the GPU's timer stands still")
}

/// The GPU's time for what `queue` queues. It is queued twice, so that the timed one does not wait for the host.
fn gpu_ns(gpu: &Gpu, queue: impl Fn() -> Result<()>) -> Result<f64> {
    median_of(RUNS, || {
        queue()?;
        let start = Event::record(gpu)?;
        queue()?;
        let end = Event::record(gpu)?;
        gpu.finish()?;
        end.since(&start)
    })
}

fn host_ns(gpu: &Gpu, runs: usize, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    median_of(runs, || {
        let start = gpu.now();
        work()?;
        gpu.finish()?;
        Ok(gpu.now() - start)
    })
}

impl<'g> Prober<'g> {
    fn new(gpu: &'g Gpu) -> Result<Self> {
        let compiled =
            Nvrtc::load(&gpu.card)?.compile(SOURCE.as_bytes(), Path::new("probe.cu"), &[], None)?;
        let module = Module::load(gpu, &compiled.image, "probe.cu")?;
        // On a card that is nearly full this fails, rather than measure the cache.
        let bytes =
            LARGE_BYTES.min(gpu.free_bytes()? / 3).max(4 * gpu.card.l2_bytes).max(HOST_BYTES) >> 20 << 20;
        let large = [Memory::new(gpu, bytes, false)?, Memory::new(gpu, bytes, false)?];
        let waves = gpu.card.device.sm_count.unwrap_or(1) * 32;
        let scramble = module.function("scramble")?;
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            for span in large.iter().map(Memory::all) {
                scramble.launch(Geometry::linear(waves, THREADS), &[span.address(), (bytes / 4) as u64])?;
            }
            gpu.finish()?;
        }
        Ok(Self { gpu, module, watcher: Watcher::new(gpu), large, waves })
    }

    fn kernel_ns(&mut self, name: &str, geometry: Geometry, arguments: &[u64]) -> Result<f64> {
        let function = self.module.function(name)?;
        let ns = gpu_ns(self.gpu, || function.launch(geometry, arguments));
        self.watcher.look(self.gpu);
        ns
    }

    /// The best bytes per nanosecond at which a kernel gets through the first large buffer, `loads` vectors a thread.
    fn streaming(&mut self, kernels: &[(&str, usize)]) -> Result<f64> {
        let [from, to] = self.large.each_ref().map(|memory| memory.all().address());
        let bytes = self.large[0].all().bytes;
        let mut best = 0.0_f64;
        for (name, loads) in kernels {
            for threads in [THREADS / 2, THREADS, THREADS * 2] {
                let blocks = (bytes / VECTOR_BYTES / loads) as u32 / threads;
                best = best.max(
                    bytes as f64 / self.kernel_ns(name, Geometry::linear(blocks, threads), &[from, to])?,
                );
            }
        }
        Ok(best)
    }

    /// Large cards keep a copy of a line in each half of L2, so only a part of it is read.
    fn l2_gb_s(&mut self) -> Result<f64> {
        const PASSES: u64 = 64;
        let [from, to] = self.large.each_ref().map(|memory| memory.all().address());
        let tile = THREADS as usize * LOADS_PER_THREAD * VECTOR_BYTES;
        let mut best = 0.0_f64;
        for part in [4, 8] {
            let tiles = 1_u64 << (self.gpu.card.l2_bytes / part / tile).max(1).ilog2();
            let ns =
                self.kernel_ns("reread", Geometry::linear(self.waves, THREADS), &[from, to, tiles, PASSES])?;
            best = best.max(f64::from(self.waves) * PASSES as f64 * tile as f64 / ns);
        }
        Ok(best)
    }

    fn tflop_s(&mut self, kernel: &str) -> Result<f64> {
        const TARGET_NS: f64 = 4e6;
        let geometry = Geometry::linear(self.waves, THREADS);
        let out = self.large[1].all().address();
        // A card's FP64 rate is anywhere from a half to a 64th of its FP32 rate.
        let rounds = (TARGET_NS / self.kernel_ns(kernel, geometry, &[out, 1])?).ceil();
        let flops = 2.0 * FMAS_PER_ROUND * rounds * f64::from(self.waves) * f64::from(THREADS);
        Ok(flops / self.kernel_ns(kernel, geometry, &[out, rounds as u64])? / 1e3)
    }

    fn tensor_tflop_s(&self) -> Result<f64> {
        let cublas = Cublas::load(self.gpu)?;
        let fitting = (self.large[0].all().bytes / 4).isqrt() / 256 * 256;
        let side = u16::try_from(fitting).map_or(MATRIX_SIDE, |side| side.min(MATRIX_SIDE));
        let bytes = 2 * usize::from(side).pow(2);
        let matrices =
            [self.large[0].span(0..bytes), self.large[0].span(bytes..2 * bytes), self.large[1].all()];
        Ok(2.0 * f64::from(side).powi(3) / gpu_ns(self.gpu, || cublas.multiply(side, matrices))? / 1e3)
    }

    fn transfers(&self) -> Result<Ceilings> {
        let pinned = Memory::new(self.gpu, HOST_BYTES, true)?;
        let mut pageable = vec![1; HOST_BYTES];
        let device = self.large[1].span(0..HOST_BYTES);
        let rate = |ns: f64| Some(HOST_BYTES as f64 / ns);
        Ok(Ceilings {
            pinned_d2h_gb_s: rate(host_ns(self.gpu, RUNS, || pinned.all().copy_from(device))?),
            pinned_h2d_gb_s: rate(host_ns(self.gpu, RUNS, || device.copy_from(pinned.all()))?),
            pageable_d2h_gb_s: rate(host_ns(self.gpu, RUNS, || device.read_into(&mut pageable))?),
            pageable_h2d_gb_s: rate(host_ns(self.gpu, RUNS, || device.write(&pageable))?),
            ..Ceilings::default()
        })
    }

    /// From the call until the host sees an empty kernel done, and between such kernels in a row.
    fn launches(&self) -> Result<(Ns, Ns)> {
        let nothing = self.module.function("nothing")?;
        let launch = || nothing.launch(Geometry::linear(1, 32), &[]);
        let latency = host_ns(self.gpu, LAUNCHES as usize, launch)?;
        let all = host_ns(self.gpu, RUNS, || (0..LAUNCHES).try_for_each(|_| launch()))?;
        Ok((latency as Ns, (all / f64::from(LAUNCHES)) as Ns))
    }
}

pub fn probe(device: u32, warnings: &mut Vec<Warning>) -> Result<Probe> {
    let start = Instant::now();
    let gpu = Gpu::open(&Driver::load()?, device)?;
    let mut prober = Prober::new(&gpu)?;
    let memory_copy_gb_s = 2.0 * prober.streaming(&[("copy_one", 1), ("copy_several", LOADS_PER_THREAD)])?;
    let memory_read_gb_s = prober.streaming(&[("read_several", LOADS_PER_THREAD)])?;
    let (launch_latency_ns, launch_interval_ns) = prober.launches()?;
    let mut measured = Ceilings {
        memory_gb_s: Some(memory_copy_gb_s.max(memory_read_gb_s)),
        l2_gb_s: Some(prober.l2_gb_s()?),
        fp32_tflop_s: Some(prober.tflop_s("fma_f32")?),
        fp64_tflop_s: Some(prober.tflop_s("fma_f64")?),
        launch_latency_ns: Some(launch_latency_ns),
        ..prober.transfers()?
    };
    // Last, and unwatched: matrix products take a card to its power cap, which is then part of their ceiling.
    match prober.tensor_tflop_s() {
        Ok(rate) => measured.tensor_tflop_s = Some(rate),
        Err(error) => {
            let message =
                format!("The tensor cores were not measured: {error:#}. {}", code_and_hint(&error).1);
            warnings.push(Warning::new(Diagnostic::NoTensorRate, message));
        }
    }
    let clocks = prober.watcher.into_log().as_ref().and_then(Clocks::of);
    warnings.extend(clocks.as_ref().and_then(Clocks::warning));
    let cache_file = cache::store(&gpu.card, measured).inspect_err(|error| {
        warnings.push(Warning::new(Diagnostic::NotCached, format!("The figures were not kept: {error:#}")))
    });
    Ok(Probe {
        gpu: gpu.card.name().to_owned(),
        uuid: gpu.card.uuid.clone(),
        measured,
        rated: gpu.card.device.rated(),
        memory_copy_gb_s,
        memory_read_gb_s,
        launch_interval_ns,
        clocks,
        cache_file: cache_file.ok().map(|path| path.display().to_string()),
        elapsed_ns: start.elapsed().as_nanos() as Ns,
    })
}
