/* SPDX-License-Identifier: BSD-3-Clause */
/* Compiler hints and the few expression macros that every layer uses. */
#ifndef OURIB_UTIL_COMPILER_H
#define OURIB_UTIL_COMPILER_H

#include <stddef.h>

#define OURIB_LIKELY(condition)   __builtin_expect(!!(condition), 1)
#define OURIB_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* So likely that a branch is better than a conditional move. */
#define OURIB_ALMOST_ALWAYS(condition) __builtin_expect_with_probability(!!(condition), 1, 0.999)
#define OURIB_INLINE                   static inline __attribute__((always_inline))
#define OURIB_NOINLINE                 __attribute__((noinline))
/* The same, and its arguments stay where they are, so that a jump to it costs nothing. */
#define OURIB_NOCLONE             __attribute__((noinline, noclone))
#define OURIB_COLD                __attribute__((cold))
#define OURIB_PRINTF(spec, first) __attribute__((format(printf, spec, first)))

#define OURIB_CACHE_LINE 64

#define OURIB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define OURIB_MIN(a, b)    ((a) < (b) ? (a) : (b))
#define OURIB_MAX(a, b)    ((a) > (b) ? (a) : (b))

/* `unit` is a power of two. */
#define OURIB_ROUND_UP(value, unit) (((value) + ((unit)-1)) / (unit) * (unit))

#define OURIB_CONTAINER_OF(pointer, type, member)                                                  \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Keeps later loads behind earlier loads of memory that an adapter writes. */
OURIB_INLINE void ourib_device_read_fence(void)
{
#if defined(__x86_64__) || defined(__i386__)
    __asm__ volatile("" ::: "memory");
#elif defined(__aarch64__)
    __asm__ volatile("dmb oshld" ::: "memory");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

#endif
