/* The simulated machine as one process sees it. driver.c holds this state, and runtime.c asks for it. */
#include <stddef.h>

/* The driver and the runtime number these alike. */
enum status {
    SUCCESS = 0,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    INSUFFICIENT_DRIVER = 35,
    DEVICE_UNAVAILABLE = 46,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    NO_KERNEL_IMAGE = 209,
    ECC_UNCORRECTABLE = 214,
    DEVICE_SIDE_ASSERT = 710,
    LAUNCH_FAILURE = 719,
    NOT_SUPPORTED = 801,
};

int cuInit(unsigned flags);
int cuDriverGetVersion(int *version);
int cuDeviceGetCount(int *count);
int cuDeviceGetName(char *name, int size, int device);
int cuDeviceGetUuid(unsigned char *uuid, int device);
int cuDeviceGetAttribute(int *value, int attribute, int device);
int cuDeviceTotalMem_v2(size_t *bytes, int device);
int cuDevicePrimaryCtxRetain(void **context, int device);
int cuCtxGetDevice(int *device);
int cuCtxSetCurrent(void *context);
int cuCtxSynchronize(void);
int cuMemAlloc_v2(void **memory, size_t bytes);
int cuMemFree_v2(void *memory);
int cuMemGetInfo_v2(size_t *free, size_t *total);

enum attribute { THREADS_PER_BLOCK = 1, WARP_SIZE = 10, PROCESSORS = 16, MAJOR = 75, MINOR = 76 };
