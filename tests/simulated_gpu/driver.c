/* libcuda.so.1 for GPUs whose memory is the host's. It runs no kernel; kernels.py does their work. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

enum { MOST_GPUS = 8 };
enum compute_mode { PROHIBITED = 2, EXCLUSIVE = 3 };

static pid_t started_in;
static struct gpu {
    int index; /* in the machine */
    int has_context;
    size_t memory;
    atomic_size_t allocated;
} gpus[MOST_GPUS]; /* the visible ones */
static int visible_count;
static int sticky_error; /* spoils all later work of this process */
static _Thread_local int current;

/* A list gives each GPU its own value, as in nvml.c. */
static const char *value_of(const char *name, int index) {
    const char *value = getenv(name), *comma;
    while (value && index-- > 0 && (comma = strchr(value, ','))) value = comma + 1;
    return value && *value ? value : NULL;
}

static long setting(const char *name, int index, long usual) {
    return value_of(name, index) ? atol(value_of(name, index)) : usual;
}

static int has_fault(const char *name, int index) {
    const char *fault = value_of("SIMULATED_FAULT", index), *trigger = getenv("SIMULATED_FAULT_AFTER");
    return fault && !strncmp(fault, name, strlen(name)) && (!trigger || !access(trigger, F_OK));
}

/* Takes an index or a UUID, and says whether it names a GPU. */
static int add_visible(const char *entry) {
    int index, is_instance = !strncmp(entry, "MIG-", 4);
    int is_uuid = is_instance || !strncmp(entry, "GPU-", 4);
    if (sscanf(is_uuid ? entry + 4 : entry, is_uuid ? "%8x" : "%d", &index) != 1) return 0;
    if (index < 0 || index >= setting("SIMULATED_GPUS", 0, 1) || visible_count == MOST_GPUS) return 0;
    if (!has_fault("lost", index)) {
        size_t memory = (size_t)setting("SIMULATED_MEMORY_MB", index, 16384) << 20;
        long instances = setting("SIMULATED_MIG", index, 0);
        gpus[visible_count].index = index;
        gpus[visible_count++].memory = instances > 0 ? memory / instances : memory;
    }
    return 1;
}

/* As CUDA reads the list: once, and up to the first entry that names no GPU. */
static void find_visible(void) {
    const char *chosen = getenv("CUDA_VISIBLE_DEVICES");
    char *list = strdupa(chosen ? chosen : "0,1,2,3,4,5,6,7"), *entry;
    while ((entry = strsep(&list, ",")) && add_visible(entry)) {}
}

int cuInit(unsigned flags) {
    if (!started_in) {
        started_in = getpid();
        find_visible();
    }
    if (started_in != getpid()) return NOT_INITIALIZED; /* a fork of a process that had started CUDA */
    return visible_count ? SUCCESS : NO_DEVICE;
}

static int check(int device) {
    if (started_in != getpid()) return NOT_INITIALIZED;
    return device >= 0 && device < visible_count ? SUCCESS : INVALID_DEVICE;
}

/* In exclusive mode, a process holds its GPU until it ends, by a lock on a file beside this library. */
static int claim(int index) {
    long mode = setting("SIMULATED_MODE", index, 0);
    if (has_fault("busy", index) || mode == PROHIBITED) return 0;
    if (mode != EXCLUSIVE) return 1;
    Dl_info library;
    char path[PATH_MAX];
    dladdr(&started_in, &library);
    snprintf(path, sizeof path, "%s.%d.lock", library.dli_fname, index);
    int file = open(path, O_CREAT | O_WRONLY | O_CLOEXEC, 0644);
    if (!lockf(file, F_TLOCK, 0)) return 1;
    close(file);
    return 0;
}

/* All work on a GPU needs a context, so this is where faults show. */
static int enter(int device) {
    if (check(device)) return check(device);
    struct gpu *gpu = gpus + device;
    if (!gpu->has_context && !(gpu->has_context = claim(gpu->index))) return DEVICE_UNAVAILABLE;
    if (!sticky_error && has_fault("lost", gpu->index)) sticky_error = LAUNCH_FAILURE;
    if (!sticky_error && has_fault("ecc", gpu->index)) sticky_error = ECC_UNCORRECTABLE;
    return sticky_error;
}

/* For kernels.py. */
void simulated_assert(void) { sticky_error = DEVICE_SIDE_ASSERT; }

int cuDriverGetVersion(int *version) {
    *version = setting("SIMULATED_CUDA", 0, 13000);
    return SUCCESS;
}

int cuGetErrorString(int status, const char **text) {
    *text = "an error of the simulated driver";
    return SUCCESS;
}

/* Devices */

int cuDeviceGetCount(int *count) {
    *count = visible_count;
    return check(0);
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return check(ordinal);
}

int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "Simulated GPU");
    return check(device);
}

int cuDeviceGetUuid(unsigned char *uuid, int device) {
    if (check(device)) return check(device);
    memset(uuid, 0, 16);
    uuid[3] = gpus[device].index;
    return SUCCESS;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    if (check(device)) return check(device);
    *bytes = gpus[device].memory;
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    if (check(device)) return check(device);
    switch (attribute) {
    case THREADS_PER_BLOCK: *value = 1024; break;
    case WARP_SIZE: *value = 32; break;
    case PROCESSORS: *value = 108; break;
    case MAJOR: *value = setting("SIMULATED_CAPABILITY", gpus[device].index, 80) / 10; break;
    case MINOR: *value = setting("SIMULATED_CAPABILITY", gpus[device].index, 80) % 10; break;
    default: *value = 0;
    }
    return SUCCESS;
}

/* Contexts: each device has one, whose handle is the address of its entry. */

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = check(device) ? NULL : gpus + device;
    return enter(device);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active) {
    *flags = 0;
    *is_active = !check(device) && gpus[device].has_context;
    return check(device);
}

int cuDevicePrimaryCtxRelease_v2(int device) { return check(device); }

int cuCtxGetCurrent(void **context) {
    *context = gpus[current].has_context ? gpus + current : NULL;
    return check(current);
}

int cuCtxSetCurrent(void *context) {
    current = context ? (struct gpu *)context - gpus : 0;
    return check(current);
}

int cuCtxGetDevice(int *device) {
    *device = current;
    return check(current);
}

int cuCtxSynchronize(void) { return enter(current); }

/* Memory: a block follows a page that describes it, and costs the host only what is written to it. */

struct block {
    size_t bytes;
    int device;
};
enum { PAGE = 4096 };

int cuMemAlloc_v2(void **memory, size_t bytes) {
    if (enter(current)) return enter(current);
    if (bytes > gpus[current].memory - gpus[current].allocated) return OUT_OF_MEMORY;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    struct block *block = mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (block == MAP_FAILED) return OUT_OF_MEMORY;
    *block = (struct block){bytes, current};
    gpus[current].allocated += bytes;
    *memory = (char *)block + PAGE;
    return SUCCESS;
}

int cuMemFree_v2(void *memory) {
    if (memory) {
        struct block *block = (struct block *)((char *)memory - PAGE);
        gpus[block->device].allocated -= block->bytes;
        munmap(block, PAGE + block->bytes);
    }
    return enter(current);
}

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    *total = gpus[current].memory;
    *free = *total - gpus[current].allocated;
    return enter(current);
}

/* cuda-bindings, and so numba, find each function through this. What is not here stays unknown to them. */
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    char newer[128];
    snprintf(newer, sizeof newer, "%s_v2", name);
    if (!(*function = dlsym(self, newer))) *function = dlsym(self, name);
    if (status) *status = !*function;
    return SUCCESS;
}
