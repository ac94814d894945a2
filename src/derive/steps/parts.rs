//! The part that each launch plays in a step, from its kernel's name and from where it was launched.

use crate::derive::contexts::main_threads;
use crate::model::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// A matrix product or a convolution.
    Product,
    Attention,
    Softmax,
    /// Picks rows out of a table, as a model does with its tokens.
    Lookup,
    /// Chooses a token from the logits.
    Pick,
    /// Keeps the best few: of a beam search's tokens, or of a layer's experts.
    TopK,
    Optimizer,
    Upload,
    Readback,
    Random,
    /// Comes and goes with a library's choice of kernel: memsets, changes of layout, split reductions.
    Helper,
    /// Elementwise work, reductions and the like.
    Light,
    Other,
}

impl Part {
    /// Whether it is the work of a model's layers.
    pub fn is_heavy(self) -> bool {
        matches!(self, Self::Product | Self::Attention)
    }
}

const OPTIMIZERS: [&str; 8] = ["adam", "adamw", "sgd", "adagrad", "rmsprop", "lamb", "addcdiv", "optimizer"];
const PICKS: [&str; 5] = ["arg_max", "argmax", "multinomial", "samplingfrom", "_sample_kernel"];
const LOOKUPS: [&str; 3] = ["indexselect", "vectorized_gather", "embedding"];
const HELPERS: [&str; 6] =
    ["splitkreduce", "nchwtonhwc", "nhwctonchw", "addpadding", "combine", "convert_dq"];
/// Not `dgrad`, which a transposed convolution runs in its forward pass.
const BACKWARD: [&str; 4] = ["backward", "bwd", "bprop", "wgrad"];

/// The words of a name in any style: `FusedAdamMath`, `fused_adam_math`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if letter.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

fn has_any(name: &str, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| name.contains(keyword))
}

fn part_of_kernel(kernel: &Kernel) -> Part {
    let name = kernel.short.to_lowercase();
    match kernel.class {
        _ if has_any(&name, &HELPERS) => Part::Helper,
        Class::Matmul | Class::Conv => Part::Product,
        Class::Attention => Part::Attention,
        Class::Softmax => Part::Softmax,
        _ if words(&kernel.short).iter().any(|word| OPTIMIZERS.contains(&word.as_str())) => Part::Optimizer,
        _ if has_any(&name, &PICKS) => Part::Pick,
        _ if name.contains("topk") => Part::TopK,
        _ if has_any(&name, &LOOKUPS) && !has_any(&name, &BACKWARD) && !name.contains("rotary") => {
            Part::Lookup
        }
        Class::Random => Part::Random,
        Class::Elementwise | Class::Foreach | Class::Reduce | Class::Copy => Part::Light,
        _ => Part::Other,
    }
}

/// Plain SGD has no kernel of its own. In a program that trains without one, it is what updates lists of tensors.
fn parts_of_kernels(layer: &Layer, has_backward: bool) -> Table<KernelId, Part> {
    let mut parts = layer.kernels.map(part_of_kernel);
    if has_backward && !parts.rows().contains(&Part::Optimizer) {
        for (id, kernel) in layer.kernels.iter() {
            if kernel.class == Class::Foreach && !kernel.short.contains("copy") {
                parts[id] = Part::Optimizer;
            }
        }
    }
    parts
}

/// What a context says of the work in it.
#[derive(Clone, Copy, Default)]
struct Within {
    optimizer: bool,
    backward: bool,
    compiler: bool,
}

/// XLA and torch.compile time their candidate kernels on the GPU inside these.
pub fn is_compiler(label: &Label) -> bool {
    label.name.starts_with("XlaCompile") || label.name.ends_with("(dynamo_timed)")
}

impl Within {
    fn of(label: &Label) -> Self {
        let name = &label.name;
        let is_optimizer_frame = name.contains("torch/optim/") && name.ends_with(": step");
        Self {
            optimizer: name.starts_with("Optimizer.step") || is_optimizer_frame,
            backward: label.kind == RangeKind::Backward || name.starts_with("autograd::engine"),
            compiler: is_compiler(label),
        }
    }
}

pub struct Parts {
    variants: Table<VariantId, Part>,
    contexts: Table<ContextId, Within>,
    is_named_backward: Table<VariantId, bool>,
    /// PyTorch runs the backward pass on threads of its own. Where there are such, names do not count:
    /// a compiler may move a piece of the backward pass, with its name, into the forward one.
    is_autograd: Table<ThreadId, bool>,
    has_autograd: bool,
    pub backlog: Backlog,
}

