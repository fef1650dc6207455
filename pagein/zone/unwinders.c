/* dlsym() and dl_iterate_phdr() take locks that the interrupted code may hold, so this reads the debugger's list. */
#include "pagein/zone/unwinders.h"

#include "pagein/call/lock.h"
#include "pagein/sys/proc.h"

#include <link.h>
#include <linux/futex.h>

enum { LIBRARY_LIMIT = 1 << 16, CHAIN_LIMIT = 1 << 10, COPY_LIMIT = 8, NAME_SIZE = 32 };

/* What unw_local_addr_space stands for, in libunwind.so and in libunwind-x86_64.so. */
static const char space_names[][NAME_SIZE] = {"_ULx86_64_local_addr_space", "_Ux86_64_local_addr_space"};

/* The addresses of those variables, as of the list of libraries that had this fingerprint. */
static uintptr_t copies[COPY_LIMIT];
static size_t copy_count;
static uint64_t known_fingerprint;

/* Covers all code that an unwinder may still remember. */
static struct span stale;

static bool peek(void *to, uintptr_t from, size_t size) {
    return proc_read_memory(to, from, size) == (long)size;
}

/* ---- Finding a symbol in a library that may be unmapped meanwhile ---- */

struct symbol_table {
    uintptr_t symbols, strings, hash;
};

static struct symbol_table find_symbol_table(const struct link_map *library) {
    struct symbol_table table = {0};
    Elf64_Dyn tags[32];
    for (uintptr_t at = (uintptr_t)library->l_ld;; at += sizeof tags) {
        long size = proc_read_memory(tags, at, sizeof tags);
        for (const Elf64_Dyn *tag = tags; tag < tags + COUNT_OF(tags); tag++) {
            if ((tag + 1 - tags) * (long)sizeof *tag > size || tag->d_tag == DT_NULL)
                return table;
            /* ld.so relocates these in place unless the section is read-only. */
            uintptr_t address = tag->d_un.d_ptr + (tag->d_un.d_ptr < library->l_addr ? library->l_addr : 0);
            table.symbols = tag->d_tag == DT_SYMTAB ? address : table.symbols;
            table.strings = tag->d_tag == DT_STRTAB ? address : table.strings;
            table.hash = tag->d_tag == DT_GNU_HASH ? address : table.hash;
        }
    }
}

/* The symbol's value, or 0. */
static uintptr_t look_up(struct symbol_table table, const char *name) {
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } header;
    uint32_t hash = 5381, index, link = 0;
    size_t length = 0;
    for (; name[length]; length++)
        hash = 33 * hash + (uint8_t)name[length];
    if (!peek(&header, table.hash, sizeof header) || !header.bucket_count)
        return 0;
    uintptr_t buckets = table.hash + sizeof header + sizeof(uint64_t) * header.filter_words;
    uintptr_t chains = buckets + sizeof index * header.bucket_count;
    if (!peek(&index, buckets + sizeof index * (hash % header.bucket_count), sizeof index) || !index)
        return 0;
    for (size_t count = 0; count < CHAIN_LIMIT && !(link & 1); count++, index++) {
        Elf64_Sym symbol;
        char found[NAME_SIZE];
        if (!peek(&link, chains + sizeof link * (index - header.first_symbol), sizeof link))
            return 0;
        if ((link | 1) == (hash | 1) && peek(&symbol, table.symbols + sizeof symbol * index, sizeof symbol) &&
            peek(found, table.strings + symbol.st_name, length + 1) && !__builtin_memcmp(found, name, length + 1))
            return symbol.st_value;
    }
    return 0;
}

static void find_copies_in(const struct link_map *library) {
    struct symbol_table table = find_symbol_table(library);
    for (size_t i = 0; i < COUNT_OF(space_names) && copy_count < COPY_LIMIT; i++) {
        uintptr_t value = look_up(table, space_names[i]);
        if (value)
            copies[copy_count++] = library->l_addr + value;
    }
}

/* ---- The list of libraries ---- */

