/**
 * Tensors, integer arrays and executors, which every operator X takes in two phases:
 *
 *     aclnnXGetWorkspaceSize(..., &workspaceSize, &executor)   checks the call; touches no tensor data
 *     aclnnX(workspace, workspaceSize, executor, stream)       queues the work and consumes the executor
 *
 * The executor keeps its own copies of the tensors' descriptions and the arrays. Their data and the
 * workspace, which may be null if its size is 0, must live until aclrtSynchronizeStream returns.
 * A refused call writes nothing and consumes nothing, and aclGetRecentErrMsg() says why.
 */
#ifndef TILEWRIGHT_ACL_META_H
#define TILEWRIGHT_ACL_META_H

#include "../acl/acl.h"

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t aclnnStatus;
typedef struct aclTensor aclTensor;
typedef struct aclIntArray aclIntArray;
typedef struct aclOpExecutor aclOpExecutor;

#define ACLNN_SUCCESS 0
#define ACLNN_ERR_PARAM_NULLPTR 161001
#define ACLNN_ERR_PARAM_INVALID 161002
#define ACLNN_ERR_RUNTIME_ERROR 361001
#define ACLNN_ERR_INNER 561000
#define ACLNN_ERR_INNER_INFERSHAPE_ERROR 561001
#define ACLNN_ERR_INNER_TILING_ERROR 561002
#define ACLNN_ERR_INNER_FIND_KERNEL_ERROR 561003
#define ACLNN_ERR_INNER_CREATE_EXECUTOR 561101
#define ACLNN_ERR_INNER_NULLPTR 561103

/**
 * Describes data that stays the caller's, and copies the arrays. Strides and offset count elements;
 * null strides mean contiguous. A FRACTAL_NZ tensor is dense in storageDims, which no other format
 * reads. The operators check the description. Returns null if viewDims is missing or memory runs out.
 */
aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType, const int64_t *stride,
                           int64_t offset, aclFormat format, const int64_t *storageDims, uint64_t storageDimsNum,
                           void *tensorData);

/** Copies the values. Returns null if they are missing or memory runs out. */
aclIntArray *aclCreateIntArray(const int64_t *value, uint64_t size);

/** Both accept null. */
aclnnStatus aclDestroyTensor(const aclTensor *tensor);
aclnnStatus aclDestroyIntArray(const aclIntArray *array);

/** Lets the executor run any number of times. The caller must then destroy it. */
aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor);

/** Frees an executor that is repeatable or has not run. */
aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor);

#ifdef __cplusplus
}
#endif

#endif
