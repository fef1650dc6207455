/*
 * A library would need no trick, but ld.so searches it after the preloaded ones, or after libc if dlopen() loads it. So
 * this builds a new symbol table, string table and GNU hash table for the executable. They begin with a copy of the old
 * symbols and strings, to which its relocations refer.
 *
 * ld.so finds the first two through the dynamic section, but keeps a summary of the hash table in the private part of
 * its struct link_map. That is found by its known contents, so no offset is assumed, and a C library that keeps it
 * differently is refused.
 */
#include "loader/program/scope.h"

#include "base/error.h"
#include "loader/program/mapped.h"

#include <stdlib.h>
#include <string.h>

/* glibc's struct link_map is longer than LINK_MAP_SIZE, and has both fields well before that. */
enum { LINK_MAP_SIZE = 1024, SYMBOLS_PER_BUCKET = 2, SYMBOLS_PER_BLOOM_WORD = 8, BLOOM_SHIFT = 26, ANY_SECTION = 1 };

/* Copied to and from the link map, where `bloom` is aligned. */
struct __attribute__((packed)) hash_summary {
    uint32_t bucket_count, bloom_mask, bloom_shift;
    uint64_t *bloom;
    uint32_t *buckets, *chains; /* `chains` is indexed by symbol */
};

struct symbol_table {
    struct hash_summary hash;
    Elf64_Sym *symbols; /* the start of the table's memory */
    char *strings;
    uint32_t symbol_count;
};

static struct mapped_file executable;
static struct symbol_table original, current;
static uint32_t first_hashed, original_strings_size; /* of `original` */
static void *summary_in_link_map, *versions_in_link_map, *installed_memory;

static uint32_t gnu_hash(const char *name) {
    uint32_t hash = 5381;
    while (*name)
        hash = hash * 33 + (unsigned char)*name++;
    return hash;
}

static int read_original(void) {
    executable = mapped_executable();
    uint32_t *header = mapped_pointer(&executable, DT_GNU_HASH);
    const void *versions = mapped_pointer(&executable, DT_VERSYM);
    if (header) {
        uint32_t *buckets = header + 4 + 2 * (size_t)header[2];
        first_hashed = header[1];
        original_strings_size = (uint32_t)mapped_number(&executable, DT_STRSZ);
        original = (struct symbol_table){
            {header[0], header[2] - 1, header[3], (uint64_t *)(header + 4), buckets, buckets + header[0] - header[1]},
            mapped_pointer(&executable, DT_SYMTAB),
            mapped_pointer(&executable, DT_STRTAB),
            mapped_symbol_count(&executable)};
        versions_in_link_map = memmem(_r_debug.r_map, LINK_MAP_SIZE, &versions, sizeof versions);
    }
    if (versions_in_link_map)
        summary_in_link_map = memmem(_r_debug.r_map, LINK_MAP_SIZE, &original.hash, sizeof original.hash);
    if (summary_in_link_map)
        return 0;
    return fail(THAW_EUNSUPPORTED,
                "this C library's ld.so cannot be told of a program's symbols; link it with thaw-cc");
}

static int allocate(struct symbol_table *table, size_t hashed_count, size_t strings_size) {
    size_t symbol_count = original.symbol_count + hashed_count, bloom_size = 1;
    size_t bucket_count = hashed_count / SYMBOLS_PER_BUCKET | 1;
    while (bloom_size * SYMBOLS_PER_BLOOM_WORD < hashed_count)
        bloom_size *= 2;
    if (strings_size > UINT32_MAX)
        return fail(THAW_ELIMIT, "the program's names take 4 GiB or more; make some static");
    table->symbols = calloc(1, symbol_count * (sizeof(Elf64_Sym) + sizeof(uint32_t)) + bloom_size * sizeof(uint64_t) +
                                   bucket_count * sizeof(uint32_t) + strings_size);
    if (!table->symbols)
        return fail_out_of_memory();
    uint64_t *bloom = (uint64_t *)(table->symbols + symbol_count);
    uint32_t *buckets = (uint32_t *)(bloom + bloom_size), *chains = buckets + bucket_count;
    table->hash =
        (struct hash_summary){(uint32_t)bucket_count, (uint32_t)bloom_size - 1, BLOOM_SHIFT, bloom, buckets, chains};
    table->strings = (char *)(chains + symbol_count);
    table->symbol_count = (uint32_t)symbol_count;
    memcpy(table->symbols, original.symbols, original.symbol_count * sizeof(Elf64_Sym));
    memcpy(table->strings, original.strings, original_strings_size);
    return 0;
}

/* Turns each bucket's count of symbols into the index at which they will end. An empty bucket stays 0. */
static void place_buckets(const struct hash_summary *hash) {
    uint32_t end = original.symbol_count;
    for (uint32_t i = 0; i < hash->bucket_count; i++) {
        if (hash->buckets[i]) {
            hash->buckets[i] = end += hash->buckets[i];
            hash->chains[end - 1] = 1;
        }
    }
}

