//! Turns a chain of Python frames into a site.

use super::layouts::{CLASS, FIRST_SHIM_OWNER};
use super::{Python, text};
use crate::format::{entry, lack, put_record, tag};
use crate::hash::mix;
use crate::locked;
use crate::peek::{Direct, Guarded, Peek};
use crate::recorder::Recorder;
use crate::sites::{Entry, Site, Sites};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// A longer chain is cut off. One that was read while it changed may be a loop.
const MOST_FRAMES: usize = 20_000;
/// Of a deep stack, this many frames are kept at each end.
const KEPT_AT_EACH_END: usize = 100;
/// From 3.14 on, a frame's references keep flags in their low bits.
const TAG_BITS: usize = 3;
/// A freed object has an allocator's pointer, or 0, where its count was.
const MOST_REFERENCES: usize = 1 << 32;
const MOST_BYTECODE: usize = 1 << 28;

/// The frames from `top` outwards, up to but without `stop`, to be put beneath `base`.
#[derive(Clone, Copy)]
pub struct Span {
    pub base: Site,
    pub top: usize,
    pub stop: usize,
}

#[derive(Clone, Copy)]
pub struct Frame {
    code: usize,
    instruction: usize,
    /// The module that this frame calls, or 0.
    pub module: usize,
}

impl Python {
    pub(super) fn walk(
        &self,
        memory: &mut impl Peek,
        span: Span,
        mut visit: impl FnMut(Frame),
    ) -> Option<()> {
        let layout = self.layout;
        let module_call = self.module_call.load(Relaxed);
        let mut frame = span.top;
        for _ in 0..MOST_FRAMES {
            if frame == 0 || frame == span.stop {
                break;
            }
            let owner = layout.owner.map_or(Some([0]), |owner| memory.bytes(frame.wrapping_add(owner)))?;
            if owner < [FIRST_SHIM_OWNER] {
                let code = memory.word(frame + layout.code)? & !TAG_BITS;
                let instruction = match layout.bytecode {
                    Some(_) => memory.word(frame + layout.instruction)?,
                    None => memory.int(frame + layout.instruction)?.max(0) as usize,
                };
                let calls_module = code == module_call && code != 0;
                let module = if calls_module { memory.word(frame + layout.locals)? & !TAG_BITS } else { 0 };
                visit(Frame { code, instruction, module });
            }
            frame = memory.word(frame + layout.previous)?;
        }
        Some(())
    }

    /// Tells the calling thread's stacks apart, quickly. `None` until the layout is trusted.
    pub fn own_hash(&self, span: Span) -> Option<u64> {
        if !self.is_trusted.load(Relaxed) {
            return None;
        }
        // SAFETY: the layout was checked, the frames are this thread's, and they keep their modules alive.
        let (mut frames, mut modules) = unsafe { (Direct::new(), Direct::new()) };
        let mut hash = span.base;
        self.walk(&mut frames, span, |frame| {
            hash = mix(hash ^ frame.code as u64, frame.instruction as u64);
            if frame.module != 0 {
                hash =
                    mix(hash ^ frame.module as u64, modules.word(frame.module + CLASS).unwrap_or(0) as u64);
            }
        })?;
        Some(hash)
    }

    /// Whether `frame` is `top` or one of its callers. `top` must be the calling thread's.
    pub fn is_on_own_stack(&self, top: usize, frame: usize) -> bool {
        if !self.is_trusted.load(Relaxed) {
            return false;
        }
        // SAFETY: the layout was checked, and the frames are this thread's.
        let mut memory = unsafe { Direct::new() };
        let previous = |own: &usize| if *own == 0 { None } else { memory.word(own + self.layout.previous) };
        std::iter::successors(Some(top), previous).take(MOST_FRAMES).any(|own| own == frame)
    }

    /// Innermost first.
    pub(super) fn frames(&self, memory: &mut impl Peek, span: Span) -> Option<Vec<Frame>> {
        let mut frames = Vec::with_capacity(64);
        self.walk(memory, span, |frame| frames.push(frame))?;
        Some(frames)
    }

