/* Stands in for libnvidia-ml.so.1 under the real Python bindings.
 *
 * Every call answers from the file in NVML_STAND_IN_STATE, which has lines of `SCOPE.KEY=VALUE`.
 * SCOPE is a GPU's index or `system`. VALUE is a value, `!CODE` for an NVML error, or `!hang`.
 * The key `everything` overrides the rest of its scope, and a missing key is "not supported".
 * -DDRIVER=525 and the like choose which symbols exist.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6,
       INSUFFICIENT_SIZE = 7, TIMEOUT = 10, VERSION_MISMATCH = 25 };
enum { MAX_GPUS = 128, MAX_VALUE = 8192, XID_EVENTS = 8 };

typedef unsigned long long u64;
typedef struct { int watched; long delivered; } Device;
static Device devices[MAX_GPUS], mig_slices[MAX_GPUS];
static int initialised;

#define TRY(call) do { int status_ = (call); if (status_) return status_; } while (0)

static int find(const Device *device, const char *key, char *value) {
    char prefix[96], line[MAX_VALUE];
    int length = device ? snprintf(prefix, sizeof prefix, "%d.%s=", (int)(device - devices), key)
                        : snprintf(prefix, sizeof prefix, "system.%s=", key);
    FILE *state = fopen(getenv("NVML_STAND_IN_STATE"), "r");
    int found = 0;
    while (state && !found && fgets(line, sizeof line, state))
        found = !strncmp(line, prefix, length);
    if (state) fclose(state);
    if (found) strcpy(value, line + length), value[strcspn(value, "\n")] = 0;
    return found;
}

static int lookup(const Device *device, const char *key, char *value) {
    if (!initialised && strcmp(key, "init")) return UNINITIALIZED;
    for (;;) {
        if (!find(NULL, "everything", value) && !find(device, "everything", value) &&
            !find(device, key, value))
            return NOT_SUPPORTED;
        if (strcmp(value, "!hang")) return value[0] == '!' ? atoi(value + 1) : SUCCESS;
        usleep(20000); /* a signal does not end the hang; only a new state does */
    }
}

static int wide(const Device *device, const char *key, u64 *out) {
    char value[MAX_VALUE];
    TRY(lookup(device, key, value));
    *out = strtoull(value, NULL, 10);
    return SUCCESS;
}

static int narrow(const Device *device, const char *key, unsigned *out) {
    u64 value;
    TRY(wide(device, key, &value));
    *out = (unsigned)value;
    return SUCCESS;
}

static int text(const Device *device, const char *key, char *out, unsigned size) {
    char value[MAX_VALUE];
    TRY(lookup(device, key, value));
    if (strlen(value) >= size) return INSUFFICIENT_SIZE;
    strcpy(out, value);
    return SUCCESS;
}

#define NARROW(name, key) \
    int nvmlDeviceGet##name(Device *d, unsigned *out) { return narrow(d, key, out); }
#define WIDE(name, key) \
    int nvmlDeviceGet##name(Device *d, u64 *out) { return wide(d, key, out); }
#define TEXT(name, key) \
    int nvmlDeviceGet##name(Device *d, char *out, unsigned n) { return text(d, key, out, n); }

/* The session and its devices */

int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    unsigned unused;
    TRY(narrow(NULL, "init", &unused));
    initialised = 1;
    return SUCCESS;
}

