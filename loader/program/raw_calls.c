#include "loader/program/raw_calls.h"

#include "base/error.h"
#include "loader/link/instruction.h"
#include "loader/program/own_link.h"
#include "loader/program/program.h"

#include <emmintrin.h>
#include <string.h>

enum { ESCAPE = 0x0f, SYSCALL = 0x05 };

/* Like memmem() for two bytes, which would take several times as long. Every start pays for this. */
static const uint8_t *find_pair(const uint8_t *at, const uint8_t *end, char first, char second) {
    for (; end - at > (ptrdiff_t)sizeof(__m128i); at += sizeof(__m128i)) {
        __m128i here = _mm_loadu_si128((const __m128i *)at), next = _mm_loadu_si128((const __m128i *)(at + 1));
        if (_mm_movemask_epi8(_mm_cmpeq_epi8(here, _mm_set1_epi8(first)) & _mm_cmpeq_epi8(next, _mm_set1_epi8(second))))
            break;
    }
    for (; end - at > 1; at++)
        if (at[0] == (uint8_t)first && at[1] == (uint8_t)second)
            return at;
    return NULL;
}

/* Finds the end of "/proc/self/exe" or "/proc/%d/exe". In code, a string is in pieces of eight bytes, without a NUL. */
bool names_own_file(const uint8_t *bytes, size_t size) {
    const uint8_t *end = bytes + size;
    for (const uint8_t *at = bytes; (at = find_pair(at, end, '/', 'e')); at++)
        if (end - at > 4 && !memcmp(at, "/exe", 4) && (!at[4] || (at - bytes >= 4 && !memcmp(at - 4, "self", 4))))
            return true;
    return false;
}

bool may_make_raw_call(const uint8_t *code, size_t size) {
    return find_pair(code, code + size, ESCAPE, SYSCALL);
}

bool makes_raw_call(const uint8_t *code, size_t size) {
    if (!may_make_raw_call(code, size))
        return false;
    for (struct reader reader = reader_over(code, size); reader_left(&reader) && !reader.failed;) {
        struct instruction instruction = read_instruction(&reader);
        if (instruction.map == MAP_0F && instruction.opcode == SYSCALL)
            return true;
    }
    return false;
}

void raw_calls_scan_code(struct link *link, const uint8_t *code, size_t size) {
    if (!is_program(link->options))
        return;
    link->names_own_file |= names_own_file(code, size);
    link->makes_raw_calls |= makes_raw_call(code, size);
}

void raw_calls_scan_sections(struct link *link) {
    FOR_EACH (struct section *, each, &link->sections) {
        const struct section *section = *each;
        size_t size = section->source->size;
        if (size && (section->role == ROLE_PINNED || section->role == ROLE_NAMED_CODE))
            raw_calls_scan_code(link, bytes_of(link, section->place), size);
        else if (size && (section->role == ROLE_CONSTANTS || section->role == ROLE_DATA))
            link->names_own_file |= names_own_file(bytes_of(link, section->place), size);
    }
}

int raw_calls_check(const struct link *link) {
    /* Such code could install a seccomp filter unseen. */
    if (link->makes_raw_calls)
        own_link_stop_probing();
    if (!link->names_own_file || !link->makes_raw_calls)
        return 0;
    return fail(THAW_EUNSUPPORTED,
                "%s: " RAW_CALL_PROBLEM "; call the C library's syscall(), or link the program with thaw-cc",
                link_name(link));
}
