#include "errors.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[MESSAGE_BYTES];

void set_error(const char *function, const char *format, ...)
{
    const int used = snprintf(message, sizeof message, "%s: ", function);
    va_list values;
    va_start(values, format);
    vsnprintf(message + used, sizeof message - (size_t)used, format, values);
    va_end(values);
}

const char *aclGetRecentErrMsg(void) { return message; }
