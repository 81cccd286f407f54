#include "util/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum { LONGEST_MESSAGE = 4096 };

void ourib_log_write(const struct ourib_log *log, enum ourib_log_level level, const char *topic,
                     const char *format, ...)
{
    const int saved_errno = errno;
    char text[LONGEST_MESSAGE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log->sink(log->context, level, topic, text);
    errno = saved_errno;
}
