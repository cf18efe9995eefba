#include "core/parallel.h"

#include "core/float_mode.h"
#include "core/integers.h"

#include <stdatomic.h>

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

/* libgomp's pool does not survive fork: a parallel region in the child would wait for it for ever. */
static bool forked;

static void note_fork(void) { forked = true; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, note_fork); }

int32_t tw_usable_threads(int32_t requested)
{
    return forked ? 1 : (int32_t)tw_min64(requested ? requested : omp_get_max_threads(), TW_MAX_THREADS);
}
#else
int32_t tw_usable_threads(int32_t requested)
{
    (void)requested;
    return 1;
}
#endif

int32_t tw_default_threads(void) { return tw_usable_threads(0); }

static void work(_Atomic int64_t *next, int64_t count, tw_task *run, void *context, int32_t worker)
{
    const tw_float_mode callers = tw_enter_ieee_mode();
    for (int64_t task = 0; (task = atomic_fetch_add_explicit(next, 1, memory_order_relaxed)) < count;)
        run(context, task, worker);
    tw_restore_float_mode(callers);
}

void tw_parallel_for(int32_t threads, int64_t count, tw_task *run, void *context)
{
    _Alignas(64) _Atomic int64_t next = 0;
    if (threads > 1 && count > 1) {
#ifdef _OPENMP
        /* Always the whole team: libgomp ends the threads that a smaller one leaves out, and restarts them later. */
#pragma omp parallel num_threads(threads)
        if (omp_get_thread_num() < count)
            work(&next, count, run, context, omp_get_thread_num());
        return;
#endif
    }
    work(&next, count, run, context, 0);
}
