// A stand-in for NVML, the driver's management library. Build it as libnvidia-ml.so.1; it needs no headers.
//
//   SIMULATED_GPUS        how many there are (1)
//   SIMULATED_CUDA        the newest CUDA that the driver runs (13000)
//   SIMULATED_CAPABILITY  80 stands for 8.0 (80)
//   SIMULATED_MEMORY_MB   (16384)
//   SIMULATED_MODE        0 shared, 2 prohibited, 3 one process at a time (0)
//   SIMULATED_MIG         instances on each GPU; -1 is MIG turned on with none (0)
//   SIMULATED_OFF_BUS     1 for a GPU that has fallen off the bus (0)
//   SIMULATED_FAULT       "mismatch" or "unloaded" stop NVML from starting; other faults are CUDA's to show
//
// From SIMULATED_CAPABILITY to SIMULATED_OFF_BUS, a list such as "70,80" gives each GPU its own value.
// GPU n has the UUID GPU-0000000n-0000-0000-0000-000000000000, and its instance i is MIG-0000000n-000i-...
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SUCCESS = 0,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    GPU_IS_LOST = 15,
    VERSION_MISMATCH = 18,
};
enum { MOST_INSTANCES = 7 };

// A handle holds its GPU's number, and above it its MIG instance's. Both count from 1.
typedef uintptr_t handle;
static int gpu_of(handle device) { return (device & 0xff) - 1; }
static int instance_of(handle device) { return (device >> 8) - 1; }

static int setting(const char *name, int gpu, int otherwise) {
    const char *value = getenv(name), *comma;
    if (!value || !*value) return otherwise;
    while (gpu-- > 0 && (comma = strchr(value, ','))) value = comma + 1;
    return atoi(value);
}

static int has_fault(const char *name) {
    const char *fault = getenv("SIMULATED_FAULT");
    return fault && !strcmp(fault, name);
}

static int copy_text(char *buffer, unsigned size, const char *text) {
    if (strlen(text) >= size) return INSUFFICIENT_SIZE;
    strcpy(buffer, text);
    return SUCCESS;
}

int nvmlInitWithFlags(unsigned flags) {
    return has_fault("mismatch") ? VERSION_MISMATCH : has_fault("unloaded") ? DRIVER_NOT_LOADED : SUCCESS;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlInit(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return SUCCESS; }

const char *nvmlErrorString(int status) {
    switch (status) {
    case SUCCESS: return "Success";
    case INVALID_ARGUMENT: return "Invalid Argument";
    case NOT_SUPPORTED: return "Not Supported";
    case NOT_FOUND: return "Not Found";
    case DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case GPU_IS_LOST: return "GPU is lost";
    case VERSION_MISMATCH: return "Driver/library version mismatch";
    default: return "Unknown Error";
    }
}

int nvmlSystemGetCudaDriverVersion(int *version) {
    *version = setting("SIMULATED_CUDA", 0, 13000);
    return SUCCESS;
}
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvmlSystemGetCudaDriverVersion(version); }

int nvmlSystemGetDriverVersion(char *buffer, unsigned size) {
    int cuda = setting("SIMULATED_CUDA", 0, 13000);
    const char *branch = cuda >= 13000 ? "580" : cuda >= 12080 ? "570" : cuda >= 12000 ? "535" : "470";
    char version[16];
    snprintf(version, sizeof version, "%s.0.0", branch);
    return copy_text(buffer, size, version);
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = setting("SIMULATED_GPUS", 0, 1);
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *device) {
    if (index >= (unsigned)setting("SIMULATED_GPUS", 0, 1)) return INVALID_ARGUMENT;
    if (setting("SIMULATED_OFF_BUS", index, 0)) return GPU_IS_LOST;
    *device = index + 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, handle *device) {
    unsigned index;
    return sscanf(uuid, "GPU-%8x-", &index) == 1 ? nvmlDeviceGetHandleByIndex_v2(index, device) : NOT_FOUND;
}

int nvmlDeviceGetIndex(handle device, unsigned *index) {
    *index = gpu_of(device);
    return SUCCESS;
}

int nvmlDeviceGetName(handle device, char *buffer, unsigned size) {
    return copy_text(buffer, size, "Simulated GPU");
}

int nvmlDeviceGetUUID(handle device, char *buffer, unsigned size) {
    int instance = instance_of(device);
    char uuid[64];
    snprintf(uuid, sizeof uuid, "%s-%08x-%04x-0000-0000-000000000000", instance < 0 ? "GPU" : "MIG",
             gpu_of(device), instance < 0 ? 0 : instance);
    return copy_text(buffer, size, uuid);
}

int nvmlDeviceGetCudaComputeCapability(handle device, int *major, int *minor) {
    if (instance_of(device) >= 0) return INVALID_ARGUMENT;  // it is asked of the whole GPU
    int capability = setting("SIMULATED_CAPABILITY", gpu_of(device), 80);
    *major = capability / 10;
    *minor = capability % 10;
    return SUCCESS;
}

typedef struct { unsigned long long total, free, used; } memory_info;

int nvmlDeviceGetMemoryInfo(handle device, memory_info *memory) {
    unsigned long long total = (unsigned long long)setting("SIMULATED_MEMORY_MB", gpu_of(device), 16384) << 20;
    if (instance_of(device) >= 0) total /= setting("SIMULATED_MIG", gpu_of(device), 1);
    *memory = (memory_info){total, total, 0};
    return SUCCESS;
}

int nvmlDeviceGetComputeMode(handle device, int *mode) {
    *mode = setting("SIMULATED_MODE", gpu_of(device), 0);
    return SUCCESS;
}

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending) {
    if (setting("SIMULATED_CAPABILITY", gpu_of(device), 80) < 80) return NOT_SUPPORTED;
    *current = *pending = setting("SIMULATED_MIG", gpu_of(device), 0) != 0;
    return SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) {
    *count = MOST_INSTANCES;
    return SUCCESS;
}

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *instance) {
    if ((int)index >= setting("SIMULATED_MIG", gpu_of(device), 0)) return NOT_FOUND;
    *instance = device | (index + 1) << 8;
    return SUCCESS;
}

// Out of memory, torch asks who else is on the GPU, and asserts on the refusal that a MIG instance gets.
int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, handle *device) {
    return nvmlDeviceGetHandleByIndex_v2(0, device);
}
int nvmlDeviceGetComputeRunningProcesses(handle device, unsigned *count) {
    *count = 0;
    return setting("SIMULATED_MIG", gpu_of(device), 0) ? NO_PERMISSION : SUCCESS;
}
int nvmlDeviceGetComputeRunningProcesses_v3(handle device, unsigned *count) {
    return nvmlDeviceGetComputeRunningProcesses(device, count);
}

// torch looks these up as soon as it opens the library, and copes with the answer.
int nvmlDeviceGetGpuFabricInfoV() { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkRemoteDeviceType() { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return NOT_SUPPORTED; }
