// Three kernels that each waste their time in a way that only counters show, and a healthy one.
// Build: nvcc -O2 -lineinfo -arch=native waste.cu -o waste
#include <cstdio>

constexpr int BLOCKS = 4096, THREADS = 256, COUNT = BLOCKS * THREADS;

// Every thread of a warp reads its own row, so with 32 columns they all meet in one bank.
template <int COLUMNS> __device__ void sum_rows(float *values) {
    __shared__ volatile float tile[32][COLUMNS];
    for (int at = threadIdx.x; at < 32 * 32; at += THREADS) tile[at / 32][at % 32] = at;
    __syncthreads();
    float sum = 0;
    for (int at = 0; at < 256; at++) sum += tile[threadIdx.x % 32][at % 32];
    values[blockIdx.x * THREADS + threadIdx.x] = sum;
}

__global__ void one_bank(float *values) { sum_rows<32>(values); }

__global__ void padded(float *values) { sum_rows<33>(values); }

// The index is not known to the compiler, so the array cannot live in registers.
__global__ void local_array(float *values, int stride) {
    float own[128], sum = 0;
    for (int at = 0; at < 128; at++) own[at] = at + threadIdx.x;
    for (int at = 0; at < 128; at++) sum += own[at * stride % 128];
    values[blockIdx.x * THREADS + threadIdx.x] = sum;
}

// It is launched with one warp and 48 KiB of shared memory to a block, so an SM holds only a few warps.
__global__ void few_warps(float *values) {
    float &value = values[blockIdx.x * 32 + threadIdx.x];
    value = 2 * value + 1;
}

int main() {
    float *values;
    cudaMalloc(&values, COUNT * sizeof(float));
    for (int step = 0; step < 10; step++) {
        one_bank<<<BLOCKS, THREADS>>>(values);
        padded<<<BLOCKS, THREADS>>>(values);
        local_array<<<BLOCKS, THREADS>>>(values, 5);
        few_warps<<<COUNT / 32, 32, 48 << 10>>>(values);
    }
    cudaError_t status = cudaDeviceSynchronize();
    cudaFree(values);
    if (status != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(status));
    return status != cudaSuccess;
}
