__global__ void saxpy(int n, float a, const float* x, float* y) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < n) y[at] += a * x[at];
}
