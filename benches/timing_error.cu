// A kernel for timing_error.py, and a plain host program that launches it for nsys to record.

// Takes from 2 us up, with its size and the multiply-adds for each element.
extern "C" __global__ void work(const float* x, float* y, int n, int steps) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= n) return;
    float value = x[at];
    for (int step = 0; step < steps; step++) value = fmaf(value, 0.5f, 0.25f);
    y[at] = value;
}

#ifndef __CUDACC_RTC__
#include <cstdio>
#include <cstdlib>
#include <vector>

__global__ void empty_l2(int4* zeros) {
    int4* at = zeros + blockIdx.x * blockDim.x + threadIdx.x;
    if (at->x | at->y | at->z | at->w) at->x = 0;
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

// Arguments: LAUNCHES, then N STEPS for each case. Each case is launched so often hot, and then so often cold.
int main(int argc, char** argv) {
    const int launches = atoi(argv[1]), flushed = 256 << 20;
    int4* zeros;
    check(cudaMalloc(&zeros, flushed));
    check(cudaMemset(zeros, 0, flushed));
    for (int at = 2; at + 1 < argc; at += 2) {
        const int n = atoi(argv[at]), steps = atoi(argv[at + 1]);
        std::vector<float> values(n);
        for (float& value : values) value = 2 * drand48() - 1;
        float *x, *y;
        check(cudaMalloc(&x, n * sizeof(float)));
        check(cudaMalloc(&y, n * sizeof(float)));
        check(cudaMemcpy(x, values.data(), n * sizeof(float), cudaMemcpyHostToDevice));
        for (int launch = 0; launch < 2 * launches; launch++) {
            if (launch >= launches) empty_l2<<<flushed / sizeof(int4) / 256, 256>>>(zeros);
            work<<<(n + 255) / 256, 256>>>(x, y, n, steps);
        }
        check(cudaDeviceSynchronize());
        check(cudaFree(x));
        check(cudaFree(y));
    }
}
#endif
