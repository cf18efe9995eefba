#pragma once

#include <tilewright/core.h>

TW_BEGIN_C

enum { TW_MAX_THREADS = 256 };

/* The threads that a request for this many gets; 0 asks for the default. */
int32_t tw_usable_threads(int32_t requested);

typedef void tw_task(void *context, int64_t task, int32_t worker);

/*
 * Runs tasks 0 to count - 1 in IEEE's default mode, on workers numbered below `threads`. A worker takes the next
 * task when it is free, so its tasks come in ascending order, and results must not depend on who runs what.
 */
void tw_parallel_for(int32_t threads, int64_t count, tw_task *run, void *context);

TW_END_C
