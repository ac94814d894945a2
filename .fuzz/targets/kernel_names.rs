#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(dbg_gpu::fuzz::kernel_names(bytes));
});
