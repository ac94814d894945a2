//! A GPU function.

use super::worded_enum;

worded_enum! {
    /// What a kernel does, judged from its name.
    Class {
        Matmul = "matmul", Attention = "attention", Conv = "conv", Elementwise = "elementwise",
        Foreach = "foreach", Reduce = "reduce", Norm = "norm", Softmax = "softmax", Pool = "pool",
        Index = "index", Sort = "sort", Random = "random", Fft = "fft", Copy = "copy", Comm = "comm",
        Other = "other",
    }
}

impl Class {
    pub fn multiplies_matrices(self) -> bool {
        matches!(self, Self::Matmul | Self::Attention | Self::Conv)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    /// As the tool gave it, demangled if it came mangled. Distinct within a layer.
    pub name: String,
    pub mangled: Option<String>,
    /// Derived: the same for this kernel in every tool.
    pub key: String,
    /// Derived: a readable name, which another kernel may share until the two are shown together.
    pub short: String,
    /// Derived.
    pub class: Class,
}

impl Kernel {
    /// Whether torch.compile or XLA made it. XLA's names are like `loop_add_fusion_15`.
    pub fn is_generated(&self) -> bool {
        let stem = self.name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '_' || c == '.');
        self.name.starts_with("triton_") || stem.ends_with("_fusion") || stem == "fusion"
    }

    /// Whether it comes from a well-known library or a compiler, so that its code and its grid are not the user's.
    pub fn is_a_library_s(&self) -> bool {
        const MARKS: [&str; 16] = [
            "at::native",
            "at_cuda_detail",
            "pytorch_flash::",
            "fmha_cutlass",
            "cublas",
            "cudnn",
            "nvjet",
            "_xmma_",
            "<cutlass_",
            "cutlass3x_",
            "cusparse",
            "cusolver",
            "cub::",
            "nccl",
            "Cijk_",
            "miopen",
        ];
        const CUBLAS_PREFIXES: [&str; 3] = ["volta_", "turing_", "ampere_"];
        self.is_generated()
            || MARKS.iter().any(|mark| self.name.contains(mark))
            || CUBLAS_PREFIXES.iter().any(|prefix| self.name.starts_with(prefix))
    }
}
