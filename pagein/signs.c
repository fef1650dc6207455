/* dl_iterate_phdr() takes a lock that the interrupted code may hold, so this reads the debugger's list instead. */
#include "pagein/signs.h"

#include "pagein/proc.h"
#include "pagein/state.h"
#include "pagein/text.h"

#include <link.h>

enum { LIBRARY_LIMIT = 1 << 16, NAME_SIZE = 256, IMPORT_NAME_SIZE = 24 };

static const char switching_imports[][IMPORT_NAME_SIZE] = {"makecontext", "swapcontext", "jump_fcontext",
                                                           "make_fcontext", "libucontext_makecontext"};
static const char jumping_imports[][IMPORT_NAME_SIZE] = {"longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"};

/* Beginnings of the file names of libraries that switch stacks in their own assembly. */
static const char fiber_libraries[][IMPORT_NAME_SIZE] = {
    "libboost_context", "libboost_coroutine", "libboost_fiber", "_greenlet.", "greenlet.", "libucontext",
    "libco.",           "libcoro.",           "libaco.",        "libdill.",   "libmill.",  "libst.",
    "libpth.",          "libtask.",           "libabt.",        "libqthread", "libmarl.",  "libruby",
    "libfolly",         "libwasmtime",        "libjulia",       "libgo.",     "libphp",    "Coro.",
    "libpypy"};

static bool saw_switching, saw_jumping, reads_directly;
static uint64_t known_fingerprint;

void signs_note_switching(void) {
    saw_switching = true;
}

void signs_note_import(const char *name) {
    for (size_t i = 0; i < COUNT_OF(switching_imports); i++)
        if (text_equals(name, switching_imports[i]))
            __atomic_store_n(&saw_switching, true, __ATOMIC_SEQ_CST);
    for (size_t i = 0; i < COUNT_OF(jumping_imports); i++)
        if (text_equals(name, jumping_imports[i]))
            __atomic_store_n(&saw_jumping, true, __ATOMIC_SEQ_CST);
}

bool stacks_can_be_anywhere(void) {
    return pager.options.stacks == STACKS_BY_SIGNS ? saw_switching : pager.options.stacks == STACKS_MEMORY;
}

bool frames_can_be_below_sp(void) {
    return saw_jumping || saw_switching;
}

/* With other threads about, a library can be unmapped under us. */
static bool peek(void *to, uintptr_t from, size_t size) {
    if (reads_directly)
        __builtin_memcpy(to, (const void *)from, size);
    return reads_directly || proc_read_memory(to, from, size) == (long)size;
}

/* Cuts a long string short. */
static bool peek_string(char *to, uintptr_t from, size_t size) {
    size_t in_page = smaller(size - 1, PAGE - from % PAGE);
    if (!peek(to, from, in_page))
        return false;
    to[in_page] = to[size - 1] = 0;
    return text_length(to) < in_page || in_page == size - 1 || peek(to + in_page, from + in_page, size - 1 - in_page);
}

struct dynamic {
    uintptr_t symbols, strings, hash, gnu_hash, soname;
};

static bool read_dynamic(const struct link_map *library, struct dynamic *out) {
    *out = (struct dynamic){0};
    Elf64_Dyn tag = {.d_tag = DT_DEBUG};
    for (uintptr_t at = (uintptr_t)library->l_ld; at && tag.d_tag != DT_NULL; at += sizeof tag) {
        if (!peek(&tag, at, sizeof tag))
            return false;
        /* ld.so relocates these in place unless the section is read-only. */
        uintptr_t address = tag.d_un.d_ptr + (tag.d_un.d_ptr < library->l_addr ? library->l_addr : 0);
        out->symbols = tag.d_tag == DT_SYMTAB ? address : out->symbols;
        out->strings = tag.d_tag == DT_STRTAB ? address : out->strings;
        out->hash = tag.d_tag == DT_HASH ? address : out->hash;
        out->gnu_hash = tag.d_tag == DT_GNU_HASH ? address : out->gnu_hash;
        out->soname = tag.d_tag == DT_SONAME ? tag.d_un.d_val : out->soname;
    }
    return true;
}

