/* Stands in for libnvidia-ml.so.1. It has only functions that read. The card runs at STAND_IN_MHZ, held there by a power
 * cap if that is less than its top clock. That cap is below the default, but for STAND_IN_FULL_POWER.
 * With STAND_IN_NEIGHBOUR, another process keeps it so many percent busy. */
#include "card.h"
#include <signal.h>
#include <stdio.h>

enum { TOP_MHZ = 2000, POWER_CAP = 4, NOT_SUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7, NO_DRIVER = 9, FOREIGN = 5000000 };
typedef struct { uint32_t pid; uint64_t bytes; uint32_t instances[2]; } Process;
typedef struct { uint32_t pid; uint64_t time; uint32_t pct[4]; } Load;

static unsigned mhz(void) { return getenv("STAND_IN_MHZ") ? atoi(getenv("STAND_IN_MHZ")) : TOP_MHZ; }

/* 0 before its first kernel. In a container, the driver gives the host's id. */
static uint32_t program(void) {
    Entry first = {0};
    if (has_fault("in-program")) return getpid(); /* As under `bench`. */
    int ledger = open_ledger();
    int has_run = ledger >= 0 && read(ledger, &first, sizeof first) > 0;
    close(ledger);
    return has_run ? first.pid + (has_fault("container") ? FOREIGN : 0) : 0;
}

int nvmlInit_v2(void) {
    while (has_fault("nvml-hangs")) pause();
    return has_fault("nvml-crashes") ? raise(SIGKILL) : has_fault("nvml-fails") ? NO_DRIVER : 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) { *count = 1; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **card) { *card = &card + index; return 0; }
int nvmlDeviceGetUUID(void *card, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-00000000-0000-0000-0000-00000000000%s", getenv("STAND_IN_CARD") ? getenv("STAND_IN_CARD") : "1");
    return 0;
}
int nvmlDeviceGetClockInfo(void *card, int which, unsigned *value) { *value = which == 1 ? mhz() : 2600; return 0; }
int nvmlDeviceGetMaxClockInfo(void *card, int which, unsigned *value) { *value = which == 1 ? TOP_MHZ : 2600; return 0; }
int nvmlDeviceGetPowerUsage(void *card, unsigned *milliwatts) { *milliwatts = 650000; return 0; }
int nvmlDeviceGetEnforcedPowerLimit(void *card, unsigned *milliwatts) { *milliwatts = 700000; return 0; }
int nvmlDeviceGetPowerManagementDefaultLimit(void *card, unsigned *milliwatts) {
    *milliwatts = getenv("STAND_IN_FULL_POWER") ? 700000 : 900000;
    return 0;
}
int nvmlDeviceGetTemperature(void *card, int sensor, unsigned *degrees) { *degrees = 70; return 0; }
int nvmlDeviceGetCurrentClocksThrottleReasons(void *card, uint64_t *bits) { *bits = mhz() < TOP_MHZ ? POWER_CAP : 0; return 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count, Process *all) {
    uint32_t own = program(), has_neighbour = getenv("STAND_IN_NEIGHBOUR") != NULL, room = *count;
    *count = has_neighbour + (own != 0);
    if (room < *count) return TOO_SMALL;
    if (own) *all++ = (Process){own};
    if (has_neighbour) *all = (Process){FOREIGN};
    return 0;
}

int nvmlDeviceGetProcessUtilization(void *card, Load *all, unsigned *count, uint64_t since) {
    uint32_t own = program(), pct = getenv("STAND_IN_NEIGHBOUR") ? atoi(getenv("STAND_IN_NEIGHBOUR")) : 0, room = *count;
    if (has_fault("no-loads")) return NOT_SUPPORTED;
    *count = (pct != 0) + (own != 0);
    if (*count == 0) return NOT_FOUND;
    if (room < *count) return TOO_SMALL;
    if (own) *all++ = (Load){own, since + 1, {100 - pct}};
    if (pct) *all = (Load){FOREIGN, since + 1, {pct}};
    return 0;
}
