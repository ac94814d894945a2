// Kernels for gpu_live.rs: some right, and one wrong in each way that a bench must notice.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

__device__ int here() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <typename T, int FACTOR>
__global__ void scale(const T* x, T* y, int n) {
    if (here() < n) y[here()] = T(FACTOR * float(x[here()]));
}

__global__ void twice(const float* x, float* y, int n) {
    if (here() < n) y[here()] = x[here()] + x[here()];
}

// Traps unless y was restored since the launch before.
__global__ void once(float* y, const float* absent, int n) {
    if (absent || (here() < n && y[here()]++ != 5)) __trap();
}

__global__ void through_shared(const float* x, float* y, int n) {
    extern __shared__ float staged[];
    if (here() == 0) printf("a kernel speaks\n");
    if (here() < n) y[here()] = staged[20000 + threadIdx.x] = x[here()];
}

enum { right, off, skips, overruns, scribbles, infinite, varies, illegal, slow, uncompilable };
__device__ unsigned launches;

#ifdef FLAW
static_assert(FLAW != uncompilable, "this variant is not meant to compile");

__global__ void flawed(float* x, float* y, int n) {
    if (here() >= n) return;
    const bool is_seventh = here() == 7;
    if (FLAW != skips || !is_seventh) y[here()] = 2 * x[here()];
    if (!is_seventh) return;
    if (FLAW == off) y[7] += 1;
    if (FLAW == overruns) y[n + 7] = 0;
    if (FLAW == scribbles) x[7] = 3;
    if (FLAW == infinite) y[7] = __int_as_float(0x7f800000);
    if (FLAW == varies) y[7] += 1e-6f * launches++;
    if (FLAW == illegal) y[1ll << 36] = 0;
    // About three seconds.
    if (FLAW == slow) for (long long start = clock64(); clock64() - start < 5000000000ll;) {}
}
#endif
