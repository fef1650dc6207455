#include "loader/module/symbol_table.h"

#include "base/file.h"
#include "base/name_map.h"
#include "format/facts.h"
#include "format/image.h"
#include "format/linked.h"
#include "format/linked_file.h"
#include "loader/input/library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct symbol_table {
    struct buffer file;
    struct buffer homes; /* of uintptr_t, by method: where the linker put its body */
    const Elf64_Sym *symbols;
    uintptr_t bias;
    struct table *pager;
    uint64_t first_body; /* in the file */
    struct name_map globals, locals, repeated;
};

static int lent_program;

void symbol_table_lend_program(int descriptor) {
    lent_program = descriptor;
}

/* A rebuild may move native code and leave the facts as they were, so the pinned and native code is compared too. */
static bool is_running(const struct image *image, const struct linked_header *header, uintptr_t bias) {
    const uint8_t *facts = linked_facts(header);
    const uint8_t *header_on_disk = image_at(image, (uintptr_t)header - bias, sizeof *header);
    const uint8_t *facts_on_disk = image_at(image, (uintptr_t)facts - bias, sizeof(struct facts_header));
    if (!header_on_disk || load32(header_on_disk + offsetof(struct linked_header, checksum)) != header->checksum ||
        !facts_on_disk || memcmp(facts_on_disk, facts, sizeof(struct facts_header)) != 0)
        return false;
    const Elf64_Shdr *text = native_section(image);
    return !text ||
           !memcmp(image->bytes + text->sh_offset, (const void *)(bias + text->sh_addr), section_file_size(text));
}

static void index_symbols(struct symbol_table *table, const struct image *image) {
    const Elf64_Shdr *section = image_section(image, ".symtab");
    const Elf64_Shdr *names = section ? &image->sections[section->sh_link] : NULL;
    if (!names || section->sh_type != SHT_SYMTAB || !section_file_size(names) ||
        image->bytes[names->sh_offset + names->sh_size - 1])
        return;
    const Elf64_Shdr *vacant = image_section(image, MODULE_VACANT);
    table->first_body = vacant ? vacant->sh_addr : UINT64_MAX;
    table->symbols = SECTION_ITEMS(image, section, const Elf64_Sym);
    for (uint32_t i = 0; i < SECTION_COUNT(section, Elf64_Sym); i++) {
        const Elf64_Sym *symbol = &table->symbols[i];
        uint8_t type = ELF64_ST_TYPE(symbol->st_info);
        if (symbol->st_name >= names->sh_size || !symbol->st_shndx || symbol->st_shndx >= image->section_count ||
            (type > STT_FUNC && type != STT_GNU_IFUNC))
            continue;
        const char *name = (const char *)image->bytes + names->sh_offset + symbol->st_name;
        struct name_map *map = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ? &table->locals : &table->globals;
        if (name_map_add(map, name, strlen(name), i) != i)
            name_map_add(&table->repeated, name, strlen(name), i);
    }
}

static void list_homes(const struct table_info *module, struct buffer *homes) {
    struct fact_reader facts = fact_reader_over(linked_facts(module->header), module->header->facts.size);
    struct method_fact fact;
    struct method_name name;
    homes->failed |= !(facts.room = malloc(facts.room_size));
    for (uint32_t i = 0; facts_find(&facts, i, &fact, &name); i++)
        buffer_append64(homes, (uintptr_t)module->entries + (uintptr_t)fact.code);
    free(facts.room);
}

struct symbol_table *symbol_table_read(const struct linked_mapping *linked) {
    struct symbol_table *table = calloc(1, sizeof *table);
    struct link_map *map;
    if (!table || dlinfo(linked->handle, RTLD_DI_LINKMAP, &map))
        return table;
    struct image image;
    struct table_info info = table_info_of(linked->piece->pager);
    table->bias = map->l_addr;
    table->pager = linked->piece->pager;
    const char *path = map->l_name[0] ? map->l_name : "/proc/self/exe";
    bool is_lent = lent_program && !map->l_name[0] && !lseek(lent_program, 0, SEEK_SET);
    int status = is_lent ? file_read_descriptor(path, lent_program, &table->file) : file_read(path, &table->file);
    if (!status && !image_open(path, table->file.bytes, table->file.size, &image) &&
        is_running(&image, info.header, table->bias))
        index_symbols(table, &image);
    list_homes(&info, &table->homes);
    if (status != THAW_ENOMEM && !table->homes.failed && !table->globals.failed && !table->locals.failed &&
        !table->repeated.failed)
        return table;
    symbol_table_free(table);
    return NULL;
}

/* A method's symbols and aliases hold the address of its body, mapped or as linked. This returns its stub. */
static void *stub_of_body(const struct symbol_table *table, uintptr_t body) {
    const uintptr_t *homes = BUFFER_ITEMS(&table->homes, uintptr_t);
    for (uint32_t i = 0, size; i < BUFFER_COUNT(&table->homes, uintptr_t); i++)
        if (homes[i] == body || pager_mapped_body(table->pager, i, &size) == body)
            return method_info_of(pager_method_in(table->pager, i)).stub;
    return NULL;
}

void *symbol_table_find(const struct symbol_table *table, const char *name, bool is_local) {
    if (!table)
        return NULL;
    size_t length = strlen(name);
    uint32_t index = is_local ? NAME_ABSENT : name_map_find(&table->globals, name, length);
    if (index == NAME_ABSENT && name_map_find(&table->repeated, name, length) == NAME_ABSENT)
        index = name_map_find(&table->locals, name, length);
    if (index == NAME_ABSENT)
        return NULL;
    const Elf64_Sym *symbol = &table->symbols[index];
    /* Otherwise a call of a library's function could be bound to a static function of the same name. */
    if (!is_local && ELF64_ST_BIND(symbol->st_info) == STB_LOCAL && quiet_dlsym(RTLD_DEFAULT, name))
        return NULL;
    uintptr_t address = table->bias + symbol->st_value;
    /* The symbol of a packed body has no type, like a landmark's. */
    void *stub = symbol->st_value >= table->first_body ? stub_of_body(table, address) : NULL;
    if (stub || (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_value >= table->first_body))
        return stub;
    return ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC ? ((void *(*)(void))address)() : (void *)address;
}

void symbol_table_free(struct symbol_table *table) {
    if (!table)
        return;
    buffer_free(&table->file);
    buffer_free(&table->homes);
    name_map_free(&table->globals);
    name_map_free(&table->locals);
    name_map_free(&table->repeated);
    free(table);
}
