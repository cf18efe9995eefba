/*
 * An aclnn program, as one would write it for an Ascend NPU. To run it without one:
 *
 *     cc clipped_swiglu.c $(pkg-config --cflags --libs tilewright-aclnn) && ./a.out
 */
#include "acl/acl.h"
#include "aclnnop/aclnn_clipped_swiglu.h"

#include <stdio.h>
#include <stdlib.h>

static void check(int status)
{
    if (status != ACL_SUCCESS) {
        fprintf(stderr, "error %d: %s\n", status, aclGetRecentErrMsg());
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    aclrtStream stream = NULL;
    check(aclInit(NULL));
    check(aclrtSetDevice(0));
    check(aclrtCreateStream(&stream));

    /* Two pairs of a gate and a linear value. The second pair is past the limit. */
    const float input[] = {1, 2, 9, -9};
    float output[2];
    const int64_t x_shape[] = {2, 2}, y_shape[] = {2, 1};
    void *x_data = NULL, *y_data = NULL;
    check(aclrtMalloc(&x_data, sizeof input, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMalloc(&y_data, sizeof output, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclrtMemcpy(x_data, sizeof input, input, sizeof input, ACL_MEMCPY_HOST_TO_DEVICE));
    aclTensor *x = aclCreateTensor(x_shape, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, x_shape, 2, x_data);
    aclTensor *y = aclCreateTensor(y_shape, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, y_shape, 2, y_data);

    uint64_t workspace_size = 0;
    aclOpExecutor *executor = NULL;
    void *workspace = NULL;
    check(aclnnClippedSwigluGetWorkspaceSize(x, NULL, -1, 1.702, 7.0, 1.0, true, y, &workspace_size, &executor));
    if (workspace_size > 0)
        check(aclrtMalloc(&workspace, workspace_size, ACL_MEM_MALLOC_HUGE_FIRST));
    check(aclnnClippedSwiglu(workspace, workspace_size, executor, stream));
    check(aclrtSynchronizeStream(stream));

    check(aclrtMemcpy(output, sizeof output, y_data, sizeof output, ACL_MEMCPY_DEVICE_TO_HOST));
    printf("%.3f %.3f\n", output[0], output[1]);

    check(aclDestroyTensor(x));
    check(aclDestroyTensor(y));
    check(aclrtFree(x_data));
    check(aclrtFree(y_data));
    if (workspace)
        check(aclrtFree(workspace));
    check(aclrtDestroyStream(stream));
    check(aclrtResetDevice(0));
    check(aclFinalize());
    return EXIT_SUCCESS;
}
