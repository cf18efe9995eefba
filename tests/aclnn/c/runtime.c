#include "client.h"

#include <stdlib.h>
#include <string.h>

enum { INVALID = ACL_ERROR_INVALID_PARAM };

TEST(runtime_needs_one_init)
{
    void *pointer = NULL;
    start_runtime(), stop_runtime();
    CHECK_CODE(aclrtSetDevice(0), ACL_ERROR_UNINITIALIZE, "call aclInit first");
    CHECK_CODE(aclrtCreateStream(&pointer), ACL_ERROR_UNINITIALIZE, "aclrtCreateStream: ");
    CHECK_CODE(aclrtSynchronizeStream(NULL), ACL_ERROR_UNINITIALIZE, "aclrtSynchronizeStream: ");
    CHECK_CODE(aclrtMalloc(&pointer, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_ERROR_UNINITIALIZE, "aclrtMalloc: ");
    CHECK_CODE(aclFinalize(), ACL_ERROR_UNINITIALIZE, "aclFinalize: ");
    CHECK(!pointer);

    CHECK_ACL(aclInit(NULL));
    CHECK_CODE(aclInit("acl.json"), ACL_ERROR_REPEAT_INITIALIZE, "already");
    CHECK_ACL(aclrtMalloc(&pointer, 8, ACL_MEM_MALLOC_NORMAL_ONLY));
    CHECK_ACL(aclFinalize());
    CHECK_ACL(aclrtFree(pointer)); /* As a C++ deleter does, at the end of main. */
}

static aclError init_on(const char *device)
{
    const bool was_cuda = native_exec().device == TW_DEVICE_CUDA;
    aclFinalize();
    setenv("TILEWRIGHT_ACLNN_DEVICE", device, 1);
    const aclError error = aclInit(NULL);
    setenv("TILEWRIGHT_ACLNN_DEVICE", was_cuda ? "cuda" : "cpu", 1);
    return error;
}

TEST(runtime_device_comes_from_the_environment)
{
    CHECK_CODE(init_on("npu"), INVALID, "is \"npu\", but must be cpu or cuda");
    if (tw_cuda_device_count() > 0)
        CHECK_ACL(init_on("cuda"));
    else
        CHECK_CODE(init_on("cuda"), ACLNN_ERR_RUNTIME_ERROR,
                   tw_cuda_built() ? "no usable CUDA driver" : "built without nvcc");
    CHECK_ACL(init_on(""));
    CHECK_CODE(aclrtSetDevice(1), INVALID, "deviceId is 1, but must be 0 to 0");
    CHECK_CODE(aclrtResetDevice(-1), INVALID, "deviceId is -1");
    CHECK_ACL(aclFinalize());
}

ACL_TEST(runtime_copies_in_every_direction)
{
    char first[16] = "fifteen letters", second[16] = "", third[16] = "";
    char *a = device_bytes(16), *b = device_bytes(32);
    CHECK_ACL(aclrtMemcpy(a, 16, first, 16, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK_ACL(aclrtMemcpy(b + 16, 16, a, 16, ACL_MEMCPY_DEVICE_TO_DEVICE));
    CHECK_ACL(aclrtMemcpy(second, 16, b + 16, 16, ACL_MEMCPY_DEVICE_TO_HOST));
    CHECK_ACL(aclrtMemcpy(third, 16, second, 16, ACL_MEMCPY_HOST_TO_HOST));
    CHECK_ACL(aclrtMemcpy(NULL, 0, NULL, 0, ACL_MEMCPY_HOST_TO_DEVICE));
    CHECK(strcmp(third, first) == 0);
}

ACL_TEST(runtime_refuses_a_bad_copy)
{
    const placed *target = place(test_tensor(TW_UINT8, SHAPE(32)));
    char *device = target->buffer, host[128] = {1};
    CHECK(target->bytes == 64);
    CHECK_CODE(aclrtMemcpy(device, 63, host, 64, ACL_MEMCPY_HOST_TO_DEVICE), INVALID,
               "count is 64, but destMax is only 63");
    CHECK_CODE(aclrtMemcpy(device + 1, 64, host, 64, ACL_MEMCPY_HOST_TO_DEVICE), INVALID, "dst ends after 63 bytes");
    CHECK_CODE(aclrtMemcpy(host, 128, device, 65, ACL_MEMCPY_DEVICE_TO_HOST), INVALID, "src ends after 64 bytes");
    CHECK_CODE(aclrtMemcpy(device, 64, NULL, 64, ACL_MEMCPY_HOST_TO_DEVICE), INVALID, "src is null");
    CHECK_CODE(aclrtMemcpy(NULL, 64, host, 64, ACL_MEMCPY_HOST_TO_DEVICE), INVALID, "dst is null");
    CHECK_CODE(aclrtMemcpy(device, 64, host, 64, (aclrtMemcpyKind)7), INVALID, "kind is 7");
    CHECK(host[0] == 1);
}

ACL_TEST(runtime_refuses_bad_memory_and_streams)
{
    void *memory = NULL;
    CHECK_CODE(aclrtMalloc(NULL, 8, ACL_MEM_MALLOC_HUGE_FIRST), INVALID, "devPtr is null");
    CHECK_CODE(aclrtMalloc(&memory, 8, (aclrtMemMallocPolicy)3), INVALID, "policy is 3");
    CHECK_CODE(aclrtMalloc(&memory, (size_t)1 << 62, ACL_MEM_MALLOC_HUGE_ONLY), ACL_ERROR_BAD_ALLOC, "aclrtMalloc: ");
    CHECK(!memory);
    CHECK_CODE(aclrtFree(NULL), INVALID, "not from aclrtMalloc");
    CHECK_ACL(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_ONLY));
    CHECK_CODE(aclrtFree((char *)memory + 1), INVALID, "not from aclrtMalloc");
    CHECK_ACL(aclrtFree(memory));
    CHECK_CODE(aclrtFree(memory), INVALID, "has been freed");

    aclrtStream other = NULL;
    CHECK_CODE(aclrtCreateStream(NULL), INVALID, "stream is null");
    CHECK_ACL(aclrtCreateStream(&other));
    CHECK(other && other != stream);
    CHECK_ACL(aclrtDestroyStream(other));
    CHECK_CODE(aclrtSynchronizeStream(other), INVALID, "has been destroyed");
    CHECK_CODE(aclrtDestroyStream(other), INVALID, "has been destroyed");
    CHECK_ACL(aclrtSynchronizeStream(NULL));
}

TEST(runtime_refuses_missing_arrays)
{
    const int64_t value = 1;
    CHECK(!aclCreateTensor(NULL, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, NULL));
    CHECK(strstr(aclGetRecentErrMsg(), "viewDims is null"));
    CHECK(!aclCreateIntArray(NULL, 3) && !aclCreateIntArray(&value, UINT64_MAX));
    CHECK_ACL(aclDestroyTensor(NULL));
    CHECK_ACL(aclDestroyIntArray(NULL));
}
