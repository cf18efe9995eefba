/**
 * CANN's runtime, as tilewright provides it: source compatible, and with no Ascend hardware behind it.
 *
 * The device is the CPU, or CUDA if the environment variable TILEWRIGHT_ACLNN_DEVICE is "cuda" when
 * aclInit runs. A function that fails changes nothing, and aclGetRecentErrMsg() says why. A failure
 * of CUDA gives 361001, which aclnn/acl_meta.h names ACLNN_ERR_RUNTIME_ERROR.
 */
#ifndef TILEWRIGHT_ACL_H
#define TILEWRIGHT_ACL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int aclError;

/** Null is the default stream of the calling thread's device. */
typedef void *aclrtStream;

#define ACL_SUCCESS 0
#define ACL_ERROR_INVALID_PARAM 100000
#define ACL_ERROR_UNINITIALIZE 100001
#define ACL_ERROR_REPEAT_INITIALIZE 100002
#define ACL_ERROR_BAD_ALLOC 200000

typedef enum aclDataType {
    ACL_DT_UNDEFINED = -1,
    ACL_FLOAT = 0,
    ACL_FLOAT16 = 1,
    ACL_INT8 = 2,
    ACL_INT32 = 3,
    ACL_UINT8 = 4,
    ACL_INT16 = 6,
    ACL_UINT16 = 7,
    ACL_UINT32 = 8,
    ACL_INT64 = 9,
    ACL_UINT64 = 10,
    ACL_DOUBLE = 11,
    ACL_BOOL = 12,
    ACL_BF16 = 27,
    ACL_INT4 = 29,
    ACL_HIFLOAT8 = 34,
    ACL_FLOAT8_E5M2 = 35,
    ACL_FLOAT8_E4M3FN = 36,
    ACL_FLOAT8_E8M0 = 37,
    ACL_FLOAT4_E2M1 = 40,
    ACL_FLOAT4_E1M2 = 41
} aclDataType;

/** NCHW and NHWC only name the axes: the operators treat them as ND. */
typedef enum aclFormat {
    ACL_FORMAT_UNDEFINED = -1,
    ACL_FORMAT_NCHW = 0,
    ACL_FORMAT_NHWC = 1,
    ACL_FORMAT_ND = 2,
    ACL_FORMAT_FRACTAL_NZ = 29
} aclFormat;

/** All three give the same memory. */
typedef enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST = 0,
    ACL_MEM_MALLOC_HUGE_ONLY = 1,
    ACL_MEM_MALLOC_NORMAL_ONLY = 2
} aclrtMemMallocPolicy;

typedef enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST = 0,
    ACL_MEMCPY_HOST_TO_DEVICE = 1,
    ACL_MEMCPY_DEVICE_TO_HOST = 2,
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3
} aclrtMemcpyKind;

/** Must precede the aclrt functions and the operators. configPath is not read. */
aclError aclInit(const char *configPath);

/** Releases the executors that are left. Memory and streams can still be freed, and aclInit can follow. */
aclError aclFinalize(void);

/** Chooses the calling thread's device, which is 0 until then. The CPU is one device. */
aclError aclrtSetDevice(int32_t deviceId);

/** Waits for the device. Its memory and streams stay valid. */
aclError aclrtResetDevice(int32_t deviceId);

aclError aclrtCreateStream(aclrtStream *stream);
aclError aclrtDestroyStream(aclrtStream stream);
aclError aclrtSynchronizeStream(aclrtStream stream);

/** The memory is not initialized. */
aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy);

/** Refuses any pointer that aclrtMalloc did not return, or that has been freed. */
aclError aclrtFree(void *devPtr);

/** Refuses a count above destMax, and a copy that starts in memory from aclrtMalloc and runs past its end. */
aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind);

/** Why this thread's latest failed call failed, or an empty string. Valid until its next failure. */
const char *aclGetRecentErrMsg(void);

#ifdef __cplusplus
}
#endif

#endif
