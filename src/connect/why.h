/* The cause of a failure, on its way to the log, the user or the peer. */
#ifndef OURIB_CONNECT_WHY_H
#define OURIB_CONNECT_WHY_H

#include "util/compiler.h"
#include "util/status.h"

struct ourib_why {
    char text[384];
};

/* Returns `status`. No argument may point into `why`. */
OURIB_PRINTF(3, 4)
enum ourib_status ourib_why_set(struct ourib_why *why, enum ourib_status status, const char *format,
                                ...);

/* "CALL failed: ERROR". Returns OURIB_ERR_DEVICE. */
enum ourib_status ourib_why_call(struct ourib_why *why, const char *call, int error);

#endif
