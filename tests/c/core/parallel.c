#include "core/parallel.h"
#include "test.h"

#include <fenv.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TASKS = 1000, THREADS = 3 };

/* 1 + 2^-30 is 1 only when rounding to nearest or down. */
static void add_one(void *totals, int64_t task, int32_t worker)
{
    const volatile float tiny = 0x1p-30f;
    ((float *)totals)[task] += worker >= 0 && worker < THREADS ? 1 + tiny : 0;
}

static bool runs_each_task_once(void)
{
    float totals[TASKS] = {0};
    tw_parallel_for(tw_usable_threads(THREADS), TASKS, add_one, totals);
    for (int task = 0; task < TASKS; task++)
        if (totals[task] != 1)
            return false;
    return true;
}

TEST(core_tasks_ignore_the_callers_rounding_mode_and_restore_it)
{
    const volatile float tiny = 0x1p-30f;
    fesetround(FE_UPWARD);
    const bool right = runs_each_task_once();
    const volatile float sum = 1 + tiny;
    fesetround(FE_TONEAREST);
    CHECK(right && sum > 1);
}

TEST(core_a_forked_child_runs_tasks_without_the_parents_pool)
{
    CHECK(runs_each_task_once());
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        _exit(tw_default_threads() == 1 && runs_each_task_once() ? 0 : 1);
    }
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
