//! Turns the recorder's stacks into a layer's sites. The recorder writes addresses and offsets; all that takes
//! time, such as finding lines, symbols and source text, is done here, after the run.

mod cells;
mod definitions;
mod files;
mod generated;
mod inputs;
mod line_table;
mod native;
mod symbols;

pub use cells::Cells;
pub use definitions::Definitions;
pub use generated::Reason;

use super::format::entry;
use super::subject::Subject;
use crate::ingest::HostSide;
use crate::model::{LabelId, Owner, RangeKind, SiteId, owner};
use anyhow::Result;
use definitions::Level;
use files::Files;
use generated::{Line, Origin};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use symbols::Symbols;

/// The class of torch.compile's wrapper around a module.
const COMPILED_MODULE: &str = "OptimizedModule";

/// What the processes of a run share in naming their frames.
pub struct Namer {
    files: Files,
    cells: Cells,
    symbols: Symbols,
    /// Where our Python hook lies.
    hook: PathBuf,
    /// Not where the operators are ranges already.
    keeps_operators: bool,
}

impl Namer {
    pub fn new(subject: &Subject, cells: Cells) -> Self {
        Self {
            cells,
            files: Files {
                folder: subject.working_folder.clone().into(),
                started: subject.started,
                keeps_text: !subject.omits_source,
                lines: FxHashMap::default(),
            },
            symbols: Symbols::default(),
            hook: subject.hook.clone().into(),
            keeps_operators: !subject.has_operator_ranges,
        }
    }

    fn frame(&mut self, path: &Path, line: u32, function: &str, host: &mut HostSide) -> Result<LabelId> {
        let file = self.files.name(path);
        let text = if owner(&file) == Owner::User { self.files.line(path, line) } else { "" };
        host.label_with_detail(
            RangeKind::Frame,
            format!("{file}({line}): {function}").as_bytes(),
            text.as_bytes(),
        )
    }
}

/// A stack so far, with what its next level needs to know.
#[derive(Clone, Default)]
struct Place {
    site: Option<SiteId>,
    label: Option<LabelId>,
    /// The path of the innermost module, unless that is a root.
    module: Option<Rc<str>>,
    /// The bare name of the innermost native function, and the site above that function.
    native: Option<(Rc<str>, Option<SiteId>)>,
    /// Whether all that follows is CUDA's own.
    has_ended: bool,
}

impl Place {
    fn with(self, label: LabelId, host: &mut HostSide) -> Self {
        Self { site: Some(host.site(self.site, label)), label: Some(label), ..self }
    }
}

/// The sites of one process. Only those that an event refers to get into the layer.
pub struct Sites<'a> {
    pub definitions: Definitions,
    namer: &'a mut Namer,
    places: FxHashMap<u64, Place>,
    /// The line and the label of a code's offset.
    frames: FxHashMap<(u64, u64), (u32, Option<LabelId>)>,
}

impl<'a> Sites<'a> {
    pub fn new(definitions: Definitions, namer: &'a mut Namer) -> Self {
        Self { definitions, namer, places: FxHashMap::default(), frames: FxHashMap::default() }
    }

    /// `None` for our hook's frames, and for one that Python itself puts around `__init__`.
    fn python_label(&mut self, line: &Line, host: &mut HostSide) -> Result<Option<LabelId>> {
        let Line { file, line, function } = line;
        if let Some(cell) = self.namer.cells.0.get(file) {
            let name = format!("{}({line}): {function}", cell.name);
            let text = files::numbered(&cell.lines, *line);
            return host
                .label_with_detail(RangeKind::Frame, name.as_bytes(), files::shorten(text).as_bytes())
                .map(Some);
        }
        if file.starts_with('<') {
            return host.label(RangeKind::Frame, format!("{file}({line}): {function}").as_bytes()).map(Some);
        }
        let path = files::normal(&self.definitions.folder.join(file));
        if path.starts_with(&self.namer.hook) || file == "__init__" {
            return Ok(None);
        }
        self.namer.frame(&path, *line, function, host).map(Some)
    }

    fn lines(&mut self, mut place: Place, lines: &[Line], host: &mut HostSide) -> Result<Place> {
        for line in lines {
            if let Some(label) = self.python_label(line, host)? {
                place = place.with(label, host);
            }
        }
        Ok(place)
    }

