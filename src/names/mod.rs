//! A kernel's identity across tools, its short name and its class, all from its name.

mod class;
mod communication;
mod distinct;
mod generated;
mod matching;
mod short;
mod signature;

pub use distinct::make_distinct;
pub use matching::{Matches, match_kernels};
pub use short::begins_with_class;

use crate::model::Kernel;
use signature::Signature;

/// PyTorch's deepest names need about 200 levels; the demangler's default is less.
const DEMANGLE_DEPTH: u32 = 512;
/// A few hundred mangled bytes can refer to each other so as to expand without bound.
const DEMANGLED_BYTES: usize = 256 << 10;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// ROCm names a kernel by its descriptor symbol, and each of its tools marks that in its own way.
fn without_descriptor(name: &str) -> &str {
    [".kd", " [clone .kd]", " (.kd)"].iter().find_map(|mark| name.strip_suffix(mark)).unwrap_or(name)
}

pub fn demangle(name: &str) -> Option<String> {
    use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
    let name = without_descriptor(name);
    if !name.starts_with("_Z") {
        return None;
    }
    let symbol =
        Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(DEMANGLE_DEPTH)).ok()?;
    let mut text = Bounded(String::new());
    symbol
        .structured_demangle(&mut text, &DemangleOptions::default().recursion_limit(DEMANGLE_DEPTH))
        .ok()?;
    Some(text.0)
}

/// The name for one of several kernels that a tool calls the same. It has a key of its own, and
/// matches whatever the shared name does.
pub fn with_footprint(name: &str, registers: u32, shared_bytes: u32) -> String {
    let plain = demangle(name);
    format!("{}{}{registers}regs {shared_bytes}smem]", plain.as_deref().unwrap_or(name), signature::FOOTPRINT)
}

/// The same for kernels of which nothing else is known.
pub fn with_number(name: &str, number: usize) -> String {
    format!("{name}{}number {number}]", signature::FOOTPRINT)
}

/// Everything that follows from a kernel's name, which may be mangled.
pub fn describe(given: &str) -> Kernel {
    let (name, mangled) = match demangle(given) {
        Some(demangled) => (demangled, Some(given.to_owned())),
        None => (without_descriptor(given).to_owned(), None),
    };
    let signature = Signature::parse(&name);
    let short = short::short_name(&signature, &name);
    Kernel { key: signature.key(), class: class::classify(&signature, &short), short, name, mangled }
}

/// Replaces what another release made of these kernels' names.
pub fn describe_anew(kernels: &mut [Kernel]) {
    for kernel in kernels {
        let Kernel { key, short, class, .. } = describe(&kernel.name);
        kernel.key = key;
        kernel.short = short;
        kernel.class = class;
    }
}

#[cfg(test)]
mod tests;
