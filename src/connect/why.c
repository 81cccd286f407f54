#include "connect/why.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum ourib_status ourib_why_set(struct ourib_why *why, enum ourib_status status, const char *format,
                                ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->text, sizeof why->text, format, arguments);
    va_end(arguments);
    return status;
}

enum ourib_status ourib_why_call(struct ourib_why *why, const char *call, int error)
{
    return ourib_why_set(why, OURIB_ERR_DEVICE, "%s failed: %s", call, strerror(error));
}
