#include "pagein/proof/sieve.h"

#include "pagein/call/trampoline.h"
#include "pagein/proof/scan.h"

#include <cpuid.h>

enum { MANGLING_ROTATION = 17, BLOCK_WORDS = 32, ADDRESS_BITS = 47 };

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

/* How much one of the sieve's two spans would grow by covering `wanted`. An empty span costs 2 GiB, which saves it for
 * an address that is far from the other. */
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

static bool may_matter(const struct sieve *sieve, uint64_t word) {
    return is_wanted(sieve, word) || is_wanted(sieve, unmangle(word)) || word == SIGNAL_FRAME_MARK ||
           word == (uint64_t)TRANSIT_MARK;
}

typedef int64_t four_words __attribute__((vector_size(32), aligned(8), may_alias));
typedef int16_t sixteen_quarters __attribute__((vector_size(32)));
typedef char thirty_two_bytes __attribute__((vector_size(32)));

/* Skips whole blocks in which no word can matter. */
__attribute__((target("avx2"))) static size_t skip_blocks(const struct sieve *sieve, const uint64_t *words, size_t from,
                                                          size_t count) {
    /* The comparison is signed, so each range is moved to begin at the lowest number. */
    const uint64_t lowest = UINT64_C(1) << 63;
    uint64_t shifts[2], ends[2];
    for (size_t i = 0; i < 2; i++) {
        shifts[i] = lowest - sieve->sides[i].start;
        ends[i] = sieve->sides[i].end + shifts[i];
    }
    /*
     * A mangled pointer and the two marks are each recognised by a different 16 bits of a word, so one comparison looks
     * for all three. An address's top bits are zero, so mangling turns them into the guard's. `nothing` is an unlikely
     * value for the 16 bits that are left over.
     */
    uint64_t mangled = pointer_guard() >> ADDRESS_BITS & 0xffff, transit = (uint64_t)TRANSIT_MARK & 0xffff0000;
    uint64_t nothing = UINT64_C(0xfedc) << 32, signal_frame = SIGNAL_FRAME_MARK & UINT64_C(0xffff) << 48;
    four_words telltales = (four_words){0} + (int64_t)(mangled | transit | nothing | signal_frame);
    for (; count - from >= BLOCK_WORDS; from += BLOCK_WORDS) {
        four_words hits = {0};
#pragma GCC unroll 8
        for (size_t i = 0; i < BLOCK_WORDS; i += 4) {
            typedef uint64_t unsigned_words __attribute__((vector_size(32)));
            four_words four = *(const four_words *)&words[from + i];
            hits |= (four_words)((unsigned_words)four + shifts[0]) < (int64_t)ends[0];
            hits |= (four_words)((unsigned_words)four + shifts[1]) < (int64_t)ends[1];
            hits |= (four_words)((sixteen_quarters)four == (sixteen_quarters)telltales);
        }
        if (__builtin_ia32_pmovmskb256((thirty_two_bytes)hits))
            break;
    }
    return from;
}

/* Asked once, since a hypervisor makes cpuid slow. */
static bool has_avx2(void) {
    enum { AVX_STATE = 4 };
    static enum { UNKNOWN, PRESENT, ABSENT } avx2;
    unsigned a, b, c, d;
    if (avx2 == UNKNOWN)
        avx2 =
            vector_state_mask & AVX_STATE && __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_AVX2 ? PRESENT : ABSENT;
    return avx2 == PRESENT;
}

size_t sieve_next(const struct sieve *sieve, const uint64_t *words, size_t from, size_t count) {
    while (from < count) {
        from = has_avx2() ? skip_blocks(sieve, words, from, count) : from;
        for (size_t end = smaller(from + BLOCK_WORDS, count); from < end; from++)
            if (may_matter(sieve, words[from]))
                return from;
    }
    return count;
}
