/* SPDX-License-Identifier: BSD-3-Clause */
/* Counting a packet's non-zero bytes, which is how a ring tells that it has arrived whole, and
 * zeroing them afterwards.
 *
 * `packet` is aligned to 16 bytes, and `size` is a multiple of OURIB_RING_UNIT, from one up to
 * OURIB_RING_LONGEST_PACKET. The first four bytes hold the seal and are not counted. */
#ifndef OURIB_BTL_CONN_RING_SCAN_H
#define OURIB_BTL_CONN_RING_SCAN_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "util/compiler.h"

#if defined(__SSE2__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

enum {
    OURIB_RING_UNIT = 64, /* a cache line, so that the adapter and the reader never share one */
    /* The vector versions keep one count per lane in a byte. */
    OURIB_RING_LONGEST_PACKET = 63 * OURIB_RING_UNIT,
};

OURIB_INLINE uint32_t ourib_ring_scan_portable(const void *packet, uint32_t size)
{
    const uint32_t low_bits = 0x7f7f7f7f;
    uint32_t count = 0;
    for (uint32_t offset = sizeof(uint32_t); offset < size; offset += (uint32_t)sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, (const char *)packet + offset, sizeof word);
        /* The top bit of each byte says whether any of its bits is set; the product sums those. */
        const uint32_t marks = (((word & low_bits) + low_bits) | word) & ~low_bits;
        count += ((marks >> 7) * 0x01010101) >> 24;
    }
    return count;
}

#if defined(__SSE2__)
/* `first` has a 1 for each of the first 16 bytes that counts. */
OURIB_INLINE __m128i ourib_ring_count_unit(__m128i counts, const __m128i *unit, __m128i first)
{
    const __m128i one = _mm_set1_epi8(1);
    counts = _mm_add_epi8(counts, _mm_min_epu8(unit[0], first));
    counts = _mm_add_epi8(counts, _mm_min_epu8(unit[1], one));
    counts = _mm_add_epi8(counts, _mm_min_epu8(unit[2], one));
    return _mm_add_epi8(counts, _mm_min_epu8(unit[3], one));
}
#endif

/* With the vectors that every processor of this kind has. */
OURIB_INLINE uint32_t ourib_ring_scan_baseline(const void *packet, uint32_t size)
{
#if defined(__SSE2__)
    const __m128i *unit = packet, *end = (const void *)((const char *)packet + size);
    const __m128i one = _mm_set1_epi8(1);
    __m128i counts = ourib_ring_count_unit(_mm_setzero_si128(), unit, _mm_slli_si128(one, 4));
    /* One unit from the end if need be, and the rest in twos. */
    if (!(size & OURIB_RING_UNIT))
        counts = ourib_ring_count_unit(counts, end -= 4, one);
    for (unit += 4; unit != end; unit += 8)
        counts = ourib_ring_count_unit(ourib_ring_count_unit(counts, unit, one), unit + 4, one);
    const __m128i halves = _mm_sad_epu8(counts, _mm_setzero_si128());
    return (uint32_t)_mm_cvtsi128_si32(halves) + (uint32_t)_mm_extract_epi16(halves, 4);
#elif defined(__aarch64__)
    static const uint8_t behind_seal[16] = {0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1};
    const uint8_t *next = packet, *end = next + size;
    uint8x16_t counts = vminq_u8(vld1q_u8(next), vld1q_u8(behind_seal));
    while ((next += sizeof counts) != end)
        counts = vaddq_u8(counts, vminq_u8(vld1q_u8(next), vdupq_n_u8(1)));
    return vaddlvq_u8(counts);
#else
    return ourib_ring_scan_portable(packet, size);
#endif
}

#if defined(__x86_64__)
#define OURIB_AVX2 __attribute__((target("avx2"), unused)) static