/// What a thread launched.
#[derive(Clone, Copy, Default)]
struct Launched {
    first_heavy: Option<Ns>,
    backward: bool,
}

impl Parts {
    pub fn of(layer: &Layer) -> Self {
        let backward_kernels = layer.kernels.map(|kernel| has_any(&kernel.short.to_lowercase(), &BACKWARD));
        let kernels = parts_of_kernels(layer, backward_kernels.rows().contains(&true));
        let labels = layer.labels.map(Within::of);
        let mut parts = Self {
            variants: layer.variants.map(|variant| match variant.activity {
                Activity::Kernel { kernel, .. } => kernels[kernel],
                Activity::Copy { kind: CopyKind::HostToDevice, .. } => Part::Upload,
                Activity::Copy { kind: CopyKind::DeviceToHost, .. } => Part::Readback,
                Activity::Copy { .. } | Activity::Memset { .. } => Part::Helper,
                Activity::Graph => Part::Other,
            }),
            contexts: layer.derived.contexts.inherit(Within::default(), |outer, label| Within {
                optimizer: outer.optimizer || labels[label].optimizer,
                backward: outer.backward || labels[label].backward,
                compiler: outer.compiler || labels[label].compiler,
            }),
            is_named_backward: layer
                .variants
                .map(|variant| variant.activity.kernel().is_some_and(|kernel| backward_kernels[kernel])),
            is_autograd: Table::default(),
            has_autograd: false,
            backlog: Backlog::of(layer, &layer.events.work),
        };
        parts.is_autograd = parts.autograd_threads(layer);
        parts.has_autograd = parts.is_autograd.rows().contains(&true);
        parts
    }

    /// Those that run backward kernels beside the thread of the forward pass. A plain stack of products
    /// has no kernel that is named so; beside an optimizer, any second thread with products is autograd's.
    fn autograd_threads(&self, layer: &Layer) -> Table<ThreadId, bool> {
        let mut launched = layer.threads.map(|_| Launched::default());
        for work in &layer.events.work {
            let Some(thread) = work.thread else { continue };
            if self.variants[work.variant].is_heavy() {
                launched[thread].first_heavy.get_or_insert(work.call);
            }
            launched[thread].backward |= self.is_named_backward[work.variant];
        }
        let main = main_threads(layer);
        let mut forward = main.clone();
        for (thread, own) in launched.iter() {
            let known = launched[forward[main[thread]]].first_heavy;
            let is_earlier = own.first_heavy.is_some_and(|first| known.is_none_or(|known| first < known));
            if is_earlier && launched[main[thread]].first_heavy.is_none() {
                forward[main[thread]] = thread;
            }
        }
        let is_nameless = self.has(Part::Optimizer) && !self.is_named_backward.rows().contains(&true);
        let is_autograd = |(thread, own): (ThreadId, &Launched)| {
            thread != forward[main[thread]] && (own.backward || is_nameless && own.first_heavy.is_some())
        };
        launched.iter().map(is_autograd).collect()
    }

    /// Whether any work of the layer may play this part.
    pub fn has(&self, part: Part) -> bool {
        self.variants.rows().contains(&part)
            || part == Part::Optimizer && self.contexts.rows().iter().any(|within| within.optimizer)
    }

    pub fn of_variant(&self, variant: VariantId) -> Part {
        self.variants[variant]
    }

    pub fn part(&self, work: &Work) -> Part {
        if self.contexts[work.context].optimizer { Part::Optimizer } else { self.variants[work.variant] }
    }

    pub fn is_backward(&self, work: &Work) -> bool {
        let seems_so = if self.has_autograd {
            work.thread.is_some_and(|thread| self.is_autograd[thread])
        } else {
            self.is_named_backward[work.variant]
        };
        seems_so || self.contexts[work.context].backward
    }

    pub fn trains(&self, work: &Work) -> bool {
        self.is_backward(work) || self.part(work) == Part::Optimizer
    }

    /// What a compiler tries out says nothing of the steps, and neither does what was launched before the trace began.
    pub fn is_evidence(&self, work: &Work) -> bool {
        !self.contexts[work.context].compiler && !self.backlog.holds(work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_optimizer_is_known_by_a_whole_word() {
        let is_optimizer = |name| part_of_kernel(&crate::names::describe(name)) == Part::Optimizer;
        assert!(
            ["adamw_kernel3", "kOptimizerStatic8bit2State", "fusedAdamStep"].into_iter().all(is_optimizer)
        );
        assert!(!["hadamard_transform", "lambda_kernel"].into_iter().any(is_optimizer));
    }
}
