#include "pagein/sieve.h"

#include "pagein/scan.h"
#include "pagein/trampoline.h"

#pragma GCC target("sse2")
#include <emmintrin.h>

enum { MANGLING_ROTATION = 17, BLOCK_WORDS = 16, ADDRESS_BITS = 47 };

/* glibc keeps it in every thread's control block, with one value for the process. */
static uint64_t pointer_guard(void) {
    uint64_t guard;
    __asm__("mov %%fs:0x30, %0" : "=r"(guard));
    return guard;
}

uintptr_t unmangle(uint64_t word) {
    return (word >> MANGLING_ROTATION | word << (64 - MANGLING_ROTATION)) ^ pointer_guard();
}

static struct span hull(struct span a, struct span b) {
    return a.end ? (struct span){smaller(a.start, b.start), larger(a.end, b.end)} : b;
}

/* How much that is not wanted a side would come to cover. An empty one is saved for an address that is far away. */
static size_t cost_of_adding(struct span side, struct span wanted) {
    struct span both = hull(side, wanted);
    return side.end ? (both.end - both.start) - (side.end - side.start) : (size_t)1 << 31;
}

void sieve_add(struct sieve *sieve, struct span wanted) {
    struct span *side =
        &sieve->sides[cost_of_adding(sieve->sides[1], wanted) < cost_of_adding(sieve->sides[0], wanted)];
    if (wanted.start < wanted.end)
        *side = hull(*side, wanted);
}

static bool is_wanted(const struct sieve *sieve, uintptr_t address) {
    return span_holds(sieve->sides[0], address) || span_holds(sieve->sides[1], address);
}

/* An address is near a side if, counted from its start, no bit is left above those of its size. */
struct near_side {
    __m128i start, size_bits;
};

static struct near_side near_side(struct span side) {
    /* An empty side starts where no small number is near it. */
    return (struct near_side){_mm_set1_epi64x(side.end ? (int64_t)side.start : INT64_MAX / 3),
                              _mm_cvtsi32_si128(64 - __builtin_clzll((side.end - side.start) | 1))};
}

/* Two vectors become one, in which a lane of 32 bits is all ones for each word that is near. */
static __m128i are_near(struct near_side side, __m128i first, __m128i second) {
    first = _mm_srl_epi64(_mm_sub_epi64(first, side.start), side.size_bits);
    second = _mm_srl_epi64(_mm_sub_epi64(second, side.start), side.size_bits);
    return _mm_cmpeq_epi32(_mm_packs_epi32(first, second), _mm_setzero_si128());
}

size_t sieve_next(const struct sieve *sieve, const uint64_t *words, size_t from, size_t count) {
    struct near_side low = near_side(sieve->sides[0]), high = near_side(sieve->sides[1]);
    /* Each of these is known by a different 16 bits, so one comparison looks for all. An address's top bits are zero,
     * so mangling turns them into those of the guard. */
    uint64_t mangled = pointer_guard() >> ADDRESS_BITS & 0xffff, transit = (uint64_t)TRANSIT_MARK & 0xffff0000;
    uint64_t nothing = UINT64_C(0xfedc) << 32, signal_frame = SIGNAL_FRAME_MARK & UINT64_C(0xffff) << 48;
    __m128i telltales = _mm_set1_epi64x((int64_t)(mangled | transit | nothing | signal_frame));
    while (from < count) {
        size_t end = smaller(from + BLOCK_WORDS, count);
        if (end - from == BLOCK_WORDS) {
            __m128i hits = _mm_setzero_si128();
            _mm_prefetch((const char *)&words[from] + 1024, _MM_HINT_T0);
            _mm_prefetch((const char *)&words[from] + 1088, _MM_HINT_T0);
#pragma GCC unroll 4
            for (const __m128i *at = (const __m128i *)&words[from]; at < (const __m128i *)&words[end]; at += 2) {
                __m128i first = _mm_loadu_si128(at), second = _mm_loadu_si128(at + 1);
                hits |= are_near(low, first, second) | are_near(high, first, second) |
                        _mm_cmpeq_epi16(first, telltales) | _mm_cmpeq_epi16(second, telltales);
            }
            from = _mm_movemask_epi8(hits) ? from : end;
        }
        for (; from < end; from++)
            if (is_wanted(sieve, words[from]) || is_wanted(sieve, unmangle(words[from])) ||
                words[from] == SIGNAL_FRAME_MARK || words[from] == (uint64_t)TRANSIT_MARK)
                return from;
    }
    return count;
}