    /// Goes on from a generated line with the user's lines that it stands for.
    fn origin(&mut self, place: Place, origin: &Origin, host: &mut HostSide) -> Result<Place> {
        let (callers, innermost) = origin.stack.split_at(origin.stack.len().saturating_sub(1));
        let place = self.lines(place, &origin.fused, host)?;
        let mut place = self.lines(place, callers, host)?;
        let prefix = place.module.as_ref().map(|outer| format!("{outer}.")).unwrap_or_default();
        for module in &origin.modules {
            let path = format!("{prefix}{}", module.path);
            let label =
                host.label_with_detail(RangeKind::Module, path.as_bytes(), module.class.as_bytes())?;
            place = place.with(label, host);
        }
        self.lines(place, innermost, host)
    }

    fn python(&mut self, place: Place, level: Level, host: &mut HostSide) -> Result<Place> {
        let key = (level.what, level.at);
        let Some(code) = self.definitions.codes.get(&level.what) else { return Ok(place) };
        let file = code.file.clone();
        let (line, label) = match self.frames.get(&key) {
            Some(known) => *known,
            None => {
                let line = line_table::line_at(code, self.definitions.python_minor, level.at);
                let named = Line { file: file.clone(), line, function: code.function.clone() };
                let label = self.python_label(&named, host)?;
                *self.frames.entry(key).or_insert((line, label))
            }
        };
        let Some(label) = label else { return Ok(place) };
        let place = place.with(label, host);
        match self.definitions.generated.get(&file).and_then(|generated| generated.origins.get(&line)) {
            Some(origin) => self.origin(place, &origin.clone(), host),
            None => Ok(place),
        }
    }

    fn module(&self, place: Place, id: u64, host: &mut HostSide) -> Result<Place> {
        let Some(module) = self.definitions.modules.get(&id) else { return Ok(place) };
        if module.class == COMPILED_MODULE {
            return Ok(place);
        }
        let path = (!module.path.is_empty()).then(|| Rc::<str>::from(module.path.as_str()));
        let name = path.as_deref().unwrap_or(&module.class);
        let label = host.label_with_detail(RangeKind::Module, name.as_bytes(), module.class.as_bytes())?;
        Ok(Place { module: path, ..place.with(label, host) })
    }

    fn operator(&self, place: Place, level: Level, host: &mut HostSide) -> Result<Place> {
        let texts = &self.definitions.texts;
        let Some(name) = texts.get(&level.what) else { return Ok(place) };
        let inputs::Inputs { shapes, types, values } =
            texts.get(&level.at).map(|bytes| inputs::describe(bytes)).unwrap_or_default();
        let label = host.operator_label(name, shapes.as_bytes(), types.as_bytes(), values.as_bytes())?;
        Ok(place.with(label, host))
    }

    fn descend(&mut self, place: Place, level: Level, host: &mut HostSide) -> Result<Place> {
        match level.kind {
            entry::PYTHON => self.python(place, level, host),
            entry::MODULE => self.module(place, level.what, host),
            entry::OPERATOR if self.namer.keeps_operators => self.operator(place, level, host),
            entry::BACKWARD => Ok(place.with(host.label(RangeKind::Backward, b"backward")?, host)),
            entry::LEFT_OUT => Ok(place.with(host.label(RangeKind::Frame, b"<frames left out>")?, host)),
            entry::NATIVE if !place.has_ended => {
                let path = self.definitions.texts.get(&level.what).map(|path| String::from_utf8_lossy(path));
                let path = PathBuf::from(path.unwrap_or_default().into_owned());
                self.native(place, &path, level.at, host)
            }
            _ => Ok(place),
        }
    }

    /// A process that was killed may not have written the site, which is then empty.
    fn place(&mut self, id: u64, host: &mut HostSide) -> Result<Place> {
        let mut missing = Vec::new();
        let mut outer = id;
        while !self.places.contains_key(&outer)
            && let Some(level) = self.definitions.levels.get(&outer)
        {
            missing.push((outer, *level));
            outer = level.parent;
        }
        let mut place = self.places.get(&outer).cloned().unwrap_or_default();
        for (id, level) in missing.into_iter().rev() {
            place = self.descend(place, level, host)?;
            self.places.insert(id, place.clone());
        }
        Ok(place)
    }

    pub fn get(&mut self, id: u64, host: &mut HostSide) -> Result<Option<SiteId>> {
        match self.places.get(&id) {
            Some(place) => Ok(place.site),
            None => Ok(self.place(id, host)?.site),
        }
    }

    /// The stack that was held up, and beneath it the lines that a compiler was looking at.
    pub fn of_pause(&mut self, id: u64, reason: &Reason, host: &mut HostSide) -> Result<Option<SiteId>> {
        let place = self.place(id, host)?;
        Ok(self.lines(place, &reason.stack, host)?.site)
    }
}
