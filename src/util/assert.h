/* SPDX-License-Identifier: BSD-3-Clause */
/* Invariants. With OURIB_ASSERTIONS defined, as in the tests and the sanitizer builds, a broken one
 * aborts. Without it the conditions are compiled but never evaluated, so they cost nothing.
 *
 * An assertion is for mistakes in ourib. What a peer, a driver or a user can cause is an error. */
#ifndef OURIB_UTIL_ASSERT_H
#define OURIB_UTIL_ASSERT_H

#include <stdbool.h>

#include "util/compiler.h"

#ifdef OURIB_ASSERTIONS
#define OURIB_CHECKED 1
#else
#define OURIB_CHECKED 0
#endif

#define OURIB_ASSERT(condition)                                                                    \
    (OURIB_CHECKED && !(condition) ? ourib_assert_fail(#condition, __FILE__, __LINE__) : (void)0)

OURIB_COLD _Noreturn void ourib_assert_fail(const char *condition, const char *file, int line);

/* An assertion that the optimiser may rely on. */
#define OURIB_ASSUME(condition)                                                                    \
    do {                                                                                           \
        OURIB_ASSERT(condition);                                                                   \
        if (!(condition))                                                                          \
            __builtin_unreachable();                                                               \
    } while (0)

#endif
