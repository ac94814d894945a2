use super::*;
use crate::model::Class;

const GELU_NSYS: &str = "void at::native::vectorized_elementwise_kernel<(int)8, at::native::GeluCUDAKernelImpl(at::TensorIteratorBase &, at::native::GeluType)::[lambda() (instance 2)]::operator ()() const::[lambda(c10::BFloat16) (instance 1)], std::array<char *, (unsigned long)2>>(int, T2, T3)";
const GELU_KINETO: &str = "void at::native::vectorized_elementwise_kernel<8, at::native::GeluCUDAKernelImpl(at::TensorIteratorBase&, at::native::GeluType)::{lambda()#2}::operator()() const::{lambda(c10::BFloat16)#1}, std::array<char*, 2ul> >(int, at::native::X, std::array<char*, 2ul>)";
const GELU_NCU: &str = "void at::vectorized_elementwise_kernel<8, at::GeluCUDAKernelImpl(at::TensorIteratorBase &, at::GeluType)::[lambda() (instance 2)]::operator ()() const::[lambda(c10::BFloat16) (instance 1)], std::array<char *, 2>>(int, T2, T3)";

#[test]
fn one_kernel_has_one_key_in_every_spelling() {
    assert_eq!(describe(GELU_NSYS).key, describe(GELU_KINETO).key);
    assert_eq!(
        describe("_ZN4math9fma_chainIfLi4096EEEvPT_").key,
        describe("void math::fma_chain<float, (int)4096>(T1 *)").key
    );
    assert_eq!(
        describe("<unnamed>::f(const float *)").key,
        describe("(anonymous namespace)::f(float const*)").key
    );
    assert_eq!(
        describe("std::enable_if<!T7, void>::type g<(bool)1>(T1)").key,
        describe("void g<true>(int)").key
    );
}

#[test]
fn overloads_and_lambdas_keep_their_own_keys() {
    assert_ne!(describe("f(float *)").key, describe("f(double *)").key);
    assert_ne!(describe(GELU_NSYS).key, describe(&GELU_NSYS.replace("instance 2", "instance 3")).key);
}

#[test]
fn short_names_say_what_the_innermost_functor_does() {
    for (name, short, class) in [
        (GELU_NSYS, "elementwise gelu bf16", Class::Elementwise),
        (GELU_KINETO, "elementwise gelu bf16", Class::Elementwise),
        ("void math::fma_chain<float, (int)4096>(T1 *)", "fma_chain<float, 4096>", Class::Other),
        (
            "void cutlass::Kernel2<cutlass_80_simt_sgemm_128x256>(T1::Params)",
            "cutlass_80_simt_sgemm_128x256",
            Class::Matmul,
        ),
        (
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)",
            "ncclDevKernel_AllReduce_Sum_f32_RING_LL",
            Class::Comm,
        ),
        (
            "void at::elementwise_kernel_manual_unroll<128, 4, at::gpu_kernel_impl<at::direct_copy_kernel_cuda(at::It&)::{lambda(long)#1}>(at::It&)::{lambda(int, bool)#1}>(int)",
            "elementwise copy i64",
            Class::Copy,
        ),
        (
            "void at::elementwise_kernel<128, at::where_kernel_impl(at::It&)::{lambda(bool, float, float)#1}>(int)",
            "elementwise where f32",
            Class::Elementwise,
        ),
        (
            "void at::vectorized_elementwise_kernel<4, at::FillFunctor<int>, std::array<char*, 1> >(int)",
            "elementwise fill i32",
            Class::Elementwise,
        ),
        (
            "void at::_scatter_gather_elementwise_kernel<128, 4, at::_cuda_scatter_gather_internal_kernel<false>::operator()(long)::{lambda(int)#1}>(int)",
            "indexed scatter_gather",
            Class::Index,
        ),
        (
            "enable_if<!T7, void>::type kernel<int, __nv_bfloat16, cublasGemvParamsEx<int, float>>(T13)",
            "cublasGemvParamsEx kernel bf16",
            Class::Matmul,
        ),
        ("void ck_tile::kentry<1, ck_tile::Rmsnorm2dFwd<float> >(int)", "Rmsnorm2dFwd f32", Class::Norm),
        ("permute_pooled_embs_kernel(float*)", "permute_pooled_embs_kernel", Class::Copy),
        (
            "void at::multi_tensor_apply_kernel<at::FusedOptimizerTensorListMetadata<4>, at::FusedAdamMathFunctor<float, 4>>(int)",
            "foreach fused_adam_math f32",
            Class::Foreach,
        ),
        ("cupy_add__float64_float64_float64", "cupy_add__float64_float64_float64", Class::Elementwise),
        ("fusion.12", "fusion.12", Class::Other),
    ] {
        let kernel = describe(name);
        assert_eq!((kernel.short.as_str(), kernel.class), (short, class));
    }
}

