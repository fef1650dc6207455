/*
 * The names that a linker and its start-up files define to mark the parts of a program. A piece's areas lie in the
 * traditional order of an executable, with other pieces' areas between them, so the usual comparisons hold:
 *
 *     __executable_start < constants < code < etext = data_start <= data < edata <= zeroed data < end
 *
 * The ELF header and the dynamic section are those of the library in whose address space the piece lies.
 */
#include "loader/link/link.h"

#include "base/strings.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

enum landmark {
    ELF_HEADER,
    DYNAMIC_SECTION,
    UNWIND_TABLE,
    ENTRY_POINT,
    START_OF_DATA,
    START_OF_ZEROS,
    END_OF_DATA,
    START_OF_PREINIT,
    START_OF_INIT,
    END_OF_INIT,
    START_OF_FINI,
    END_OF_FINI,
    START_OF_SECTION,
    END_OF_SECTION,
    NO_LANDMARK,
};

static const struct {
    char name[23];
    uint8_t landmark;
} names[] = {
    {"__ehdr_start", ELF_HEADER},
    {"__executable_start", ELF_HEADER},
    {"_DYNAMIC", DYNAMIC_SECTION},
    {"__GNU_EH_FRAME_HDR", UNWIND_TABLE},
    {"_start", ENTRY_POINT},
    {"etext", START_OF_DATA},
    {"_etext", START_OF_DATA},
    {"__etext", START_OF_DATA},
    {"data_start", START_OF_DATA},
    {"__data_start", START_OF_DATA},
    {"edata", START_OF_ZEROS},
    {"_edata", START_OF_ZEROS},
    {"__bss_start", START_OF_ZEROS},
    {"end", END_OF_DATA},
    {"_end", END_OF_DATA},
    {"__preinit_array_start", START_OF_PREINIT},
    {"__preinit_array_end", START_OF_INIT},
    {"__init_array_start", START_OF_INIT},
    {"__init_array_end", END_OF_INIT},
    {"__fini_array_start", START_OF_FINI},
    {"__fini_array_end", END_OF_FINI},
};

static const struct named_span *span_after(const struct link *link, const char *name, const char *prefix) {
    return starts_with(name, prefix) ? find_named_span(link, name + strlen(prefix)) : NULL;
}

/* Sets `span` if the landmark is a bound of a named section. */
static enum landmark find_landmark(const struct link *link, const char *name, const struct named_span **span) {
    if ((*span = span_after(link, name, "__start_")))
        return START_OF_SECTION;
    if ((*span = span_after(link, name, "__stop_")))
        return END_OF_SECTION;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (name[0] == names[i].name[0] && !strcmp(name, names[i].name))
            return names[i].landmark;
    return NO_LANDMARK;
}

bool resolve_section_bound(const struct link *link, struct symbol *symbol) {
    const struct named_span *span;
    find_landmark(link, symbol->source->name, &span);
    if (span)
        symbol->kind = SYMBOL_BOUNDARY;
    return span;
}

bool resolve_landmark(const struct link *link, struct symbol *symbol) {
    const struct named_span *span;
    /* A patch gets no landmarks of its own: code that asks for them means the whole program's. */
    if (link->join || find_landmark(link, symbol->source->name, &span) == NO_LANDMARK)
        return false;
    symbol->kind = SYMBOL_BOUNDARY;
    return true;
}

static uintptr_t list_item(const struct link *link, const struct function_list *list, uint32_t index) {
    return list->count ? address_of(link, list->place) + index * sizeof(void *) : link->areas[AREA_CONSTANTS].address;
}

static struct dl_find_object find_library(const struct link *link) {
    struct dl_find_object library = {0};
    _dl_find_object((void *)pager_space_zone(link->space), &library);
    return library;
}

uintptr_t landmark_address(const struct link *link, const char *name) {
    const struct area *data = &link->areas[AREA_DATA];
    const struct named_span *span;
    switch (find_landmark(link, name, &span)) {
    case ELF_HEADER:
        return (uintptr_t)find_library(link).dlfo_map_start;
    case DYNAMIC_SECTION:
        return (uintptr_t)find_library(link).dlfo_link_map->l_ld;
    case UNWIND_TABLE:
        return (uintptr_t)find_library(link).dlfo_eh_frame;
    case ENTRY_POINT:
        return getauxval(AT_ENTRY);
    case START_OF_DATA:
        return data->address;
    case START_OF_ZEROS:
        return data->address + link->initialised_size;
    case END_OF_DATA:
        return data->address + data->size;
    case START_OF_PREINIT:
        return list_item(link, &link->constructors, 0);
    case START_OF_INIT:
        return list_item(link, &link->constructors, link->constructors.preinit_count);
    case END_OF_INIT:
        return list_item(link, &link->constructors, link->constructors.count);
    case START_OF_FINI:
        return list_item(link, &link->destructors, 0);
    case END_OF_FINI:
        return list_item(link, &link->destructors, link->destructors.count);
    case START_OF_SECTION:
        return address_of(link, span->place);
    case END_OF_SECTION:
        return address_of(link, span->place) + span->size;
    case NO_LANDMARK:
        break;
    }
    return 0;
}
