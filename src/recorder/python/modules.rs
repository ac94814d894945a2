//! Gives PyTorch's modules their paths, as `named_modules` of the outermost one that was called would.

use super::gil::{self, Function, Gil, Object, Owned};
use super::layouts::CLASS;
use super::{Python, Span, text};
use crate::format::{put_record, tag};
use crate::hash::Map;
use crate::locked;
use crate::peek::{Guarded, Peek};
use crate::recorder::Recorder;

/// torch.compile's wrapper holds the user's module under this name, which is no part of a path.
const COMPILED: &str = "_orig_mod";

static ON_DEATH: Function = Function::new(c"dbg_gpu_forget_module", on_death);

unsafe extern "C" fn on_death(address: Object, arguments: Object) -> Object {
    gil::answer(|api| {
        // SAFETY: these are this call's arguments.
        let address = unsafe { gil::end_watch(api, address, arguments) };
        let recorder = Recorder::existing()?;
        locked(&recorder.sites).modules.remove(&address).map(|_| recorder.forget_stacks())
    })
}

/// A module and all beneath it, each once, with their paths.
fn family<'a>(gil: &'a Gil, root: Owned<'a>, path: String) -> Vec<(Owned<'a>, String)> {
    let mut found = Vec::new();
    let mut seen = Map::default();
    let mut pending = vec![(root, path)];
    while let Some((module, path)) = pending.pop() {
        if seen.insert(module.object, ()).is_some() {
            continue;
        }
        let children = gil.attribute(&module, c"_modules").map(|children| gil.entries(&children));
        for (name, child) in children.into_iter().flatten().rev() {
            let own = match name.as_str() {
                COMPILED => path.clone(),
                _ if path.is_empty() => name,
                _ => format!("{path}.{name}"),
            };
            pending.push((child, own));
        }
        found.push((module, path));
    }
    found
}

fn name_family(recorder: &Recorder, gil: &Gil, root: Owned, path: String) -> Option<()> {
    let family = family(gil, root, path);
    // A module on its own is named by its class. Such are often made anew in each step, and need no watching.
    let needs_watching = family.len() > 1;
    let mut memory = Guarded::default();
    for (object, path) in family {
        let class = memory.word(object.object + CLASS)?;
        let mut sites = locked(&recorder.sites);
        let module = sites.module(object.object, class, || text::class_name(class).unwrap_or_default());
        let is_newly_watched = needs_watching && !std::mem::replace(&mut module.is_watched, true);
        let id = module.id;
        if module.path.replace(path.clone()).as_ref() != Some(&path) {
            put_record(&mut sites.out, tag::MODULE_PATH, &[id], path.as_bytes());
        }
        // Python may collect garbage in any call, and then waits for this lock.
        drop(sites);
        if is_newly_watched {
            gil.watch(&object, &ON_DEATH);
        }
    }
    Some(())
}

impl Python {
    /// Names the modules that the calling thread is in. It takes the GIL, so it must not run inside a CUDA call.
    pub fn name_modules(&self, recorder: &Recorder) -> Option<()> {
        let span = Span { base: 0, top: self.own_frame(self.this_thread()), stop: 0 };
        let frames = self.frames(&mut Guarded::default(), span)?;
        let modules: Vec<usize> =
            frames.iter().rev().map(|frame| frame.module).filter(|own| *own != 0).collect();
        let path_of = |module: &usize| locked(&recorder.sites).modules.get(module)?.path.clone();
        let outermost = modules.first()?;
        let gil = Gil::take(&self.api);
        super::collections::add_callback(&gil);
        // The outermost comes first even if it has a path, since it may have got new children.
        for module in &modules {
            let path = path_of(module);
            if path.is_none() || module == outermost {
                // SAFETY: a frame of this thread keeps the module alive.
                name_family(recorder, &gil, unsafe { gil.hold(*module) }?, path.unwrap_or_default());
            }
        }
        Some(())
    }
}
