//! The names of places in a program: lines of code and modules.

use super::{Label, RangeKind};

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    User,
    /// An installed package.
    Library,
    /// PyTorch, Triton, Python itself, our hook or our package. Nobody looks for a cause there.
    Framework,
}

const PACKAGE_FOLDERS: [&str; 2] = ["site-packages/", "dist-packages/"];
/// PyTorch's profiler cuts the folder of installed packages off its paths, so these are known by name.
const LIBRARIES: [&str; 17] = [
    "accelerate",
    "datasets",
    "deepspeed",
    "diffusers",
    "flash_attn",
    "flashinfer",
    "lightning",
    "numpy",
    "peft",
    "PIL",
    "pytorch_lightning",
    "sglang",
    "timm",
    "torchvision",
    "transformers",
    "trl",
    "vllm",
];
const FRAMEWORKS: [&str; 7] =
    ["torch", "triton", "multiprocessing", "threading.py", "contextlib.py", "runpy.py", "functools.py"];

/// A frame's name, `file(line): function`, taken apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line<'a> {
    pub file: &'a str,
    pub number: u32,
    pub function: &'a str,
}

impl<'a> Line<'a> {
    /// `None` for a native function without debug information.
    pub fn parse(frame: &'a str) -> Option<Self> {
        let (place, function) = frame.split_once("): ")?;
        let (file, number) = place.rsplit_once('(')?;
        Some(Self { file, number: number.parse().ok()?, function })
    }

    /// A frame's name as terminals and editors follow it: `train.py:7`.
    pub fn link(frame: &str) -> String {
        Line::parse(frame).map_or_else(|| frame.to_owned(), |line| format!("{}:{}", line.file, line.number))
    }
}

pub fn owner(frame: &str) -> Owner {
    let path = Line::parse(frame).map_or(frame, |line| line.file);
    let installed = PACKAGE_FOLDERS.iter().find_map(|folder| Some(path.rsplit_once(folder)?.1));
    let package = installed.unwrap_or(path).split('/').next().unwrap_or_default();
    let is_python = installed.is_none() && (path.starts_with('<') || path.contains("/lib/python3"));
    let is_ours = matches!(path.rsplit('/').nth(1), Some("dbg_gpu" | "dbg_gpu_hook"));
    if is_python || FRAMEWORKS.contains(&package) || is_ours {
        Owner::Framework
    } else if installed.is_some() || LIBRARIES.contains(&package) {
        Owner::Library
    } else {
        Owner::User
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether `text` is in `name`, and does not stop inside a number: `layers.1` is not in `layers.12`.
fn holds(name: &str, text: &str) -> bool {
    let name = name.to_lowercase();
    let text = text.to_lowercase();
    let is_digit = |letter: char| letter.is_ascii_digit();
    let mut rests = name.match_indices(&text).map(|(at, _)| &name[at + text.len()..]);
    rests.any(|rest| !(text.ends_with(is_digit) && rest.starts_with(is_digit)))
}

impl Label {
    /// A module's class. PyTorch's profiler knows no paths, and names a module by class and number: `Linear_12`.
    pub fn class(&self) -> &str {
        let numbered = self.name.rsplit_once('_').filter(|(_, number)| is_number(number));
        self.detail.as_deref().or(numbered.map(|(class, _)| class)).unwrap_or(&self.name)
    }

    pub fn has_path(&self) -> bool {
        self.detail.is_some()
    }

    /// What a module has in common with its siblings: `model.layers.*.mlp`, or else its class.
    pub fn pattern(&self) -> String {
        if !self.has_path() {
            return self.class().to_owned();
        }
        let parts = self.name.split('.').map(|part| if is_number(part) { "*" } else { part });
        parts.collect::<Vec<_>>().join(".")
    }

    /// Whether a `pattern` tells a reader anything. The members of a Sequential have only numbers.
    pub fn is_telling(pattern: &str) -> bool {
        pattern.contains(char::is_alphabetic)
    }

    /// Whether this module is `other`'s parent, or further up, by their paths.
    pub fn is_above(&self, other: &Label) -> bool {
        other.name.strip_prefix(&self.name).is_some_and(|rest| rest.starts_with('.'))
    }

    /// Whether it is a module or a line that a user means by `text`.
    pub fn is_place(&self, text: &str) -> bool {
        match self.kind {
            RangeKind::Module => {
                holds(&self.name, text) || holds(&self.pattern(), text) || self.class() == text
            }
            RangeKind::Frame => holds(&self.name, text) || holds(&Line::link(&self.name), text),
            RangeKind::Region | RangeKind::Operator | RangeKind::Backward => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_code_is_not_the_user_s() {
        let cases = [
            ("train.py(7): step", Owner::User),
            ("torch_utils/io.py(7): load", Owner::User),
            ("main", Owner::User),
            ("/opt/tools/dbg_gpu/recorder.py(131): end", Owner::Framework),
            ("/home/a/dbg_gpu/trial/train.py(7): step", Owner::User),
            ("our-packages/torch/io.py(7): load", Owner::User),
            ("site-packages/mine/model.py(3): forward", Owner::Library),
            ("transformers/trainer.py(3): train", Owner::Library),
            ("torch/nn/module.py(3): call", Owner::Framework),
            ("/usr/lib/python3/dist-packages/torch/_ops.py(3): call", Owner::Framework),
            ("/usr/lib/python3.12/json/decoder.py(3): decode", Owner::Framework),
            ("<frozen runpy>(88): _run_code", Owner::Framework),
            ("/tmp/x/dbg_gpu_hook/profiler.py(9): wrapper", Owner::Framework),
        ];
        for (frame, expected) in cases {
            assert_eq!(owner(frame), expected, "{frame}");
        }
    }

    #[test]
    fn a_number_in_a_name_is_matched_whole() {
        assert!(holds("model.layers.1.mlp", "Layers.1"));
        assert!(!holds("model.layers.12.mlp", "layers.1"));
        assert!(!holds("zoo.py:54", "zoo.py:5"));
    }
}
