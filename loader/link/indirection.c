/*
 * Gives symbols their addresses for the loader, and makes what a linker would put in the GOT and the PLT: cells in the
 * piece's data, and thunks among its stubs. An ifunc's address is its thunk, so it is known before the resolver runs.
 */
#include "loader/link/link.h"

#include "base/error.h"
#include "loader/program/program.h"

#include <string.h>

enum { THUNK_SIZE = 16, LOAD_PIECE_SIZE = 10 };

static bool is_ifunc(const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    return section && section->role != ROLE_DROPPED && symbol->source->type == STT_GNU_IFUNC;
}

static uint32_t reserve_data(struct link *link, uint64_t size, uint64_t alignment) {
    return area_reserve(link, AREA_DATA, size, alignment).offset + 1;
}

static uint32_t reserve_cells(struct link *link, size_t count) {
    return reserve_data(link, count * sizeof(uintptr_t), sizeof(uintptr_t));
}

static void reserve_for(struct link *link, struct symbol *symbol) {
    bool is_far = symbol->kind == SYMBOL_IMPORTED && !symbol->is_in_reach;
    if (is_ifunc(symbol) || symbol->kind == SYMBOL_BOUND || (is_far && symbol->uses & USE_SHORT_CALL))
        symbol->thunk = area_reserve(link, AREA_STUBS, THUNK_SIZE, THUNK_SIZE).offset + 1;
    if (symbol->thunk || (is_far && symbol->uses & USE_CALL))
        symbol->target_cell = reserve_cells(link, 1);
    if (symbol->uses & USE_CELL)
        symbol->address_cell = is_far && symbol->target_cell ? symbol->target_cell : reserve_cells(link, 1);
    if (symbol->uses & USE_TLS_INDEX)
        symbol->tls_index_cells = reserve_cells(link, 2);
    if (symbol->tls_module && symbol->uses & USE_FIXED && link->join)
        symbol->tls_block_cells = reserve_cells(link, 2);
    if (symbol->uses & USE_TLS_OFFSET)
        symbol->tls_offset_cell = reserve_cells(link, 1);
    if (symbol->kind == SYMBOL_COMMON)
        symbol->storage = reserve_data(link, symbol->source->size, symbol->common_alignment);
    else if (symbol->kind == SYMBOL_SUPPLIED)
        symbol->storage = reserve_data(link, SUPPLIED_VARIABLE_SIZE, 16);
    link->has_variables |= symbol->kind == SYMBOL_COMMON;
}

int reserve_indirection(struct link *link) {
    FOR_EACH (struct symbol *, symbol, &link->symbols)
        reserve_for(link, *symbol);
    if (link->needs_own_tls_index)
        link->own_tls_cells = reserve_cells(link, 2);
    if (link->needs_dso_handle)
        link->dso_handle = reserve_cells(link, 1);
    return 0;
}

static uintptr_t plain_address(const struct link *link, const struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    switch (symbol->kind) {
    case SYMBOL_DEFINED:
        return symbol->source->value + (section ? address_of(link, section->place) : 0);
    case SYMBOL_COMMON:
    case SYMBOL_SUPPLIED:
        return cell_address(link, symbol->storage);
    case SYMBOL_DSO_HANDLE:
        return cell_address(link, link->dso_handle);
    case SYMBOL_GOT:
        return link->areas[AREA_DATA].address;
    case SYMBOL_BOUNDARY:
        return landmark_address(link, symbol->source->name);
    default:
        return symbol->address;
    }
}

static void fill(const struct link *link, uint32_t cell, uintptr_t value) {
    if (cell)
        *(uintptr_t *)cell_address(link, cell) = value;
}

static uintptr_t own_tls_module(const struct link *link) {
    return link->piece->extras ? (uintptr_t)link->piece->extras->tls : 0;
}

static void fill_tls_index(const struct link *link, uint32_t cells, uintptr_t module, uintptr_t offset) {
    if (cells)
        *(struct tls_index *)cell_address(link, cells) = (struct tls_index){module, offset};
}

/* `jmp *cell(%rip)`, for a bound function after `movabs $piece, %rcx`. */
static void write_thunk(const struct link *link, const struct symbol *symbol) {
    struct place at = {AREA_STUBS, symbol->thunk - 1};
    if (symbol->kind == SYMBOL_BOUND) {
        memcpy(bytes_of(link, at), "\x48\xb9", 2);
        store64(bytes_of(link, at) + 2, (uintptr_t)link->piece);
        at.offset += LOAD_PIECE_SIZE;
    }
    memcpy(bytes_of(link, at), "\xff\x25", 2);
    store32(bytes_of(link, at) + 2,
            (uint32_t)(cell_address(link, symbol->target_cell) - address_of(link, at) - TABLE_CALL_SIZE));
}

/* Only a program's own variables can have a fixed distance from the thread pointer: see program.c. */
static void assign_static_tls(struct link *link, struct symbol *symbol) {
    const struct section *section = section_of(symbol);
    const uint8_t *block = section && section->place.area == AREA_TLS ? program_tls_room(link) : NULL;
    if (!block)
        return;
    symbol->target = (uintptr_t)block + symbol->address - (uintptr_t)__builtin_thread_pointer();
    symbol->is_static_tls = link->needs_static_tls = true;
}

static void assign_address(struct link *link, struct symbol *symbol) {
    symbol->address = plain_address(link, symbol);
    if (symbol->uses & USE_STATIC_TLS)
        assign_static_tls(link, symbol);
    if (symbol->target_cell && symbol->kind != SYMBOL_BOUND)
        symbol->call_cell = cell_address(link, symbol->target_cell);
    if (is_ifunc(symbol)) {
        struct ifunc ifunc = {(uintptr_t (*)(void))symbol->address, (uintptr_t *)symbol->call_cell};
        buffer_append(&link->ifuncs, &ifunc, sizeof ifunc);
    }
    if (symbol->thunk) {
        write_thunk(link, symbol);
        if (symbol->kind != SYMBOL_IMPORTED)
            symbol->address = thunk_address(link, symbol);
    }
    if (symbol->kind == SYMBOL_SUPPLIED)
        copy_supplied_variable(symbol);
    fill(link, symbol->target_cell, symbol->target);
    fill(link, symbol->address_cell, symbol->address);
    fill(link, symbol->tls_offset_cell, symbol->target);
    fill_tls_index(link, symbol->tls_block_cells, symbol->tls_module, 0);
    fill_tls_index(link, symbol->tls_index_cells,
                   symbol->kind == SYMBOL_IMPORTED ? symbol->tls_module : own_tls_module(link), symbol->address);
}

int assign_addresses(struct link *link) {
    FOR_EACH (struct symbol *, symbol, &link->symbols)
        assign_address(link, *symbol);
    fill_tls_index(link, link->own_tls_cells, own_tls_module(link), 0);
    if (link->dso_handle) {
        if (!piece_extras(link->piece))
            return fail_out_of_memory();
        link->piece->extras->dso_handle = (void *)cell_address(link, link->dso_handle);
        fill(link, link->dso_handle, cell_address(link, link->dso_handle));
    }
    return link->ifuncs.failed ? fail_out_of_memory() : 0;
}
