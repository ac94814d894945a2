//! While the target runs, a signal that would end us goes to it instead, and we stay to keep what it recorded.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::SeqCst};

const SIGNALS: [i32; 6] =
    [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

static TARGET: AtomicI32 = AtomicI32::new(0);
/// A signal that came before the target was there to get it.
static EARLY: AtomicI32 = AtomicI32::new(0);
static INTERRUPTED: AtomicBool = AtomicBool::new(false);

extern "C" fn relay(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    if signal != libc::SIGUSR1 && signal != libc::SIGUSR2 {
        INTERRUPTED.store(true, SeqCst);
    }
    // SAFETY: the kernel passes a valid `info`, and `kill` may be called in a handler.
    unsafe {
        match TARGET.load(SeqCst) {
            0 => EARLY.store(signal, SeqCst),
            // The terminal's signals (a positive code) have reached the target too, as have its own to its group.
            target if (*info).si_code <= 0 && (*info).si_pid() != target => drop(libc::kill(target, signal)),
            _ => {}
        }
    }
}

/// To a process of the target.
pub fn send(pid: u32, signal: i32) {
    // SAFETY: `kill` has no memory effects.
    unsafe { libc::kill(pid.cast_signed(), signal) };
}

/// Relays signals until it is dropped. Handlers do not survive exec, so the target starts with the usual ones.
pub struct Relay(Vec<(i32, libc::sigaction)>);

impl Relay {
    pub fn install() -> Self {
        INTERRUPTED.store(false, SeqCst);
        // SAFETY: `sigaction` is plain data, for which zeros are valid, and `relay` has the signature that SA_SIGINFO asks for.
        let install = |signal: i32| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            let mut before: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = relay as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, std::ptr::null(), &mut before);
            // What we were started to ignore (nohup), the target must inherit as ignored.
            if before.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &action, std::ptr::null_mut());
            }
            (signal, before)
        };
        // SAFETY: this sets no handler. Were SIGCHLD ignored, the target's status would be thrown away.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        Self(SIGNALS.map(install).into())
    }

    pub fn aim_at(&self, target: u32) {
        TARGET.store(target.cast_signed(), SeqCst);
        if let signal @ 1.. = EARLY.swap(0, SeqCst) {
            send(target, signal);
        }
    }

    pub fn was_interrupted(&self) -> bool {
        INTERRUPTED.load(SeqCst)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        TARGET.store(0, SeqCst);
        for (signal, before) in &self.0 {
            // SAFETY: this puts back the action that `install` read.
            unsafe { libc::sigaction(*signal, before, std::ptr::null_mut()) };
        }
    }
}