/* An executable that refers to _r_debug has a copy of it, which is stale but for the first library: its own. */
static uintptr_t first_namespace(void) {
    for (const Elf64_Dyn *tag = _r_debug.r_map ? _r_debug.r_map->l_ld : NULL; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_DEBUG && tag->d_un.d_ptr)
            return tag->d_un.d_ptr;
    return (uintptr_t)&_r_debug;
}

/* Returns a number that changes when the libraries do, or 0 if ld.so is changing them now. */
static uint64_t walk_libraries(void (*visit)(const struct link_map *library)) {
    uint64_t fingerprint = 1;
    bool is_settled = true;
    size_t count = 0;
    /* ld.so never frees a namespace's record. */
    for (const struct r_debug_extended *space = (const void *)first_namespace(); space;
         space = space->base.r_version > 1 ? space->r_next : NULL) {
        is_settled &= space->base.r_state == RT_CONSISTENT;
        struct link_map library;
        for (const struct link_map *map = space->base.r_map; map; map = library.l_next) {
            if (is_settled && caller_is_alone())
                library = *map;
            else if (++count > LIBRARY_LIMIT || !peek(&library, (uintptr_t)map, sizeof library))
                return 0;
            if (visit)
                visit(&library);
            uintptr_t marks[] = {library.l_addr, (uintptr_t)library.l_ld, (uintptr_t)library.l_name};
            for (size_t i = 0; i < COUNT_OF(marks); i++)
                fingerprint = (fingerprint ^ fingerprint >> 29 ^ marks[i]) * UINT64_C(0x9e3779b97f4a7c15);
        }
        is_settled &= space->base.r_state == RT_CONSISTENT;
    }
    return is_settled ? fingerprint | 1 : 0;
}

/* False if a copy may have been missed. */
static bool refresh_copies(void) {
    uint64_t before = walk_libraries(NULL);
    if (before && before == known_fingerprint)
        return true;
    known_fingerprint = 0;
    keep_store_order();
    copy_count = 0;
    if (walk_libraries(find_copies_in) == before)
        known_fingerprint = before;
    return known_fingerprint;
}

/* ---- Emptying a cache ---- */

/*
 * In every version, struct unw_addr_space begins with eight function pointers or more. Then come the caching policy,
 * from 0 to 2, and the generation, of 32 bits each. A structure that is still zero has nothing cached.
 */
static void raise_generation(uintptr_t copy) {
    enum { FEWEST_POINTERS = 8, MOST_POINTERS = 16, CACHE_PER_THREAD = 2 };
    uintptr_t space;
    uint64_t words[MOST_POINTERS];
    if (!peek(&space, copy, sizeof space) || !peek(words, space, sizeof words) || words[0] < PAGE)
        return;
    for (size_t i = FEWEST_POINTERS; i < MOST_POINTERS; i++) {
        uint32_t policy = (uint32_t)words[i], no_waiters = 0;
        if (!words[i] || policy > CACHE_PER_THREAD)
            continue;
        /* An atomic addition that cannot fault. */
        if (policy)
            kernel(futex, &no_waiters, FUTEX_WAKE_OP_PRIVATE, 0, 0, space + i * sizeof *words + sizeof policy,
                   FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
        return;
    }
}

/* A rule is two aligned words. The second ends in 15 bits for where the frame saves %rsp, all set for nowhere. */
bool unwinders_is_cached_rule(const uint64_t *words, struct span span, uintptr_t slot) {
    enum { RULE_SIZE = 2 * sizeof *words, SAVED_RSP_SHIFT = 64 - 15 };
    if (slot % RULE_SIZE || slot + RULE_SIZE > span.end)
        return false;
    uint64_t rule = words[(slot - span.start) / sizeof *words + 1];
    return !(~rule >> SAVED_RSP_SHIFT) && ~rule;
}

void unwinders_note_freed(struct span code) {
    stale = stale.end ? (struct span){smaller(stale.start, code.start), larger(stale.end, code.end)} : code;
}

void unwinders_note_written(struct span code) {
    if (code.start >= stale.end || code.end <= stale.start)
        return;
    bool is_complete = refresh_copies();
    for (size_t i = 0; i < copy_count; i++)
        raise_generation(copies[i]);
    if (is_complete)
        stale.end = 0;
}
