/*
 * Maintains the ledger (see ledger.h).
 * The file's tables only grow; what is removed is zeroed, which leaves a symbol without a name, and unwind records that
 * readers skip. When a table is full, the file is written anew from the zones, with room for as much again.
 */
#include "debug/ledger.h"

#include "debug/elf.h"
#include "debug/frames.h"
#include "debug/registry.h"
#include "pagein/sys/text.h"

enum { ZONE_LIMIT = 256, SPARE_BYTES = 1024 };

/* Where a symbol's unwind records are. */
struct frames_place {
    uint32_t offset, size;
};

/* Sizes of tables in bytes, by section. */
typedef size_t table_sizes[FIRST_FREE_SECTION];

static struct ledger {
    struct jit_entry *entry;
    Elf64_Shdr *sections;
    table_sizes capacities;
    struct frames_place *places; /* by symbol */
    uint32_t *buckets;           /* symbols by address, with open addressing; a removed one matches no address */
    size_t bucket_count;
    size_t zone_room; /* how many sections it can have for zones */
} ledger;

/* A fork child may inherit a half-changed ledger, so it writes a new one. */
static uint32_t fork_generation;

static Elf64_Ehdr *header(void) {
    return (Elf64_Ehdr *)ledger.entry->file;
}

static uint8_t *table(size_t section) {
    return ledger.entry->file + ledger.sections[section].sh_offset;
}

static Elf64_Sym *symbols(void) {
    return (Elf64_Sym *)table(SECTION_SYMBOLS);
}

/* Returns the bucket that holds the symbol at `address`, or else the empty one where it would go. With `wants_empty` it
 * always returns the empty one. */
static uint32_t *find_bucket(uintptr_t address, bool wants_empty) {
    size_t i = (address * UINT64_C(0x9e3779b97f4a7c15) >> 32) % ledger.bucket_count;
    while (ledger.buckets[i] && (wants_empty || symbols()[ledger.buckets[i]].st_value != address))
        i = (i + 1) % ledger.bucket_count;
    return &ledger.buckets[i];
}

/* ---- Adding ---- */

/* Adds the room that the method needs to the table_sizes at `user`. */
static void measure(void *user, const struct method *method) {
    size_t *sizes = user;
    struct function function;
    for (uint32_t i = 0; inferior_function(&self, method, i, &function); i++) {
        sizes[SECTION_STRINGS] += text_length(function.name.text) + 1;
        sizes[SECTION_SYMBOLS] += sizeof(Elf64_Sym);
        sizes[SECTION_FRAMES] += frames_size(&self, &function);
    }
}

/* Returns the index of the section for the method's zone, after creating it or extending it over the method's block.
 * Returns 0 if there is no room for another section. */
static size_t section_for(const struct method *method) {
    struct span block = inferior_block(&self, method), zone = {block.start - method->block, block.end};
    size_t index = FIRST_FREE_SECTION;
    while (index < header()->e_shnum && ledger.sections[index].sh_addr != zone.start)
        index++;
    if (index == FIRST_FREE_SECTION + ledger.zone_room)
        return 0;
    if (ledger.sections[index].sh_size < zone.end - zone.start)
        ledger.sections[index] = elf_text_section(zone);
    header()->e_shnum += index == header()->e_shnum;
    return index;
}

/* Grows a section by `size`, and returns the offset of the new part. */
static size_t extend(size_t section, size_t size) {
    return (ledger.sections[section].sh_size += size) - size;
}

static void append(void *unused, const struct method *method) {
    (void)unused;
    size_t section = section_for(method);
    struct function function;
    for (uint32_t i = 0; section && inferior_function(&self, method, i, &function); i++) {
        size_t name = extend(SECTION_STRINGS, text_length(function.name.text) + 1);
        text_put((char *)table(SECTION_STRINGS) + name, function.name.text);
        size_t size = frames_size(&self, &function), offset = extend(SECTION_FRAMES, size);
        frames_copy(&self, &function, table(SECTION_FRAMES) + offset, offset);
        size_t index = extend(SECTION_SYMBOLS, sizeof(Elf64_Sym)) / sizeof(Elf64_Sym);
        symbols()[index] = elf_function(name, section, function.code);
        ledger.places[index] = (struct frames_place){(uint32_t)offset, (uint32_t)size};
        *find_bucket(function.code.start, true) = (uint32_t)index;
    }
}

/* ---- Writing it anew ---- */