/* Inserts the symbol before the others of its bucket. */
static void insert(const struct symbol_table *table, Elf64_Sym symbol) {
    const struct hash_summary *hash = &table->hash;
    uint32_t code = gnu_hash(table->strings + symbol.st_name), index = --hash->buckets[code % hash->bucket_count];
    table->symbols[index] = symbol;
    hash->chains[index] |= code & ~1U;
    hash->bloom[code / 64 & hash->bloom_mask] |= UINT64_C(1) << code % 64 | UINT64_C(1) << (code >> BLOOM_SHIFT);
}

static int build(const struct buffer *entries, struct symbol_table *table) {
    const struct scope_entry *list = BUFFER_ITEMS(entries, struct scope_entry);
    size_t count = BUFFER_COUNT(entries, struct scope_entry), strings_size = original_strings_size;
    for (size_t i = 0; i < count; i++)
        strings_size += strlen(list[i].name) + 1;
    int status = allocate(table, count + original.symbol_count - first_hashed, strings_size);
    if (status)
        return status;
    for (uint32_t i = first_hashed; i < original.symbol_count; i++)
        table->hash.buckets[gnu_hash(original.strings + original.symbols[i].st_name) % table->hash.bucket_count]++;
    for (size_t i = 0; i < count; i++)
        table->hash.buckets[gnu_hash(list[i].name) % table->hash.bucket_count]++;
    place_buckets(&table->hash);
    for (uint32_t i = first_hashed; i < original.symbol_count; i++)
        insert(table, original.symbols[i]);
    char *name = table->strings + original_strings_size;
    while (count--) {
        const struct scope_entry *entry = &list[count];
        Elf64_Sym symbol = {.st_name = (uint32_t)(name - table->strings),
                            .st_info = ELF64_ST_INFO(STB_GLOBAL, entry->type),
                            .st_shndx = ANY_SECTION,
                            .st_value = entry->address - (entry->type == STT_TLS ? 0 : executable.bias),
                            .st_size = entry->size};
        name = stpcpy(name, entry->name) + 1;
        insert(table, symbol);
    }
    return 0;
}

int scope_build(const struct buffer *entries) {
    struct symbol_table table = {0};
    int status = entries->failed ? fail_out_of_memory() : summary_in_link_map ? 0 : read_original();
    if (status || (status = build(entries, &table)))
        return status;
    if (current.symbols != installed_memory)
        free(current.symbols);
    current = table;
    return 0;
}

static bool set_tag(int64_t tag, const void *address) {
    return mapped_write_word(&executable, &mapped_tag(&executable, tag)->d_un, (uintptr_t)address);
}

/* The old table of versions is too short for the new symbols. Without one, a symbol satisfies every version. */
int scope_install(void) {
    if (!set_tag(DT_STRTAB, current.strings) || !set_tag(DT_SYMTAB, current.symbols))
        return fail(THAW_EUNSUPPORTED, "the executable's dynamic section cannot be written; allow mprotect()");
    memset(versions_in_link_map, 0, sizeof(void *));
    memcpy(summary_in_link_map, &current.hash, sizeof current.hash);
    mapped_protect(&executable);
    free(installed_memory);
    installed_memory = current.symbols;
    return 0;
}

static bool is_added(const Elf64_Sym *symbol) {
    return symbol->st_name >= original_strings_size;
}

const Elf64_Sym *scope_find(const char *name) {
    uint32_t code = gnu_hash(name), index = current.hash.buckets[code % current.hash.bucket_count];
    for (bool is_last = !index; !is_last; is_last = current.hash.chains[index++] & 1) {
        const Elf64_Sym *symbol = &current.symbols[index];
        if ((current.hash.chains[index] ^ code) <= 1 && !strcmp(scope_name(symbol), name))
            return is_added(symbol) ? symbol : NULL;
    }
    return NULL;
}

const Elf64_Sym *scope_symbol_at(const void *address) {
    const Elf64_Sym *found = NULL;
    for (const Elf64_Sym *symbol = current.symbols; symbol < current.symbols + current.symbol_count; symbol++) {
        uintptr_t offset = (uintptr_t)address - scope_address(symbol);
        if (is_added(symbol) && (!offset || offset < symbol->st_size) && (!found || symbol->st_size > found->st_size))
            found = symbol;
    }
    return found;
}

const char *scope_name(const Elf64_Sym *symbol) {
    return current.strings + symbol->st_name;
}

uintptr_t scope_address(const Elf64_Sym *symbol) {
    return symbol->st_value + (ELF64_ST_TYPE(symbol->st_info) == STT_TLS ? 0 : executable.bias);
}
