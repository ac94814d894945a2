/* Stands in for CUPTI's PM sampling, in the same library as cupti.c. A kernel loads the card by its name.
 * Parameters are words at CUPTI's offsets, and one of another size than CUPTI's headers give is refused. */
#include "card.h"
#include <signal.h>
#include <stdio.h>

enum { INVALID = 1, WRONG_ORDER = 7, BUSY = 26, CLOSED = 35, UNKNOWN = 999, MOST_ENTRIES = 4096 };
enum { ISSUE, TENSOR, ACTIVE, READ, WRITE, L1, FP64, UNITS };
static const char *const metrics[UNITS] = {"sm__inst_executed_realtime", "sm__pipe_tensor_cycles_active_realtime", "sm__cycles_active",
    "dram__read_throughput", "dram__write_throughput", "l1tex__data_pipe_lsu_wavefronts", "sm__pipe_fp64_cycles_active"};
static const struct { const char *name; double pct[UNITS]; } kinds[] = {
    {"copy", {10, 0, 100, 45, 45, 20, 0}}, {"gemm", {30, 80, 100, 15, 5, 40, 0}}, {"", {95, 0, 100, 2, 0, 5, 0}}};

typedef struct { uint64_t start, end; double pct[UNITS]; } Sample;
typedef struct { uint64_t count; Sample samples[]; } Image;

static Entry entries[MOST_ENTRIES];
static uint64_t passes, interval, next, stopped;
static int is_initialized, is_running, decodings;

int cuptiGetTimestamp(uint64_t *time);

#define CALL(name, size) static int name##_checked(uint64_t *word); \
    int name(uint64_t *word) { return word[0] == size && !word[1] ? name##_checked(word) : INVALID; } \
    static int name##_checked(uint64_t *word)

static int unit_of(const char *name) {
    char known[100];
    for (int unit = 0; unit < UNITS; unit++) {
        snprintf(known, sizeof known, "%s.avg.pct_of_peak_sustained_elapsed", metrics[unit]);
        if (strcmp(name, known) == 0) return unit;
    }
    return -1;
}

CALL(cuptiProfilerInitialize, 16) { is_initialized = 1; return has_fault("crash") ? raise(SIGKILL) : 0; }
CALL(cuptiProfilerDeviceSupported, 52) {
    for (int at = 5; at < 12; at++) ((uint32_t *)word)[at] = at == 8 && has_fault("virtual") ? 2 : 3;
    return 0;
}
CALL(cuptiDeviceGetChipName, 32) { word[3] = (uint64_t)"GH100"; return is_initialized ? 0 : WRONG_ORDER; }
CALL(cuptiPmSamplingGetCounterAvailability, 40) { word[3] = 8; return has_fault("closed") ? CLOSED : 0; }
CALL(cuptiProfilerHostInitialize, 48) { word[5] = 1, passes = 0; return (uint32_t)word[2] == 1 ? 0 : INVALID; }
CALL(cuptiProfilerHostDeinitialize, 24) { return 0; }
/* Each call takes a pass of its own. As on most real chips, FP64 takes more. */
CALL(cuptiProfilerHostConfigAddMetrics, 40) {
    passes++;
    for (uint64_t at = 0; at < word[4]; at++) {
        int unit = unit_of(((const char **)word[3])[at]);
        if (unit < 0 || has_fault("unknown-chip")) return INVALID;
        if (unit == FP64) passes += 3;
    }
    return 0;
}
CALL(cuptiProfilerHostGetConfigImageSize, 32) { word[3] = 1; return 0; }
CALL(cuptiProfilerHostGetConfigImage, 40) { *(uint8_t *)word[4] = passes; return 0; }
CALL(cuptiProfilerHostGetNumOfPasses, 40) { word[4] = *(uint8_t *)word[3]; return 0; }

CALL(cuptiPmSamplingEnable, 32) { word[3] = 1; return has_fault("busy") ? BUSY : 0; }
CALL(cuptiPmSamplingDisable, 24) { return 0; }
CALL(cuptiPmSamplingSetConfig, 64) { interval = word[6]; return *(uint8_t *)word[4] == 1 && (uint32_t)word[7] == 1 ? 0 : INVALID; }
CALL(cuptiPmSamplingGetCounterDataSize, 56) { word[6] = sizeof(Image) + (uint32_t)word[5] * sizeof(Sample); return is_running ? WRONG_ORDER : 0; }
CALL(cuptiPmSamplingCounterDataImageInitialize, 40) { ((Image *)word[4])->count = 0; return 0; }
CALL(cuptiPmSamplingStart, 24) { return is_running++ ? WRONG_ORDER : cuptiGetTimestamp(&next); }
CALL(cuptiPmSamplingStop, 24) { return --is_running ? WRONG_ORDER : cuptiGetTimestamp(&stopped); }

static Sample take_sample(size_t count) {
    Sample sample = {next, next + interval, {0}};
    for (Entry *own = entries; own < entries + count && !has_fault("blind"); own++) {
        uint64_t start = own->start > sample.start ? own->start : sample.start, end = own->end < sample.end ? own->end : sample.end;
        int kind = 0;
        if (start >= end) continue;
        while (strncmp(own->name, kinds[kind].name, strlen(kinds[kind].name)) != 0) kind++;
        for (int unit = 0; unit < UNITS; unit++) sample.pct[unit] += kinds[kind].pct[unit] * (end - start) / interval;
    }
    next += interval;
    return sample;
}

CALL(cuptiPmSamplingDecodeData, 45) {
    Image *image = (Image *)word[3];
    uint64_t room = (word[4] - sizeof(Image)) / sizeof(Sample), until = stopped;
    if (has_fault("breaks") && decodings++) return UNKNOWN;
    int ledger = open_ledger();
    if (is_running) cuptiGetTimestamp(&until);
    size_t count = ledger < 0 ? 0 : read(ledger, entries, sizeof entries) / sizeof(Entry);
    close(ledger);
    while (image->count < room && next + interval <= until) image->samples[image->count++] = take_sample(count);
    ((uint32_t *)word)[10] = next + interval <= until ? 1 : 0;
    /* As on an H200, what does not fit into the image is lost. */
    if (next < until) next += (until - next) / interval * interval;
    ((uint8_t *)word)[44] = has_fault("overflow");
    return 0;
}

CALL(cuptiPmSamplingGetCounterDataInfo, 56) { word[4] = word[5] = word[6] = ((Image *)word[2])->count; return 0; }

CALL(cuptiPmSamplingCounterDataGetSampleInfo, 64) {
    Sample *sample = &((Image *)word[3])->samples[word[5]];
    uint64_t ahead = has_fault("other-clock") ? 3600000000000 : has_fault("skew") ? 300000 : 0;
    word[6] = sample->start + ahead, word[7] = sample->end + ahead;
    return 0;
}

CALL(cuptiProfilerHostEvaluateToGpuValues, 72) {
    Sample *sample = &((Image *)word[3])->samples[word[5]];
    for (uint64_t at = 0; at < word[7]; at++) ((double *)word[8])[at] = sample->pct[unit_of(((const char **)word[6])[at])];
    if (has_fault("slow") && word[5] % 128 == 0) usleep(128 * 80);
    return 0;
}