#[test]
fn a_long_name_keeps_what_it_computes_and_on_which_type() {
    for (name, short, class) in [
        (
            "void at::native::batch_norm_backward_kernel<c10::BFloat16, float, float, int>(int)",
            "batch_norm_backward_kernel bf16",
            Class::Norm,
        ),
        (
            "void at::cunn_SoftMaxForward<4, float, float, float, at::LogSoftMaxForwardEpilogue>(float*)",
            "cunn_LogSoftMaxForward f32",
            Class::Softmax,
        ),
        (
            "void cutlass::device_kernel<at::enable_3x_kernel_for_sm9x<cutlass::GemmUniversal<cutlass::bfloat16_t> > >(int)",
            "GemmUniversal bf16",
            Class::Matmul,
        ),
        ("nvjet_sm90_tst_128x256_64x4_1x2_h_bz_coopA_TNN", "nvjet_sm90 bf16 128x256 TNN", Class::Matmul),
        (
            "sm90_xmma_wgrad_indexed_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc_tilesize128x128x64_g1_kernel__5x_cudnn",
            "sm90_xmma_wgrad bf16 128x128x64",
            Class::Conv,
        ),
        (
            "sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize128x256x32_warpgroupsize2x1x1",
            "sm90_xmma_gemm tf32 128x256x32 nn",
            Class::Matmul,
        ),
        (
            "void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_nt_align1>(Params)",
            "cutlass_75_tensorop_gemm bf16 256x128 nt align1",
            Class::Matmul,
        ),
        (
            "Cijk_Alik_Bljk_BBS_BH_Bias_HA_S_SAV_UserArgs_MT128x256x32_MI16x16x1_SN",
            "Cijk_Alik_Bljk bf16 128x256x32",
            Class::Matmul,
        ),
        (
            "cudnn_generated_fort_native_sdpa_sm90_flash_bprop_wgmma_f16_knob_26_64x64x128_1x4x1_kernel0_0",
            "cudnn_sdpa_sm90_flash_bprop 64x64x128",
            Class::Attention,
        ),
        (
            "triton_poi_fused__unsafe_view_cat_mul_silu_silu_backward_split_view_0",
            "triton_poi_fused_cat_mul_silu_backward_0",
            Class::Elementwise,
        ),
    ] {
        let kernel = describe(name);
        assert_eq!((kernel.short.as_str(), kernel.class), (short, class));
    }
}

#[test]
fn a_class_is_what_a_kernel_does_and_not_what_it_is_next_to() {
    for (name, class) in [
        ("triton_red_fused_add_addmm_mean_pow_rsqrt_7", Class::Reduce),
        ("triton_per_fused_convolution_native_layer_norm_2", Class::Norm),
        ("triton_poi_fused__scaled_dot_product_flash_attention_native_dropout_1", Class::Elementwise),
        ("triton_tem_fused_addmm_native_dropout_3", Class::Matmul),
        ("triton_tem_fused_flex_attention_0", Class::Attention),
        ("triton_for_fused_0", Class::Foreach),
        ("fmha_cutlassB_f32_aligned_64x64_k64_dropout_sm80", Class::Attention),
        ("void ck_tile::kentry<ck_tile::gfx950_t, 2, ck_tile::FmhaFwdKernel<float>>(int)", Class::Attention),
        ("reshape_and_cache_flash_kernel", Class::Copy),
        ("create_flashinfer_kv_indices_triton", Class::Index),
        ("BatchDecodeWithPagedKVCacheKernel", Class::Attention),
        ("cross_device_reduce_1stage", Class::Comm),
        ("void dpsk::ep::internode::combine<false, 8, __nv_bfloat16>(int4*, float*)", Class::Comm),
        ("void deep_ep::intranode::notify_dispatch<8>(int const*)", Class::Comm),
        ("void deep_ep::elastic::hybrid_dispatch_impl<true>(void*)", Class::Comm),
        ("void deep_ep::layout::get_dispatch_layout<256, 4, 8>(long const*)", Class::Other),
        ("void flash::flash_fwd_mla_combine_kernel<512>(Params)", Class::Attention),
        ("nvshmemi_proxy_rma_entrypoint(void*)", Class::Comm),
        ("void barrier_on_stream_kernel_threadgroup<(threadgroup_t)1>(int)", Class::Comm),
        ("void quickreduce::allreduce_prototype_twoshot<Codec, __half>(__half const*)", Class::Comm),
        ("void moeA2ADispatchKernel<8>(int const*)", Class::Comm),
        ("void twoshot_allreduce_kernel<8, __half>(__half*)", Class::Comm),
        ("all_gather_matmul_kernel", Class::Matmul),
        ("block_all_reduce_sum", Class::Reduce),
        ("act_and_mul_kernel", Class::Elementwise),
        ("add_rmsnorm_quant_kernel", Class::Norm),
        (
            "void at::elementwise_kernel<8, at::bfloat16_copy_kernel_cuda(at::It&)::{lambda(float)#1}>(int)",
            Class::Copy,
        ),
    ] {
        assert_eq!(describe(name).class, class, "{name}");
    }
}

