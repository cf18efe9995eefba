#pragma once

#include <tilewright/core.h>

TW_BEGIN_C

/* Records the message for tw_last_error(). */
void tw_set_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Records the message and yields the status. A macro, so that analyzers see that it is not TW_OK. */
#define tw_fail(status, ...) (tw_set_error(__VA_ARGS__), (status))

#define TW_TRY(call)                                                                                                   \
    do {                                                                                                               \
        const tw_status tried = (call);                                                                                \
        if (tried != TW_OK)                                                                                            \
            return tried;                                                                                              \
    } while (0)

TW_END_C
