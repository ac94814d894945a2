//! Takes: recordings of a process that runs on, as many as are wanted. `capture` asks for them from outside,
//! and `dbg_gpu.record()` from within.

use crate::cupti::Cupti;
use crate::life::Life;
use crate::recorder::Recorder;
use crate::{driver, locked, orders, thread};
use std::path::PathBuf;

impl Recorder {
    /// On standby: ends the take that is no longer wanted, and begins the one that is.
    pub fn follow_captures(&'static self, life: &mut Life, cupti: &Cupti) {
        let wanted = orders::wanted_take(&self.settings.folder);
        if wanted == life.take {
            return;
        }
        if life.take.take().is_some() {
            self.set_listening(false);
            self.await_work(cupti);
            self.finish(cupti);
        }
        if let Some(folder) = wanted {
            self.begin_take(life, cupti, folder);
        }
    }

    fn begin_take(&self, life: &mut Life, cupti: &Cupti, folder: PathBuf) {
        // What is still on its way belongs to the time before.
        cupti.flush(false);
        self.write_pending();
        locked(&self.outlet).begin_take(&folder, self.now());
        self.watch_tensors();
        self.tensors.start_over(self);
        life.take = Some(folder);
        self.set_listening(true);
    }

    /// While this thread's state is in use its calls are not recorded, so these syncs do not count as the program's.
    fn synchronize(&'static self) {
        thread::with(self, |_| driver::synchronize());
    }

    pub fn begin_in_place(&'static self, folder: PathBuf) -> Option<()> {
        let cupti = self.cupti()?;
        self.synchronize();
        self.begin_take(&mut locked(&self.life), cupti, folder);
        Some(())
    }

    pub fn end_in_place(&'static self) -> Option<()> {
        let cupti = self.cupti()?;
        self.synchronize();
        let mut life = locked(&self.life);
        life.take.take()?;
        self.set_listening(false);
        self.finish(cupti);
        Some(())
    }
}