#[test]
fn a_long_word_that_differs_is_cut_down_to_what_it_means() {
    let mut kernels = [
        "void multiply<KernelWarpSpecializedCooperative>(int)",
        "void multiply<KernelWarpSpecializedPingpong>(int)",
        "nvjet_tst_64x8_64x16_1x1_h_bz_TNT",
        "nvjet_tst_64x8_64x16_4x1_v_bz_TNT",
        "void at::elementwise_kernel<128, at::CUDAFunctor_add<float> >(int)",
        "void at::vectorized_elementwise_kernel<4, at::CUDAFunctor_add<float> >(int)",
    ]
    .map(describe);
    make_distinct(&mut kernels);
    assert_eq!(
        kernels.map(|kernel| kernel.short),
        [
            "multiply [Cooperative]",
            "multiply [Pingpong]",
            "nvjet bf16 64x8 TNT [1x1]",
            "nvjet bf16 64x8 TNT [4x1]",
            "elementwise add f32 [strided]",
            "elementwise add f32 [vectorized]"
        ]
    );
}

#[test]
fn colliding_short_names_get_the_first_word_that_differs() {
    let mut kernels = ["a::scale(float *)", "b::scale(float *)", "b::scale(double *)", "alone"].map(describe);
    make_distinct(&mut kernels);
    assert_eq!(
        kernels.map(|kernel| kernel.short),
        ["scale [a]", "scale [b float]", "scale [b double]", "alone"]
    );
}

#[test]
fn names_without_some_namespaces_or_parameters_still_match() {
    let matches = match_kernels(&[GELU_NCU, "tick", "absent"], &["tick(float *)", GELU_NSYS]);
    assert_eq!(matches.partner, [Some(1), Some(0), None]);
    assert!(matches.ambiguous.is_empty());
}

#[test]
fn different_kernels_never_match() {
    let theirs = ["b::f(float *)", "g(double *)", "void h<int>(T1)"];
    assert_eq!(
        match_kernels(&["a::f(float *)", "g(float *)", "void h<long>(T1)"], &theirs).partner,
        [None; 3]
    );
}

#[test]
fn an_ambiguous_match_stays_unmatched_and_is_reported() {
    let matches = match_kernels(&["f(float *)"], &["a::f(float *)", "b::f(float *)"]);
    assert_eq!((matches.partner, matches.ambiguous), (vec![None], vec![0]));
}

proptest::proptest! {
    #[test]
    fn no_name_makes_the_parser_panic(name in r"(_Z|lambda|\[|\]|\{|\}|'|[(),<>:# aé1]|operator|reduce_kernel){0,30}") {
        proptest::prop_assert_eq!(describe(&name).key, describe(&name).key);
    }
}

#[test]
fn a_mangled_name_gives_the_key_that_nsys_s_own_spelling_does() {
    let names: Vec<&str> = include_str!("../../tests/data/formats/kernel-names.txt").lines().collect();
    let keys: std::collections::BTreeSet<String> = names
        .chunks(2)
        .map(|pair| {
            assert_eq!(describe(pair[0]).key, describe(pair[1]).key);
            describe(pair[0]).key
        })
        .collect();
    assert_eq!(keys.len(), names.len() / 2);
}
