//! Finds the functions and lines at an address in a program or a library, after the run.

use object::{Object, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// A function at an address. There are several where calls were inlined.
#[derive(Default)]
pub struct Function {
    /// As the linker has it.
    pub symbol: Option<String>,
    /// With debug information.
    pub line: Option<(PathBuf, u32)>,
}

struct Binary {
    debug: Option<addr2line::Loader>,
    /// In order of address.
    symbols: Vec<(Range<u64>, String)>,
}

#[derive(Default)]
pub struct Symbols(FxHashMap<PathBuf, Binary>);

/// Without parameters, and for Rust without the hash.
pub fn demangled(symbol: &str) -> String {
    let is_rust = symbol.starts_with("_R")
        || symbol.contains("17h") && symbol.split('.').next().is_some_and(|own| own.ends_with('E'));
    if is_rust && let Ok(name) = rustc_demangle::try_demangle(symbol) {
        return format!("{name:#}");
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    // A plain name such as `f` would pass for the name of a type.
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.to_owned())
}

impl Binary {
    /// One that is gone or unreadable has no names.
    fn open(path: &Path) -> Self {
        let mut binary = Self { debug: None, symbols: Vec::new() };
        let Ok(file) = std::fs::File::open(path) else { return binary };
        let cache = object::ReadCache::new(file);
        let Ok(file) = object::File::parse(&cache) else { return binary };
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text
                && symbol.size() > 0
                && let Ok(name) = symbol.name()
            {
                let addresses = symbol.address()..symbol.address().saturating_add(symbol.size());
                binary.symbols.push((addresses, name.to_owned()));
            }
        }
        binary.symbols.sort_by_key(|(range, _)| range.start);
        if file.has_debug_symbols() {
            binary.debug = addr2line::Loader::new(path).ok();
        }
        binary
    }

    /// Innermost first.
    fn inlined_at(&self, address: u64) -> Option<Vec<Function>> {
        let mut frames = self.debug.as_ref()?.find_frames(address).ok()?;
        let mut functions = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            functions.push(Function {
                symbol: frame.function.and_then(|name| Some(name.raw_name().ok()?.into_owned())),
                line: frame.location.and_then(|place| Some((place.file?.into(), place.line?))),
            });
        }
        Some(functions)
    }

    fn symbol_at(&self, address: u64) -> Option<String> {
        let before = &self.symbols[..self.symbols.partition_point(|(range, _)| range.start <= address)];
        let (range, name) = before.last()?;
        range.contains(&address).then(|| name.clone())
    }
}

impl Symbols {
    /// The functions whose call returns to `address`, outermost first. There is at least one.
    pub fn at(&mut self, path: &Path, address: u64) -> Vec<Function> {
        let binary = self.0.entry(path.to_owned()).or_insert_with(|| Binary::open(path));
        // The call itself lies before the address.
        let address = address.saturating_sub(1);
        let mut functions = binary.inlined_at(address).unwrap_or_default();
        let mut outermost = functions.pop().unwrap_or_default();
        outermost.symbol = binary.symbol_at(address).or(outermost.symbol);
        functions.push(outermost);
        functions.reverse();
        functions
    }
}
