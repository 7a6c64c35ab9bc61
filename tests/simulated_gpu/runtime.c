/* The calls of the CUDA runtime, 12 and 13, that torch makes. Loaded before the real runtime, it is found
 * first. The real one still supplies the text of each error. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "machine.h"

static _Thread_local int last_error;

static int noted(int status) {
    if (status) last_error = status;
    return status;
}

#define TRY(call) \
    do { \
        int status = (call); \
        if (status) return noted(status); \
    } while (0)

/* A runtime works on any driver of its own major version, or of a later one. */
static int start(void) {
    static int needed;
    int version;
    if (!needed) needed = dlopen("libcudart.so.13", RTLD_LAZY | RTLD_NOLOAD) ? 13000 : 12000;
    cuDriverGetVersion(&version);
    return version < needed ? INSUFFICIENT_DRIVER : cuInit(0);
}

/* Everything happens at once, so to wait or to queue work is only to look for an error. */
int cudaDeviceSynchronize(void) {
    TRY(start());
    return noted(cuCtxSynchronize());
}

#define ONLY_CHECKS(name) \
    int name() { return cudaDeviceSynchronize(); }

int cudaPeekAtLastError(void) { return last_error; }

int cudaGetLastError(void) {
    int status = last_error;
    last_error = SUCCESS;
    return status;
}

int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }

static int not_supported(void) { return NOT_SUPPORTED; }

/* torch insists on finding many functions that it will not call. */
int cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags, int *is_missing) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_LAZY), name);
    if (!*function) *function = not_supported;
    if (is_missing) *is_missing = 0;
    return SUCCESS;
}

int cudaGetDriverEntryPointByVersion(
    const char *name, void **function, unsigned version, unsigned long long flags, int *is_missing
) {
    return cudaGetDriverEntryPoint(name, function, flags, is_missing);
}

/* Devices */

int cudaGetDeviceCount(int *count) {
    *count = 0;
    TRY(start());
    return noted(cuDeviceGetCount(count));
}

int cudaGetDevice(int *device) {
    TRY(start());
    return noted(cuCtxGetDevice(device));
}

int cudaSetDevice(int device) {
    void *context;
    TRY(start());
    TRY(cuDevicePrimaryCtxRetain(&context, device));
    return noted(cuCtxSetCurrent(context));
}

int cudaDeviceGetAttribute(int *value, int attribute, int device) {
    TRY(start());
    return noted(cuDeviceGetAttribute(value, attribute, device));
}

int cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    *can = 0;
    return noted(start());
}

/* How cudaDeviceProp begins, in both versions. The caller has zeroed the rest. */
struct properties {
    char name[256];
    unsigned char uuid[16];
    char luid[8];
    unsigned luid_mask;
    size_t memory, shared_memory;
    int registers, warp_size;
    size_t pitch;
    int threads_per_block, block_size[3], grid_size[3];
    int clock_rate; /* padding in 13 */
    size_t constant_memory;
    int major, minor;
};

int cudaGetDeviceProperties(struct properties *properties, int device) {
    TRY(start());
    *properties = (struct properties){0};
    TRY(cuDeviceGetName(properties->name, sizeof properties->name, device));
    cuDeviceGetUuid(properties->uuid, device);
    cuDeviceTotalMem_v2(&properties->memory, device);
    cuDeviceGetAttribute(&properties->warp_size, WARP_SIZE, device);
    cuDeviceGetAttribute(&properties->threads_per_block, THREADS_PER_BLOCK, device);
    cuDeviceGetAttribute(&properties->major, MAJOR, device);
    return cuDeviceGetAttribute(&properties->minor, MINOR, device);
}

int cudaGetDeviceProperties_v2(struct properties *properties, int device) {
    return cudaGetDeviceProperties(properties, device);
}

/* Memory */

int cudaMalloc(void **memory, size_t bytes) {
    TRY(start());
    return noted(cuMemAlloc_v2(memory, bytes));
}

int cudaFree(void *memory) {
    TRY(start());
    return noted(cuMemFree_v2(memory));
}

int cudaMemGetInfo(size_t *free, size_t *total) {
    TRY(start());
    return noted(cuMemGetInfo_v2(free, total));
}

int cudaHostAlloc(void **memory, size_t bytes, unsigned flags) {
    TRY(cudaDeviceSynchronize());
    return noted(posix_memalign(memory, 4096, bytes) ? OUT_OF_MEMORY : SUCCESS);
}

int cudaFreeHost(void *memory) {
    free(memory);
    return SUCCESS;
}

/* No memory counts as pinned, which only costs a copy. */
int cudaPointerGetAttributes(int *kind, const void *memory) {
    *kind = 0;
    return noted(start());
}

int cudaMemcpy(void *to, const void *from, size_t bytes) {
    TRY(cudaDeviceSynchronize());
    memmove(to, from, bytes);
    return SUCCESS;
}

int cudaMemset(void *memory, int value, size_t bytes) {
    TRY(cudaDeviceSynchronize());
    memset(memory, value, bytes);
    return SUCCESS;
}

int cudaMemcpyAsync(void *to, const void *from, size_t bytes) { return cudaMemcpy(to, from, bytes); }
int cudaMemsetAsync(void *memory, int value, size_t bytes) { return cudaMemset(memory, value, bytes); }

/* Streams and events */

#define MAKES_A_HANDLE(name) \
    int name(void **handle) { \
        *handle = malloc(1); \
        return cudaDeviceSynchronize(); \
    }

MAKES_A_HANDLE(cudaStreamCreate)
MAKES_A_HANDLE(cudaStreamCreateWithPriority)
MAKES_A_HANDLE(cudaEventCreate)
MAKES_A_HANDLE(cudaEventCreateWithFlags)
ONLY_CHECKS(cudaStreamDestroy)
ONLY_CHECKS(cudaStreamQuery)
ONLY_CHECKS(cudaStreamSynchronize)
ONLY_CHECKS(cudaStreamWaitEvent)
ONLY_CHECKS(cudaEventDestroy)
ONLY_CHECKS(cudaEventQuery)
ONLY_CHECKS(cudaEventRecord)
ONLY_CHECKS(cudaEventRecordWithFlags)
ONLY_CHECKS(cudaEventSynchronize)

int cudaEventElapsedTime(float *milliseconds) {
    *milliseconds = 0;
    return cudaDeviceSynchronize();
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -5;
    return cudaDeviceSynchronize();
}

int cudaStreamIsCapturing(void *stream, int *is_capturing) {
    *is_capturing = 0;
    return cudaDeviceSynchronize();
}

int cudaStreamGetCaptureInfo(void *stream, int *state) { return cudaStreamIsCapturing(stream, state); }
int cudaStreamGetCaptureInfo_v2(void *stream, int *state) { return cudaStreamIsCapturing(stream, state); }
int cudaThreadExchangeStreamCaptureMode(int *mode) { return SUCCESS; }

/* Kernels: one that gets past kernels.py must fail, not leave its output unwritten. */

#define CANNOT_LAUNCH(name) \
    int name() { return noted(NO_KERNEL_IMAGE); }

CANNOT_LAUNCH(__cudaPushCallConfiguration) /* the first half of <<<...>>> */
CANNOT_LAUNCH(cudaLaunchKernel)
CANNOT_LAUNCH(cudaLaunchKernelExC)