    /// Writes a code object's names and line table when it is first seen. `collect` works out the lines.
    fn code_id(&self, sites: &mut Sites, code: usize) -> Option<u64> {
        if let Some(id) = sites.codes.get(&code) {
            return Some(*id);
        }
        let layout = self.layout;
        let mut memory = Guarded::default();
        let is_alive = (1..MOST_REFERENCES).contains(&(memory.word(code)? & !(0xffff << 48)));
        if !is_alive || memory.word(code + CLASS)? != self.code_class {
            return None;
        }
        let first_line = memory.int(code + layout.first_line)?.max(0) as u64;
        let [file, name, table] =
            [layout.file, layout.name, layout.line_table].map(|at| memory.word(code + at));
        let file = text::string(layout, &mut memory, file?)?;
        let name = text::string(layout, &mut memory, name?)?;
        let table = text::bytes(&mut memory, table?)?;
        if name == b"_wrapped_call_impl" && file.ends_with(b"torch/nn/modules/module.py") {
            self.module_call.store(code, Relaxed);
        }
        let id = sites.new_id();
        let fields = [id, first_line, file.len() as u64, name.len() as u64];
        put_record(&mut sites.out, tag::CODE, &fields, &[file, name, table].concat());
        sites.codes.insert(code, id);
        Some(id)
    }

    /// How many bytes into its code a frame is.
    fn offset(&self, frame: Frame) -> Option<u64> {
        let offset = match self.layout.bytecode {
            // A frame that has not begun points just before its code.
            Some(bytecode) => frame.instruction.checked_sub(frame.code)?.saturating_sub(bytecode),
            None if self.layout.minor == 9 => frame.instruction,
            None => frame.instruction * 2,
        };
        (offset < MOST_BYTECODE).then_some(offset as u64)
    }

    /// Modules that are not in `sites` are left out.
    fn intern(&self, sites: &mut Sites, base: Site, frames: &[Frame]) -> Option<Site> {
        let left_out = KEPT_AT_EACH_END..frames.len().saturating_sub(KEPT_AT_EACH_END);
        let mut site = base;
        for (depth, frame) in frames.iter().rev().enumerate() {
            // Also of a frame that is left out: its address is in the stack's hash, so its end must be noticed.
            let what = self.code_id(sites, frame.code)?;
            if !left_out.contains(&depth) {
                site = sites.child(site, Entry { kind: entry::PYTHON, what, at: self.offset(*frame)? });
            } else if depth == left_out.start {
                site = sites.child(site, Entry::of(entry::LEFT_OUT, 0));
            }
            if let Some(module) = sites.modules.get(&frame.module) {
                site = sites.child(site, Entry::of(entry::MODULE, module.id));
            }
        }
        Some(site)
    }

    fn read_own(
        &self,
        memory: &mut impl Peek,
        sites: &mut Sites,
        span: Span,
        has_unnamed: &mut bool,
    ) -> Option<Site> {
        let module_call = self.module_call.load(Relaxed);
        let frames = self.frames(memory, span)?;
        for frame in frames.iter().filter(|frame| frame.module != 0) {
            let class = memory.word(frame.module + CLASS)?;
            let module = sites.module(frame.module, class, || text::class_name(class).unwrap_or_default());
            *has_unnamed |= module.path.is_none();
        }
        let site = self.intern(sites, span.base, &frames)?;
        if module_call != self.module_call.load(Relaxed) {
            // Modules are read for the first time.
            return self.read_own(&mut Guarded::default(), sites, span, has_unnamed);
        }
        self.is_trusted.fetch_or(!frames.is_empty(), Relaxed);
        Some(site)
    }

    /// The site of frames of the calling thread. `has_unnamed` is set if a module among them has no path yet.
    pub fn own_site(&self, recorder: &Recorder, span: Span, has_unnamed: &mut bool) -> Option<Site> {
        let mut sites = locked(&recorder.sites);
        let site = if self.is_trusted.load(Relaxed) {
            // SAFETY: the layout was checked, the frames are this thread's, and they keep their modules alive.
            self.read_own(&mut unsafe { Direct::new() }, &mut sites, span, has_unnamed)
        } else {
            self.read_own(&mut Guarded::default(), &mut sites, span, has_unnamed)
        };
        drop(sites);
        if site.is_none() && !self.is_trusted.load(Relaxed) && !self.is_refuted.swap(true, Relaxed) {
            recorder.write(tag::LACKING, &[lack::READABLE_STACKS], b"");
        }
        site
    }

    /// The site of another thread, which may be running. `None` if its frames changed under our hands.
    pub fn other_site(&self, recorder: &Recorder, thread: usize, base: Site, stop: usize) -> Option<Site> {
        let freed = self.freed.load(SeqCst);
        let mut memory = Guarded::default();
        let top = self.top_frame(&mut memory, thread)?;
        let frames = self.frames(&mut memory, Span { base, top, stop })?;
        // No code is freed while this lock is held.
        let mut sites = locked(&recorder.sites);
        if freed != self.freed.load(SeqCst) {
            return None;
        }
        self.intern(&mut sites, base, &frames)
    }
}
