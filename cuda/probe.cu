// The kernels with which `dbg gpu probe` measures a card's ceilings. They need no headers.
// src/live/probe.rs launches them, and repeats THREADS, LOADS and CHAINS * DEPTH.

constexpr unsigned THREADS = 256;
// Independent 16-byte loads in flight for each thread.
constexpr unsigned LOADS = 4;
// Independent multiply-adds in flight for each thread, and how many of each make a round.
constexpr int CHAINS = 8;
constexpr int DEPTH = 128;

extern "C" __global__ void nothing() {}

// Random bits, since zeros draw less power and can run faster than real data. Read as bf16 or f16, each
// half is a finite number under 2 of either sign.
extern "C" __global__ void scramble(unsigned* words, size_t count) {
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x) {
        unsigned bits = (unsigned)at * 0x9e3779b1u;
        bits = (bits ^ bits >> 15) * 0x85ebca6bu;
        words[at] = ((bits ^ bits >> 13) & 0x81ff81ffu) | 0x3e003e00u;
    }
}

// The grids of the next three cover the buffer exactly.
extern "C" __global__ void copy_one(const uint4* __restrict__ from, uint4* __restrict__ to) {
    size_t at = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    to[at] = from[at];
}

extern "C" __global__ void copy_several(const uint4* __restrict__ from, uint4* __restrict__ to) {
    size_t first = (size_t)blockIdx.x * blockDim.x * LOADS + threadIdx.x;
    uint4 held[LOADS];
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) held[load] = __ldcs(from + first + load * blockDim.x);
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) __stcs(to + first + load * blockDim.x, held[load]);
}

// Reads past L1, and returns the bits that any word has.
__device__ unsigned read_tile(const uint4* tile, unsigned threads) {
    unsigned seen = 0;
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) {
        uint4 vector = __ldcg(tile + load * threads + threadIdx.x);
        seen |= vector.x | vector.y | vector.z | vector.w;
    }
    return seen;
}

// No scrambled word is 0, so nothing is stored, but the compiler cannot know that.
extern "C" __global__ void read_several(const uint4* from, unsigned* out) {
    if (read_tile(from + (size_t)blockIdx.x * blockDim.x * LOADS, blockDim.x) == 0) *out = 0;
}

// Each block reads `passes` of the first `tiles` tiles, which fit in L2 and are a power of two.
extern "C" __global__ void reread(const uint4* from, unsigned* out, unsigned tiles, unsigned passes) {
    unsigned seen = 0;
#pragma unroll 2
    for (unsigned pass = 0; pass < passes; pass++) {
        seen |= read_tile(from + ((blockIdx.x + 37 * pass) & (tiles - 1)) * THREADS * LOADS, THREADS);
    }
    if (seen == 0) *out = 0;
}

template <typename Real>
__device__ void multiply_add(Real* out, unsigned rounds) {
    Real chains[CHAINS], sum = 0;
    const Real step = threadIdx.x;
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) chains[chain] = step + chain;
#pragma unroll 1
    for (unsigned round = 0; round < rounds; round++) {
#pragma unroll
        for (int at = 0; at < CHAINS * DEPTH; at++) {
            chains[at % CHAINS] = fma(chains[at % CHAINS], Real(0.96875), step);
        }
    }
#pragma unroll
    for (int chain = 0; chain < CHAINS; chain++) sum += chains[chain];
    if (sum < 0) *out = sum;
}

extern "C" __global__ void fma_f32(float* out, unsigned rounds) { multiply_add(out, rounds); }
extern "C" __global__ void fma_f64(double* out, unsigned rounds) { multiply_add(out, rounds); }
