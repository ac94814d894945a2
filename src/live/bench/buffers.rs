//! A bench's buffers on the GPU, each between two guard zones. Variants with the same buffer share it,
//! which saves memory and gives them the same addresses.

use crate::live::cuda::{Gpu, Memory, Span};
use crate::live::spec::Buffer;
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::{Rc, Weak};

/// A full block of 1,024 threads past the end, at four bytes each. It keeps the buffer's alignment.
const GUARD_BYTES: usize = 4096;

pub struct Resident<'g> {
    gpu: &'g Gpu,
    pub buffer: Buffer,
    memory: Memory<'g>,
    /// An `out` buffer has none.
    pub initial: Option<Vec<u8>>,
    /// The initial contents, on the device, once a kernel has been seen to change them.
    pristine: OnceCell<Memory<'g>>,
}

pub struct Buffers<'g> {
    gpu: &'g Gpu,
    live: FxHashMap<String, Weak<Resident<'g>>>,
}

impl Resident<'_> {
    pub fn data(&self) -> Span<'_> {
        self.memory.span(GUARD_BYTES..GUARD_BYTES + self.buffer.bytes())
    }

    /// Before and after the data.
    pub fn guards(&self) -> [Span<'_>; 2] {
        [self.memory.span(0..GUARD_BYTES), self.memory.span(GUARD_BYTES + self.buffer.bytes()..usize::MAX)]
    }

    /// Fills the guards with `guard`, and the buffer with its initial contents or else with `poison`.
    pub fn reset(&self, poison: u8, guard: u8) -> Result<()> {
        self.guards().iter().try_for_each(|span| span.fill(guard))?;
        self.initial.as_ref().map_or_else(|| self.data().fill(poison), |initial| self.data().write(initial))
    }

    /// From now on, `restore` brings the initial contents back.
    pub fn keep_pristine(&self) -> Result<()> {
        if let Some(initial) = &self.initial
            && self.pristine.get().is_none()
        {
            let copy = Memory::new(self.gpu, initial.len(), false)
                .with_context(|| format!("a copy of {}", self.buffer.name))?;
            self.pristine.get_or_init(|| copy).all().write(initial)?;
        }
        Ok(())
    }

    pub fn restore(&self) -> Result<()> {
        self.pristine.get().map_or(Ok(()), |pristine| self.data().copy_from(pristine.all()))
    }
}

impl<'g> Buffers<'g> {
    pub fn new(gpu: &'g Gpu) -> Self {
        Self { gpu, live: FxHashMap::default() }
    }

    pub fn get(&mut self, buffer: &Buffer) -> Result<Rc<Resident<'g>>> {
        let slot = self.live.entry(format!("{buffer:?}")).or_default();
        if let Some(resident) = slot.upgrade() {
            return Ok(resident);
        }
        let memory = Memory::new(self.gpu, buffer.bytes() + 2 * GUARD_BYTES, buffer.pinned)
            .with_context(|| format!("the buffer {}", buffer.name))?;
        let initial =
            buffer.fill.as_ref().map(|fill| fill.contents(buffer.element, buffer.count)).transpose()?;
        let resident = Rc::new(Resident {
            gpu: self.gpu,
            buffer: buffer.clone(),
            memory,
            initial,
            pristine: OnceCell::new(),
        });
        *slot = Rc::downgrade(&resident);
        Ok(resident)
    }

    /// Undoes whatever the variants that failed their checks did.
    pub fn reset_all(&self) -> Result<()> {
        self.live.values().filter_map(Weak::upgrade).try_for_each(|resident| resident.reset(0, 0))
    }
}
