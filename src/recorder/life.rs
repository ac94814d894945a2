//! The recorder's life in a process: its start with CUDA, its two threads, and its end.

use crate::callbacks::{on_call, on_complete, on_request};
use crate::cupti::Cupti;
use crate::format::{self, tag};
use crate::recorder::Recorder;
use crate::settings::Mode;
use crate::{guarded, locked, orders, os, python, sampler, thread, torch};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// CUPTI delivers a buffer at the flush after its last kernel ends, so a killed target loses about two of these.
const FLUSH_PERIOD: Duration = Duration::from_millis(100);
/// A host can be about a thousand launches ahead of its GPU.
const LONGEST_WAIT_FOR_WORK: Duration = Duration::from_secs(2);

/// It is locked during a flush, and while a take begins or ends.
#[derive(Default)]
pub struct Life {
    /// Whether the process has begun to exit, or its run was stopped.
    has_ended: bool,
    /// The folder of the take that is under way.
    pub take: Option<PathBuf>,
}

impl Recorder {
    pub fn start_cuda(&'static self) {
        if self.cupti.get().is_some() {
            return;
        }
        let cupti = match Cupti::attach(on_call, on_request, on_complete, &self.settings) {
            Ok(cupti) => self.cupti.get_or_init(|| cupti),
            Err(failure) => return self.fail(failure),
        };
        self.compare_clocks(cupti);
        self.write(tag::STARTED, &[cupti.version.into()], cupti.path.as_bytes());
        if !self.settings.is_light {
            self.start_sites(cupti);
        }
        self.update_window();
        os::atexit(on_exit);
        os::spawn_without_signals("dbg-gpu-flush", move || {
            while guarded(false, || Some(self.tick())) {
                std::thread::sleep(FLUSH_PERIOD);
            }
        });
    }

    fn start_sites(&'static self, cupti: &Cupti) {
        for (domain, id) in cupti.traced() {
            self.note(tag::API_NAME, &[format::api_id(domain, id)], cupti.call_name(domain, id));
        }
        self.find_python();
        python::watch_collections();
        self.watch_tensors();
        os::spawn_without_signals("dbg-gpu-sample", move || {
            while guarded(false, || Some(locked(&self.sampler).tick(self))) {
                std::thread::sleep(if self.is_recording() { sampler::PERIOD } else { sampler::IDLE_PERIOD });
            }
        });
    }

    /// Gives the work that was launched in the window time to end. A sync could break a graph that is being captured.
    pub fn await_work(&self, cupti: &Cupti) {
        let started = Instant::now();
        cupti.flush(false);
        while self.lent_buffers.load(Ordering::Relaxed) > 0 && started.elapsed() < LONGEST_WAIT_FOR_WORK {
            std::thread::sleep(FLUSH_PERIOD / 10);
            cupti.flush(false);
        }
    }

    /// Writes all that is left of the run or the take, and closes its spool.
    pub fn finish(&'static self, cupti: &Cupti) {
        if !self.settings.is_light {
            locked(&self.sampler).finish(self);
            thread::with(self, thread::Thread::end_polling);
            thread::with(self, thread::Thread::note_toll);
            torch::report_lack(self);
            self.tensors.finish(self);
        }
        cupti.flush(false);
        self.write(tag::EXITING, &[], b"");
        cupti.flush(true);
        self.write_pending();
        self.write(tag::COMPLETE, &[], b"");
        locked(&self.outlet).close();
    }

    /// Returns whether to go on.
    fn tick(&'static self) -> bool {
        let mut life = locked(&self.life);
        if life.has_ended {
            return false;
        }
        let Some(cupti) = self.cupti() else { return false };
        self.compare_clocks(cupti);
        match self.settings.mode {
            Mode::Run if orders::is_stopped(&self.settings.folder) => {
                self.set_listening(false);
                self.await_work(cupti);
                self.end(&mut life);
                self.finish(cupti);
                return false;
            }
            Mode::Run => self.update_window(),
            Mode::Standby => self.follow_captures(&mut life, cupti),
            Mode::InPlace => {}
        }
        cupti.flush(false);
        self.tensors.sum_up(self);
        self.tensors.doze_if_idle(self);
        self.write_pending();
        true
    }

    /// Lets both of our threads end.
    fn end(&self, life: &mut Life) {
        life.has_ended = true;
        locked(&self.sampler).stop();
    }
}

pub extern "C" fn on_exit() {
    guarded((), || {
        let recorder = Recorder::existing()?;
        let cupti = recorder.cupti()?;
        let mut life = locked(&recorder.life);
        if !life.has_ended {
            recorder.end(&mut life);
            if recorder.is_listening() {
                recorder.finish(cupti);
            }
        }
        Some(())
    });
}