const char *nvmlErrorString(int code) { (void)code; return "Stand-in Error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned n) { return text(NULL, "driver", out, n); }
int nvmlDeviceGetCount_v2(unsigned *count) { return narrow(NULL, "count", count); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **device) {
    unsigned count, unused;
    TRY(nvmlDeviceGetCount_v2(&count));
    if (index >= count) return INVALID_ARGUMENT;
    TRY(narrow(&devices[index], "uuid", &unused));
    *device = &devices[index];
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Device **device) {
    char value[MAX_VALUE];
    unsigned count;
    TRY(nvmlDeviceGetCount_v2(&count));
    for (unsigned index = 0; index < count; index++) {
        if (find(&devices[index], "uuid", value) && !strcmp(value, uuid))
            return nvmlDeviceGetHandleByIndex_v2(index, device);
        if (find(&devices[index], "mig_uuid", value) && !strcmp(value, uuid))
            return *device = &mig_slices[index], SUCCESS;
    }
    return NOT_FOUND;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device *slice, Device **device) {
    uintptr_t index = ((uintptr_t)slice - (uintptr_t)mig_slices) / sizeof *slice;
    if (index >= MAX_GPUS) return INVALID_ARGUMENT;
    *device = &devices[index];
    return SUCCESS;
}

int nvmlDeviceGetMigMode(Device *d, unsigned *current, unsigned *pending) {
    TRY(narrow(d, "mig_mode", current));
    *pending = *current;
    return SUCCESS;
}

/* Measures */

TEXT(UUID, "uuid")
TEXT(Name, "name")
TEXT(VbiosVersion, "vbios")
NARROW(PowerUsage, "power_mw")
NARROW(EnforcedPowerLimit, "power_limit_mw")
NARROW(CurrPcieLinkGeneration, "pcie_generation")
NARROW(MaxPcieLinkGeneration, "pcie_generation_max")
NARROW(CurrPcieLinkWidth, "pcie_width")
NARROW(MaxPcieLinkWidth, "pcie_width_max")
NARROW(PcieReplayCounter, "pcie_replays")
NARROW(RetiredPagesPendingStatus, "retirement_pending")

#if DRIVER >= 535
WIDE(CurrentClocksEventReasons, "clock_reasons")
WIDE(SupportedClocksEventReasons, "clock_reasons_supported")
#endif

#if DRIVER >= 590
typedef struct { unsigned version, sensor; int celsius; } Temperature;
int nvmlDeviceGetTemperatureV(Device *d, Temperature *out) {
    if (out->version != (sizeof *out | 1 << 24)) return VERSION_MISMATCH;
    return out->sensor ? INVALID_ARGUMENT : narrow(d, "temperature", (unsigned *)&out->celsius);
}
#endif

#if DRIVER < 999 /* the calls that NVIDIA has said it will remove */
WIDE(CurrentClocksThrottleReasons, "clock_reasons")
WIDE(SupportedClocksThrottleReasons, "clock_reasons_supported")
int nvmlDeviceGetTemperature(Device *d, unsigned sensor, unsigned *out) {
    return sensor ? INVALID_ARGUMENT : narrow(d, "temperature", out);
}
#endif

int nvmlDeviceGetClockInfo(Device *d, unsigned type, unsigned *out) {
    return narrow(d, type == 1 ? "sm_mhz" : type == 2 ? "memory_mhz" : "other_mhz", out);
}

int nvmlDeviceGetMaxClockInfo(Device *d, unsigned type, unsigned *out) {
    return narrow(d, type == 1 ? "sm_max_mhz" : type == 2 ? "memory_max_mhz" : "other_mhz", out);
}

typedef struct { unsigned gpu, memory; } Utilization;
int nvmlDeviceGetUtilizationRates(Device *d, Utilization *out) {
    return narrow(d, "utilization", &out->gpu);
}

typedef struct { unsigned version; u64 total, reserved, free, used; } Memory;
static int memory(Device *d, Memory *out) {
    TRY(wide(d, "memory_total_mib", &out->total));
    TRY(wide(d, "memory_reserved_mib", &out->reserved));
    TRY(wide(d, "memory_used_mib", &out->used));
    out->total <<= 20, out->reserved <<= 20, out->used <<= 20;
    out->free = out->total - out->reserved - out->used;
    return SUCCESS;
}

#if DRIVER >= 510
int nvmlDeviceGetMemoryInfo_v2(Device *d, Memory *out) {
    return out->version == (sizeof *out | 2 << 24) ? memory(d, out) : VERSION_MISMATCH;
}
#endif

typedef struct { u64 total, free, used; } OldMemory;
int nvmlDeviceGetMemoryInfo(Device *d, OldMemory *out) {
    Memory now;
    TRY(memory(d, &now));
    *out = (OldMemory){now.total, now.free, now.used + now.reserved};
    return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(Device *d, unsigned uncorrected, unsigned aggregate, u64 *out) {
    if (aggregate) return NOT_SUPPORTED;
    return wide(d, uncorrected ? "ecc_uncorrected" : "ecc_corrected", out);
}

int nvmlDeviceGetRemappedRows(Device *d, unsigned *corrected, unsigned *uncorrected,
                              unsigned *pending, unsigned *failed) {
    TRY(narrow(d, "remapped_corrected", corrected));
    TRY(narrow(d, "remapped_uncorrected", uncorrected));
    TRY(narrow(d, "remap_pending", pending));
    return narrow(d, "remap_failed", failed);
}

typedef struct {
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, status;
    union { double real; u64 integer; } value;
} Field;
int nvmlDeviceGetFieldValues(Device *d, int count, Field *fields) {
    unsigned type;
    TRY(narrow(d, "field_type", &type));
    for (Field *field = fields; field < fields + count; field++) {
        char key[32];
        snprintf(key, sizeof key, "field_%u", field->id);
        field->type = type;
        field->status = wide(d, key, &field->value.integer);
        if (type == 0) field->value.real = (double)field->value.integer;
    }
    return SUCCESS;
}

typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } Process;
int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, unsigned *count, Process *processes) {
    unsigned room = *count;
    TRY(narrow(d, "processes", count));
    if (room < *count) return INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *count; i++) processes[i] = (Process){4000 + i, 1 << 30, ~0u, ~0u};
    return SUCCESS;
}

/* XIDs. The key `xids` lists all that ever happened; each is delivered once, if watched by then. */

static int nth_xid(Device *device, long n, u64 *xid) {
    char value[MAX_VALUE], *next = value;
    if (!find(device, "xids", value)) return 0;
    while ((*xid = strtoull(next, &next, 10)) && n) n--;
    return *xid != 0;
}

int nvmlEventSetCreate(void **set) { return *set = devices, SUCCESS; }

int nvmlDeviceRegisterEvents(Device *device, u64 types, void *set) {
    u64 unused;
    if (types != XID_EVENTS || set != devices) return INVALID_ARGUMENT;
    TRY(wide(device, "xids", &unused));
    while (!device->watched && nth_xid(device, device->delivered, &unused)) device->delivered++;
    device->watched = 1;
    return SUCCESS;
}

typedef struct { Device *device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
int nvmlEventSetWait_v2(void *set, Event *event, unsigned timeout_ms) {
    u64 xid;
    if (set != devices) return INVALID_ARGUMENT;
    for (Device *device = devices; device < devices + MAX_GPUS; device++)
        if (device->watched && nth_xid(device, device->delivered, &xid)) {
            device->delivered++;
            *event = (Event){device, XID_EVENTS, xid, ~0u, ~0u};
            return SUCCESS;
        }
    usleep(timeout_ms * 1000);
    return TIMEOUT;
}