/* With intrinsics, every caller would have to be compiled twice, and would realign its stack. */
OURIB_INLINE uint32_t ourib_ring_scan_unit_avx2(const void *packet)
{
    uint32_t low, high; /* the zero bytes of each half */
    __asm__("vpxor %%xmm0, %%xmm0, %%xmm0\n\t"
            "vpcmpeqb (%2), %%ymm0, %%ymm1\n\t"
            "vpcmpeqb 32(%2), %%ymm0, %%ymm0\n\t"
            "vpmovmskb %%ymm1, %0\n\t"
            "vpmovmskb %%ymm0, %1\n\t"
            "vzeroupper\n\t"
            "shr $4, %0\n\t"
            "popcnt %0, %0\n\t"
            "popcnt %1, %1"
            : "=r"(low), "=r"(high)
            : "r"(packet), "m"(*(const unsigned char(*)[OURIB_RING_UNIT])packet)
            : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9",
              "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
    return OURIB_RING_UNIT - (uint32_t)sizeof(uint32_t) - low - high;
}

OURIB_AVX2 uint32_t ourib_ring_scan_avx2(const void *packet, uint32_t size)
{
    const __m256i *next = packet, *end = (const void *)((const char *)packet + size);
    const __m256i one = _mm256_set1_epi8(1),
                  first = _mm256_blend_epi32(one, _mm256_setzero_si256(), 1);
    __m256i counts = _mm256_add_epi8(_mm256_min_epu8(_mm256_loadu_si256(next), first),
                                     _mm256_min_epu8(_mm256_loadu_si256(next + 1), one));
    /* One unit from the end if need be, and the rest in twos. */
    if (!(size & OURIB_RING_UNIT)) {
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(--end), one));
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(--end), one));
    }
    for (next += 2; next != end; next += 4) {
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(next), one));
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(next + 1), one));
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(next + 2), one));
        counts = _mm256_add_epi8(counts, _mm256_min_epu8(_mm256_loadu_si256(next + 3), one));
    }
    const __m256i sums = _mm256_sad_epu8(counts, _mm256_setzero_si256());
    const __m128i halves =
        _mm_add_epi64(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    return (uint32_t)_mm_cvtsi128_si32(_mm_add_epi64(halves, _mm_unpackhi_epi64(halves, halves)));
}

OURIB_AVX2 void ourib_ring_zero_avx2(void *packet, uint32_t size)
{
    /* Volatile keeps the compiler from making this a string instruction, which is slow to start. */
    volatile __m256i_u *next = packet, *end = (void *)((char *)packet + size);
    const __m256i zero = _mm256_setzero_si256();
    if (size & OURIB_RING_UNIT) {
        *next++ = zero;
        *next++ = zero;
    }
    for (; next != end; next += 4) {
        next[0] = zero;
        next[1] = zero;
        next[2] = zero;
        next[3] = zero;
    }
}
#endif

static inline bool ourib_has_avx2(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("popcnt");
#else
    return false;
#endif
}

/* In these two, `avx2` may be true only if ourib_has_avx2() is. */
OURIB_INLINE uint32_t ourib_ring_scan(const void *packet, uint32_t size, bool avx2)
{
    (void)avx2;
#if defined(__x86_64__)
    if (OURIB_LIKELY(avx2))
        return __builtin_constant_p(size) && size == OURIB_RING_UNIT
                   ? ourib_ring_scan_unit_avx2(packet)
                   : ourib_ring_scan_avx2(packet, size);
#endif
    return ourib_ring_scan_baseline(packet, size);
}

OURIB_INLINE void ourib_ring_zero(void *packet, uint32_t size, bool avx2)
{
    (void)avx2;
#if defined(__x86_64__)
    if (size > 2 * OURIB_RING_UNIT && OURIB_LIKELY(avx2)) {
        ourib_ring_zero_avx2(packet, size);
        return;
    }
#endif
    unsigned char *unit = packet;
    const unsigned char *end = unit + size;
    if (size & OURIB_RING_UNIT) {
        memset(unit, 0, OURIB_RING_UNIT);
        unit += OURIB_RING_UNIT;
    }
    while (unit != end) {
        for (int i = 0; i < 2; i++, unit += OURIB_RING_UNIT) {
            memset(unit, 0, OURIB_RING_UNIT);
            /* Keeps the compiler from making this a string instruction. */
            __atomic_signal_fence(__ATOMIC_SEQ_CST);
        }
    }
}

#endif
