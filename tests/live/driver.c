// A stand-in for libcuda, for live.rs. Device memory is the host's, and time is counted, not measured.
//
// Every module has one kernel, `fill(unsigned* y, unsigned n, unsigned mode)`, which takes 1 us for each
// thread of its block. With -DOLD it lacks the functions that came with CUDA 12.4.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RIGHT, SKIPS, FAULTS, HANGS, CRASHES };
static int status;
static long now_us;
static char fill[] = "fill", harness[] = "harness";

#define NOTHING(name) int name() { return 0; }
NOTHING(cuInit) NOTHING(cuDevicePrimaryCtxRetain) NOTHING(cuDevicePrimaryCtxRelease_v2) NOTHING(cuCtxSetCurrent)
NOTHING(cuStreamCreate) NOTHING(cuStreamDestroy_v2) NOTHING(cuModuleLoadDataEx) NOTHING(cuModuleUnload)
NOTHING(cuDeviceGet) NOTHING(cuDeviceGetUuid_v2) NOTHING(cuDeviceTotalMem_v2)

int cuDriverGetVersion(int* version) { *version = 12020; return 0; }
int cuDeviceGetName(char* name) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetAttribute(int* value, int which) { *value = which == 10 ? 32 : which == 39 ? 2048 : 8; return 0; }
int cuFuncGetAttribute(int* value, int which) { *value = which == 0 ? 1024 : 0; return 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { *blocks = 8; return 0; }

int cuMemAlloc_v2(void** address, size_t bytes) { return bytes < 1 << 20 && (*address = malloc(bytes)) ? 0 : 2; }
int cuMemFree_v2(void* address) { free(address); return 0; }
int cuMemsetD8Async(void* to, unsigned char byte, size_t bytes) { memset(to, byte, bytes); return 0; }
int cuMemcpyAsync(void* to, void* from, size_t bytes) { memcpy(to, from, bytes); return 0; }
int cuStreamQuery() { return status; }
int cuStreamSynchronize() { if (status == 600) abort(); return status; }

int cuEventCreate(long** event) { *event = malloc(sizeof(long)); return 0; }
int cuEventRecord(long* event) { *event = now_us; return 0; }
int cuEventElapsedTime(float* ms, long* start, long* end) { *ms = (*end - *start) / 1e3; return 0; }
int cuEventDestroy_v2(long* event) { free(event); return 0; }

int cuModuleGetFunction(char** function, void* module, const char* name) {
    *function = strcmp(name, fill) ? harness : fill;
    return *function == fill || strstr(name, "dbg_gpu_") ? 0 : 500;
}

#ifndef OLD
int cuModuleGetFunctionCount(unsigned* count) { *count = 1; return 0; }
int cuModuleEnumerateFunctions(char** functions) { *functions = fill; return 0; }
int cuFuncGetName(char** name, char* function) { *name = function; return 0; }
int cuFuncGetParamInfo(char* function, size_t index, size_t* offset, size_t* size) {
    *size = index ? 4 : 8;
    return index >= (function == fill ? 3 : 1);
}
#endif

int cuLaunchKernel(char* function, int gx, int gy, int gz, int bx, int by, int bz, int shared, void* stream, void** values) {
    now_us += bx;
    if (function != fill) return 0;
    unsigned *y = *(unsigned**)values[0], n = *(unsigned*)values[1], mode = *(unsigned*)values[2];
    for (unsigned at = 0; at < n; at++) if (mode != SKIPS || at != 3) y[at] = at;
    if (mode == CRASHES) raise(SIGKILL);
    status = mode == FAULTS ? 700 : mode == HANGS ? 600 : 0;
    return 0;
}
