/* Stands in for libcuda.so.1: it loads the injected library when CUDA starts, as the driver does. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGetName(char *name, int size, int device) { (void)device; snprintf(name, size, "Stand-in GPU"); return 0; }

int cuInit(unsigned flags) {
    const char *path = getenv("CUDA_INJECTION64_PATH");
    (void)flags;
    if (!path) return 0;
    int (*initialize)(void) = (int (*)(void))dlsym(dlopen(path, RTLD_NOW), "InitializeInjection");
    return initialize && initialize() == 1 ? 0 : 999;
}