static size_t count_zones(void) {
    size_t count = 0;
    for (const struct space *space = *self.runtime.spaces; space; space = space->next)
        count++;
    return count;
}

/* `places` and `buckets` share the file's allocation, after its last section. */
static void create_file(const size_t *needed) {
    ledger.zone_room = smaller(count_zones() + 1, ZONE_LIMIT);
    size_t offsets[FIRST_FREE_SECTION];
    size_t size = sizeof(Elf64_Ehdr) + (FIRST_FREE_SECTION + ledger.zone_room) * sizeof(Elf64_Shdr);
    for (size_t i = SECTION_STRINGS; i < FIRST_FREE_SECTION; i++) {
        offsets[i] = size;
        size += ledger.capacities[i] = align_up(2 * needed[i] + SPARE_BYTES, 8);
    }
    size_t symbol_limit = ledger.capacities[SECTION_SYMBOLS] / sizeof(Elf64_Sym);
    ledger.bucket_count = symbol_limit + symbol_limit / 2;
    ledger.entry =
        registry_allocate(size + symbol_limit * sizeof *ledger.places + ledger.bucket_count * sizeof(uint32_t));
    if (!ledger.entry)
        return;
    ledger.places = (struct frames_place *)(ledger.entry->file + size);
    ledger.buckets = (uint32_t *)(ledger.places + symbol_limit);
    *header() = elf_header(FIRST_FREE_SECTION);
    ledger.sections = (Elf64_Shdr *)(header() + 1);
    elf_first_sections(ledger.sections);
    for (size_t i = SECTION_STRINGS; i < FIRST_FREE_SECTION; i++)
        ledger.sections[i].sh_offset = offsets[i];
    __builtin_memcpy(table(SECTION_STRINGS), SECTION_NAMES, sizeof SECTION_NAMES);
    extend(SECTION_STRINGS, sizeof SECTION_NAMES);
    extend(SECTION_SYMBOLS, sizeof(Elf64_Sym));
}

/* Removes the old file last, because another thread may dump core at any moment. */
static void rewrite(void) {
    struct jit_entry *old = ledger.entry;
    table_sizes needed = {0};
    inferior_each_resident(&self, measure, needed);
    fork_generation = self.runtime.pager->fork_generation;
    ledger.entry = NULL;
    if (needed[SECTION_SYMBOLS])
        create_file(needed);
    if (ledger.entry) {
        inferior_each_resident(&self, append, NULL);
        registry_add(ledger.entry);
    }
    if (old)
        registry_remove(old);
}

/* Whether a ledger exists, and this process wrote it rather than inherited it. */
static bool is_sound(void) {
    return ledger.entry && fork_generation == self.runtime.pager->fork_generation;
}

void ledger_start(const struct debug_runtime *runtime) {
    self.runtime = *runtime;
    rewrite();
}

static void add_body(const struct method *method) {
    table_sizes needed = {0};
    measure(needed, method);
    bool fits = is_sound() && (section_for(method) || ledger.zone_room == ZONE_LIMIT);
    for (size_t i = SECTION_STRINGS; fits && i < FIRST_FREE_SECTION; i++)
        fits = ledger.sections[i].sh_size + needed[i] <= ledger.capacities[i];
    if (fits)
        append(NULL, method);
    else
        rewrite();
}

/* The block and the names may be unmapped already. A method's symbols follow each other, and all lie in its block. */
static void remove_body(const struct method *method) {
    if (ledger.entry && !is_sound())
        rewrite();
    if (!ledger.entry)
        return;
    struct span block = inferior_block(&self, method);
    struct function first = {.code = block};
    if ((!method->stub && !inferior_function(&self, method, 0, &first)) || !span_holds(block, first.code.start))
        return;
    size_t count = ledger.sections[SECTION_SYMBOLS].sh_size / sizeof(Elf64_Sym);
    /* Pinned code is there twice if the file was written anew between its placing and its announcement. */
    for (size_t i; (i = *find_bucket(first.code.start, false));) {
        for (; i < count && span_holds(block, symbols()[i].st_value); i++) {
            symbols()[i] = (Elf64_Sym){.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE)};
            __builtin_memset(table(SECTION_FRAMES) + ledger.places[i].offset, 0, ledger.places[i].size);
        }
    }
}

void ledger_note_body(const struct method *method, bool is_there) {
    (is_there ? add_body : remove_body)(method);
}

void ledger_announce(void) {
    if (!ledger.entry)
        return;
    registry_withdraw(ledger.entry);
    registry_add(ledger.entry);
}
