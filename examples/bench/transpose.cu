// Transposes an n x n matrix through a tile in shared memory. A block is 32 x ROWS threads.
// PAD widens the tile's rows, which moves the elements of a column into different banks.

__global__ void transpose(const float* __restrict__ from, float* __restrict__ to, int n) {
    __shared__ float tile[32][32 + PAD];
    int x = blockIdx.x * 32 + threadIdx.x, y = blockIdx.y * 32 + threadIdx.y;
#pragma unroll
    for (int row = 0; row < 32; row += ROWS) {
        if (x < n && y + row < n) tile[threadIdx.y + row][threadIdx.x] = from[(y + row) * n + x];
    }
    __syncthreads();
    x = blockIdx.y * 32 + threadIdx.x, y = blockIdx.x * 32 + threadIdx.y;
#pragma unroll
    for (int row = 0; row < 32; row += ROWS) {
        if (x < n && y + row < n) to[(y + row) * n + x] = tile[threadIdx.x][threadIdx.y + row];
    }
}

// One thread an element: slow, and plainly right.
__global__ void transpose_plainly(const float* from, float* to, int n) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < n * n) to[at] = from[at % n * n + at / n];
}
