/* Ownership and threads, on an RMSProp step that takes 1 from var each time that it runs. */
#include "client.h"

#include <aclnn_apply_centered_rms_prop.h>
#include <aclnnop/aclnn_clipped_swiglu.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { INVALID = ACLNN_ERR_PARAM_INVALID, THREADS = 4, STEPS = 200 };

typedef struct counter {
    const placed *var, *mg, *ms, *mom, *zero, *one, *grad;
    int failures;
    int id;
} counter;

static counter new_counter(void)
{
    const tw_tensor zeros = test_tensor(TW_FLOAT32, SHAPE(100)),
                    ones = random_tensor(TW_FLOAT32, 1, 1, false, SHAPE(100));
    return (counter){place(zeros),
                     place(zeros),
                     place(zeros),
                     place(zeros),
                     place(test_scalar(TW_FLOAT32, 0)),
                     place(test_scalar(TW_FLOAT32, 1)),
                     place(ones),
                     0,
                     0};
}

static aclnnStatus plan_step(const counter *c, uint64_t *size, aclOpExecutor **planned)
{
    return aclnnApplyCenteredRMSPropGetWorkspaceSize(c->var->acl, c->mg->acl, c->ms->acl, c->mom->acl, c->one->acl,
                                                     c->one->acl, c->zero->acl, c->one->acl, c->grad->acl, c->var->acl,
                                                     c->mg->acl, c->ms->acl, c->mom->acl, size, planned);
}

static double steps_taken(const counter *c) { return -test_get(fetch(c->var), 99); }

ACL_TEST(executor_is_consumed_by_its_run)
{
    const counter c = new_counter();
    CHECK_ACL(plan_step(&c, TAIL));
    CHECK(workspace_size == 0 && steps_taken(&c) == 0);
    aclOpExecutor *consumed = executor;
    CHECK_ACL(aclnnApplyCenteredRMSProp(NULL, 0, consumed, stream));

    CHECK_ACL(plan_step(&c, TAIL)); /* This one must not answer for the other. */
    CHECK(aclnnApplyCenteredRMSProp(NULL, 0, consumed, stream) == INVALID && strstr(aclGetRecentErrMsg(), "consumed"));
    CHECK(aclSetAclOpExecutorRepeatable(consumed) == INVALID && aclDestroyAclOpExecutor(consumed) == INVALID);
    CHECK_ACL(aclDestroyAclOpExecutor(executor));
    CHECK(steps_taken(&c) == 1);
}

ACL_TEST(executor_repeats_until_it_is_destroyed)
{
    const counter c = new_counter();
    CHECK_ACL(plan_step(&c, TAIL));
    CHECK_ACL(aclSetAclOpExecutorRepeatable(executor));
    for (int i = 0; i < 5; i++)
        CHECK_ACL(aclnnApplyCenteredRMSProp(NULL, 0, executor, stream));
    CHECK_ACL(aclDestroyAclOpExecutor(executor));
    CHECK(aclnnApplyCenteredRMSProp(NULL, 0, executor, stream) == INVALID && steps_taken(&c) == 5);
}

ACL_TEST(executor_survives_a_refused_run)
{
    const counter c = new_counter();
    CHECK_CODE(plan_step(&c, NULL, &executor), ACLNN_ERR_PARAM_NULLPTR, "workspaceSize is null");
    CHECK_CODE(plan_step(&c, &workspace_size, NULL), ACLNN_ERR_PARAM_NULLPTR, "executor is null");
    CHECK_CODE(aclSetAclOpExecutorRepeatable(NULL), ACLNN_ERR_INNER_NULLPTR, "executor is null");
    CHECK_CODE(aclDestroyAclOpExecutor(NULL), ACLNN_ERR_PARAM_NULLPTR, "executor is null");
    CHECK_CODE(aclnnApplyCenteredRMSProp(NULL, 0, NULL, stream), ACLNN_ERR_PARAM_NULLPTR, "executor is null");
    CHECK_ACL(plan_step(&c, TAIL));
    CHECK_CODE(aclnnClippedSwiglu(NULL, 0, executor, stream), INVALID,
               "from aclnnApplyCenteredRMSPropGetWorkspaceSize");
    CHECK_CODE(aclnnApplyCenteredRMSProp(NULL, 0, executor, &workspace_size), INVALID, "not from aclrtCreateStream");
    CHECK_ACL(aclnnApplyCenteredRMSProp(NULL, 0, executor, NULL));
    CHECK_ACL(aclrtSynchronizeStream(NULL));
    CHECK(steps_taken(&c) == 1);
}

ACL_TEST(executor_ends_with_the_runtime)
{
    const counter c = new_counter();
    CHECK_ACL(plan_step(&c, TAIL));
    CHECK_ACL(aclFinalize());
    CHECK(plan_step(&c, TAIL) == ACLNN_ERR_RUNTIME_ERROR && strstr(aclGetRecentErrMsg(), "call aclInit first"));
    CHECK_ACL(aclInit(NULL));
    CHECK_CODE(aclnnApplyCenteredRMSProp(NULL, 0, executor, stream), INVALID, "consumed or destroyed");
}

ACL_TEST(executor_outlives_the_descriptions)
{
    const placed *x = place(random_tensor(TW_FLOAT32, 0, 0, false, SHAPE(8))),
                 *y = place(random_tensor(TW_FLOAT32, 1, 2, false, SHAPE(4)));
    int64_t dims[] = {8}, strides[] = {1};
    aclTensor *brief = aclCreateTensor(dims, 1, ACL_FLOAT, strides, x->offset, ACL_FORMAT_NCHW, NULL, 0, x->buffer);
    dims[0] = strides[0] = -5;
    CHECK_ACL(aclnnClippedSwigluGetWorkspaceSize(brief, NULL, -1, 1.702, 7, 1, true, y->acl, TAIL));
    CHECK_ACL(aclDestroyTensor(brief));
    CHECK_ACL(aclnnClippedSwiglu(NULL, 0, executor, stream));
    CHECK(test_get(fetch(y), 3) == 0);
}

/* A CHECK cannot leave a thread, so failures are counted. Each thread also makes a mistake of its own. */
static void *count_down(void *state)
{
    counter *c = state;
    aclrtStream own = NULL;
    char mistake[32];
    snprintf(mistake, sizeof mistake, "deviceId is %d,", -c->id);
    c->failures += aclrtSetDevice(0) != ACL_SUCCESS || aclrtCreateStream(&own) != ACL_SUCCESS;
    for (int i = 0; i < STEPS; i++) {
        uint64_t size = 0;
        aclOpExecutor *planned = NULL;
        void *workspace = NULL;
        c->failures += aclrtSetDevice(-c->id) != ACL_ERROR_INVALID_PARAM;
        c->failures += plan_step(c, &size, &planned) || aclrtMalloc(&workspace, 64, ACL_MEM_MALLOC_HUGE_FIRST) ||
                       aclnnApplyCenteredRMSProp(workspace, 64, planned, own) || aclrtSynchronizeStream(own) ||
                       aclrtFree(workspace);
        c->failures += !strstr(aclGetRecentErrMsg(), mistake);
    }
    c->failures += aclrtDestroyStream(own) != ACL_SUCCESS;
    return NULL;
}

ACL_TEST(executors_run_on_several_threads_with_a_stream_each)
{
    counter counters[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        counters[i] = new_counter(), counters[i].id = i + 1;
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, count_down, &counters[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++)
        CHECK(counters[i].failures == 0 && steps_taken(&counters[i]) == STEPS);
}