/* Only the last chain of a GNU hash table tells where the symbols end. */
static bool count_symbols(const struct dynamic *dynamic, uint32_t *count) {
    uint32_t header[4], last = 0, word = 0;
    if (!dynamic->gnu_hash)
        return dynamic->hash ? peek(count, dynamic->hash + 4, sizeof *count) : (*count = 0, true);
    if (!peek(header, dynamic->gnu_hash, sizeof header))
        return false;
    uintptr_t buckets = dynamic->gnu_hash + sizeof header + 8 * (size_t)header[2],
              chains = buckets + 4 * (size_t)header[0];
    for (uintptr_t at = chains; !last && at > buckets; at -= 4)
        if (!peek(&last, at - 4, sizeof last))
            return false;
    for (*count = last ? last : header[1]; last && !(word & 1); ++*count)
        if (!peek(&word, chains + 4 * (size_t)(*count - header[1]), sizeof word))
            return false;
    /* With nothing to hash, GNU ld leaves the offset at 1. Its symbols then run up to the strings. */
    if (!last && *count <= 1 && dynamic->strings > dynamic->symbols)
        *count = (uint32_t)((dynamic->strings - dynamic->symbols) / sizeof(Elf64_Sym));
    return true;
}

static bool note_imports(const struct dynamic *dynamic) {
    Elf64_Sym symbols[32];
    char name[IMPORT_NAME_SIZE + 1];
    uint32_t count;
    if (!count_symbols(dynamic, &count))
        return false;
    for (size_t first = 0; first < count; first += COUNT_OF(symbols)) {
        size_t batch = smaller(count - first, COUNT_OF(symbols));
        if (!peek(symbols, dynamic->symbols + first * sizeof *symbols, batch * sizeof *symbols))
            return false;
        for (const Elf64_Sym *symbol = symbols; symbol < symbols + batch; symbol++) {
            if (symbol->st_shndx != SHN_UNDEF)
                continue;
            if (!peek_string(name, dynamic->strings + symbol->st_name, sizeof name))
                return false;
            signs_note_import(name);
        }
    }
    return true;
}

static void note_file_name(const char *path) {
    const char *name = path;
    for (; *path; path++)
        if (*path == '/')
            name = path + 1;
    for (size_t i = 0; i < COUNT_OF(fiber_libraries); i++)
        if (text_after(name, fiber_libraries[i]))
            signs_note_switching();
}

static bool inspect_library(const struct link_map *library) {
    char name[NAME_SIZE];
    struct dynamic dynamic;
    if (!read_dynamic(library, &dynamic) || !peek_string(name, (uintptr_t)library->l_name, sizeof name))
        return false;
    note_file_name(name);
    if (!dynamic.symbols || !dynamic.strings)
        return true;
    if (!peek_string(name, dynamic.strings + dynamic.soname, sizeof name))
        return false;
    note_file_name(name);
    return text_equals(name, "libc.so.6") || note_imports(&dynamic);
}

/* An executable that refers to _r_debug has a copy of it, which is stale but for the first library: its own. */
static uintptr_t find_first_namespace(void) {
    for (const Elf64_Dyn *tag = _r_debug.r_map ? _r_debug.r_map->l_ld : NULL; tag && tag->d_tag != DT_NULL; tag++)
        if (tag->d_tag == DT_DEBUG && tag->d_un.d_ptr)
            return tag->d_un.d_ptr;
    return (uintptr_t)&_r_debug;
}

/* Walks every namespace's libraries, for a number that changes when they do. */
static bool walk_libraries(bool inspect, uint64_t *fingerprint) {
    struct r_debug_extended space;
    struct link_map library;
    size_t count = 0;
    *fingerprint = 1;
    for (uintptr_t at = find_first_namespace(); at; at = space.base.r_version > 1 ? (uintptr_t)space.r_next : 0) {
        if (!peek(&space, at, sizeof space) || space.base.r_state != RT_CONSISTENT)
            return false;
        for (uintptr_t map = (uintptr_t)space.base.r_map; map; map = (uintptr_t)library.l_next) {
            if (++count > LIBRARY_LIMIT || !peek(&library, map, sizeof library) ||
                (inspect && !inspect_library(&library)))
                return false;
            /* One library can take another's place exactly, but hardly with the same first tags. */
            uint64_t words[12] = {map, library.l_addr, (uintptr_t)library.l_ld, (uintptr_t)library.l_name};
            if (library.l_ld && !peek(words + 4, (uintptr_t)library.l_ld, sizeof words - 4 * sizeof *words))
                return false;
            for (size_t i = 0; i < COUNT_OF(words); i++)
                *fingerprint = (*fingerprint ^ *fingerprint >> 29 ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
        }
    }
    return true;
}

bool signs_refresh(bool is_only_thread) {
    if (stacks_can_be_anywhere())
        return true;
    uint64_t now, inspected;
    reads_directly = is_only_thread;
    if (!walk_libraries(false, &now))
        return false;
    if (now != known_fingerprint && (!walk_libraries(true, &inspected) || inspected != now))
        return false;
    known_fingerprint = now;
    return true;
}
