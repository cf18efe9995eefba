#include "core/status.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char last_error[1024];

void tw_set_error(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    vsnprintf(last_error, sizeof last_error, format, values);
    va_end(values);
}

const char *tw_last_error(void) { return last_error; }

const char *tw_version(void) { return TW_VERSION; }
