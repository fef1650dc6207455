/*
 * An object refers to its statics by section, and the compiler gives each method and variable sections of its own. So
 * binding is done by section: a bound one is dropped, and the symbols in it become imports from where it lies already.
 */
#include "loader/join/join.h"

#include "base/error.h"
#include "base/strings.h"
#include "loader/module/lifetime.h"
#include "loader/module/names.h"

#include <stdlib.h>
#include <string.h>

/* A section of literals that a piece has loaded. */
struct literals {
    uintptr_t address;
    size_t size;
};

int join_begin(struct loaded_units *loaded_units, struct join *join) {
    *join = (struct join){.loaded_units = loaded_units,
                          .options = {.size = sizeof join->options, .name = loaded_units->module->name}};
    join->link = (struct link){.options = &join->options, .piece = piece_create(loaded_units->module), .join = join};
    return join->link.piece ? 0 : fail_out_of_memory();
}

void join_end(struct join *join) {
    FOR_EACH (struct join_part *, each, &join->parts) {
        if (!*each)
            continue;
        object_index_free(&(*each)->object_index);
        free((*each)->methods);
        free((*each)->variables);
        free((*each)->nodes);
        free(*each);
    }
    link_free(&join->link);
    if (!join->piece)
        piece_free(join->link.piece);
    buffer_free(&join->parts);
    buffer_free(&join->edges);
}

/* ---- Parts and their sections ---- */

struct join_node *join_node_of(const struct join_part *part, uint32_t symbol) {
    const struct object *object = &part->input->object;
    uint32_t section = symbol < object->symbol_count ? object->symbols[symbol].section : SHN_UNDEF;
    return section != SHN_UNDEF && section < object->section_count ? &part->nodes[section] : NULL;
}

static void name_nodes(struct join_part *part) {
    for (uint32_t i = 0; i < part->input->object.section_count; i++)
        part->nodes[i] = (struct join_node){
            .section = &part->input->sections[i], .part = part, .method = NAME_ABSENT, .variable = NAME_ABSENT};
    for (uint32_t i = 0; i < part->object_index.unit->method_count; i++) {
        const struct method_parts *parts = &part->object_index.methods[i];
        part->nodes[parts->stub].method = part->nodes[parts->entry].method = part->nodes[parts->body].method = i;
    }
    for (uint32_t i = 0; i < part->object_index.unit->variable_count; i++) {
        struct join_node *node = join_node_of(part, part->object_index.variables[i].symbol);
        if (node)
            node->variable = i;
    }
}

int join_add(struct join *join, const char *file, const void *bytes, size_t size, struct join_part **out) {
    struct join_part **slot = BUFFER_PUSH(&join->parts, struct join_part *);
    struct join_part *part = slot ? *slot = calloc(1, sizeof *part) : NULL;
    int status = part ? link_add_object(&join->link, file, bytes, size) : fail_out_of_memory();
    if (status)
        return status;
    part->number = (uint32_t)BUFFER_COUNT(&join->parts, struct join_part *) - 1;
    part->input = BUFFER_ITEMS(&join->link.inputs, struct input *)[part->number];
    const struct object *object = &part->input->object;
    if ((status = object_index_read(object, &part->object_index)))
        return status;
    part->methods = calloc(part->object_index.unit->method_count + 1, sizeof *part->methods);
    part->variables = calloc(part->object_index.unit->variable_count + 1, sizeof *part->variables);
    part->nodes = calloc(object->section_count, sizeof *part->nodes);
    if (!part->methods || !part->variables || !part->nodes)
        return fail_out_of_memory();
    name_nodes(part);
    *out = part;
    return 0;
}

/* Returns the node of the definition that the link chose for this symbol. */
static struct join_node *node_of_symbol(const struct join *join, const struct symbol *symbol) {
    struct join_part *part = BUFFER_ITEMS(&join->parts, struct join_part *)[symbol->input->number];
    return section_of(symbol) ? &part->nodes[symbol->source->section] : NULL;
}

/* Adds an edge for each relocation of the section. In .eh_frame, an exception table gets its edge from the code that
 * the last relocation named, so both are dropped together. A personality routine is always kept. */
static int add_edges(struct join *join, struct join_node *node) {
    const struct section *section = node->section;
    struct join_node *code = node;
    node->first_edge = BUFFER_COUNT(&join->edges, struct join_edge);
    for (size_t i = 0; i < section->source->relocation_count; i++) {
        struct object_relocation relocation;
        int status = object_read_relocation(&section->input->object, section->source, i, &relocation);
        if (status)
            return status;
        struct join_edge edge = {node, node_of_symbol(join, section->input->symbols[relocation.symbol])};
        if (edge.to && section->role == ROLE_FRAMES) {
            const struct object_section *target = edge.to->section->source;
            if (target->flags & SHF_EXECINSTR)
                edge.from = code = edge.to;
            else if (starts_with(target->name, ".gcc_except_table"))
                edge.from = code;
        }
        if (edge.to && edge.to != edge.from)
            buffer_append(&join->edges, &edge, sizeof edge);
    }
    node->end_edge = BUFFER_COUNT(&join->edges, struct join_edge);
    return join->edges.failed ? fail_out_of_memory() : 0;
}

int join_find_edges(struct join *join) {
    int status = 0;
    join->edges.size = 0;
    FOR_EACH (struct join_part *, each, &join->parts)
        for (uint32_t i = 0; !status && i < (*each)->input->object.section_count; i++)
            if ((*each)->nodes[i].section->role != ROLE_DROPPED)
                status = add_edges(join, &(*each)->nodes[i]);
    return status;
}

/* ---- What is bound, and what is loaded ---- */

/* Binds a section, given the running address of the byte at `offset` in it. Several variables may share a named
 * section. It is *mixed*, and unusable, if they disagree on where it starts. */
static void bind_node(struct join_node *node, struct tls_index place, uint64_t offset) {
    struct tls_index base = {place.module, place.offset - offset};
    node->is_mixed |= node->is_bound && (base.module != node->base.module || base.offset != node->base.offset);
    node->is_bound = true;
    node->base = base;
}

static int choose_method(const struct join *join, struct join_part *part, uint32_t index) {
    const struct method_parts *parts = &part->object_index.methods[index];
    const struct join_method *method = &part->methods[index];
    struct join_node *node = join_node_of(part, parts->symbol), *entry = &part->nodes[parts->entry];
    if (!node)
        return 0;
    node->is_wanted |= method->is_wanted;
    entry->is_wanted |= method->is_wanted;
    if (!method->existing)
        return 0;
    uintptr_t address = (uintptr_t)method->existing;
    bind_node(node, (struct tls_index){0, address}, part->input->object.symbols[parts->symbol].value);
    if (parts->entry && pager_method_of(method->existing))
        bind_node(entry, (struct tls_index){0, stub_entry_address(method->existing, address)}, 0);
    else if (parts->entry)
        entry->is_bound = entry->is_mixed = true;
    else if (method->is_wanted)
        return fail(THAW_EFIXED, "%s: '%s' is pinned, so it can have no other version",
                    join->loaded_units->module->name, part->object_index.unit->methods[index].name);
    return 0;
}

static void choose_variables(struct join_part *part) {
    for (uint32_t i = 0; i < part->object_index.unit->variable_count; i++) {
        struct variable_parts parts = part->object_index.variables[i];
        struct join_node *node = join_node_of(part, parts.symbol);
        if (node && is_placed(part->variables[i].existing))
            bind_node(node, part->variables[i].existing,
                      part->input->object.symbols[parts.symbol].value + (uint64_t)parts.addend);
        else if (node)
            node->is_wanted |= part->variables[i].is_wanted;
    }
    for (uint32_t i = 0; i < part->object_index.unit->variable_count; i++) {
        struct join_node *node = join_node_of(part, part->object_index.variables[i].symbol);
        if (node && node->is_bound && !is_placed(part->variables[i].existing))
            node->is_mixed = true;
    }
}

/* Whether the section holds strings or other constants that have no name and contain no address. */
static bool holds_literals(const struct join_node *node) {
    const struct object_section *source = node->section->source;
    return node->section->role == ROLE_CONSTANTS && node->variable == NAME_ABSENT && source->bytes && source->size &&
           !source->relocation_count && starts_with(source->name, ".rodata");
}

/* The program may keep a pointer to a literal, so a piece that brings literals is never freed. Later patches bind to
 * equal literals of earlier ones, so that they can be. */
static void share_literals(const struct thaw_module *module, struct join_node *node) {
    const struct object_section *source = node->section->source;
    loader_lock();
    for (const struct piece *piece = module->pieces; piece && !node->is_bound; piece = piece->older)
        for (size_t i = 0; piece->extras && i < BUFFER_COUNT(&piece->extras->literals, struct literals); i++) {
            const struct literals *kept = &BUFFER_ITEMS(&piece->extras->literals, struct literals)[i];
            if (!node->is_bound && kept->size == source->size && kept->address % source->alignment == 0 &&
                !memcmp((const void *)kept->address, source->bytes, source->size))
                bind_node(node, (struct tls_index){0, kept->address}, 0);
        }
    loader_unlock();
}

static int choose_nodes(const struct join *join, struct join_part *part) {
    int status = 0;
    for (uint32_t i = 0; !status && i < part->object_index.unit->method_count; i++)
        status = choose_method(join, part, i);
    choose_variables(part);
    for (struct join_node *node = part->nodes; node < part->nodes + part->input->object.section_count; node++) {
        if (holds_literals(node))
            share_literals(join->loaded_units->module, node);
        node->is_loaded =
            node->section->role == ROLE_FRAMES || (node->is_wanted && node->section->role != ROLE_DROPPED);
    }
    return status;
}

static void drop_the_unneeded(struct join *join) {
    for (bool grew = true; grew;) {
        grew = false;
        FOR_EACH (const struct join_edge, edge, &join->edges)
            if (edge->from->is_loaded && !edge->to->is_loaded && !edge->to->is_bound)
                grew = edge->to->is_loaded = true;
    }
    FOR_EACH (struct join_part *, each, &join->parts)
        for (uint32_t i = 0; i < (*each)->input->object.section_count; i++)
            if (!(*each)->nodes[i].is_loaded)
                (*each)->nodes[i].section->role = ROLE_DROPPED;
    struct section **sections = BUFFER_ITEMS(&join->link.sections, struct section *);
    size_t kept = 0;
    FOR_EACH (struct section *, each, &join->link.sections)
        if ((*each)->role != ROLE_DROPPED)
            sections[kept++] = *each;
    join->link.sections.size = kept * sizeof(struct section *);
}

static const char *name_of_node(const struct join_node *node) {
    const struct unit *unit = node->part->object_index.unit;
    if (node->method != NAME_ABSENT)
        return unit->methods[node->method].name;
    return node->variable != NAME_ABSENT ? unit->variables[node->variable].name : node->section->source->name;
}

/* Local-dynamic code looks up one TLS block, so all the thread-local variables that it uses must lie in that block. */
static int check_tls_blocks(const struct join *join, const struct join_node *node) {
    const struct section *section = node->section;
    const struct join_node *first = NULL;
    for (size_t i = 0; i < section->source->relocation_count; i++) {
        struct object_relocation relocation;
        if (object_read_relocation(&section->input->object, section->source, i, &relocation) ||
            (relocation.type != R_X86_64_TLSLD && relocation.type != R_X86_64_DTPOFF32))
            continue;
        const struct join_node *used = node_of_symbol(join, section->input->symbols[relocation.symbol]);
        if (first && used && used->base.module != first->base.module)
            return fail(THAW_EUNSUPPORTED,
                        "%s: '%s' uses thread-local variables that came at different times, '%s' and '%s'; reach the "
                        "newer through a noinline function",
                        section->input->object.file, name_of_node(node), name_of_node(first), name_of_node(used));
        first = first ? first : used;
    }
    return 0;
}

/* ---- Turning symbols into imports ---- */

static void import_place(struct link *link, struct symbol *symbol, struct tls_index place) {
    if (!place.module && symbol->source->binding == STB_LOCAL) {
        /* This may be a section symbol, whose address means nothing without the addend, so it is not looked up. */
        symbol->kind = SYMBOL_IMPORTED;
        symbol->address = symbol->target = place.offset;
        symbol->is_in_reach = true;
        return;
    }
    if (place.module < HOST_MODULE_LIMIT) {
        import_pointer(link, symbol, place.module ? tls_address(&place) : (void *)place.offset);
    } else {
        symbol->kind = SYMBOL_IMPORTED;
        symbol->tls_module = place.module;
        symbol->address = place.offset;
    }
}

static int bind_defined(struct join *join, const struct join_node *node, struct symbol *symbol) {
    if (node->is_mixed)
        return fail(THAW_EUNSUPPORTED,
                    "%s: the section that holds '%s' is laid out otherwise in the running code; restart the program",
                    symbol->input->object.file, name_of_node(node));
    /* Another definition may have won, in the module or in the process. */
    bool may_give_way =
        node->method != NAME_ABSENT && symbol->source->binding != STB_LOCAL && !(symbol->uses & USE_FIXED);
    struct tls_index place =
        may_give_way ? place_of_name(join->loaded_units, symbol->source->name) : (struct tls_index){0};
    if (!is_placed(place))
        place = (struct tls_index){node->base.module, node->base.offset + symbol->source->value};
    import_place(&join->link, symbol, place);
    return 0;
}

static int bind_symbol(struct join *join, struct symbol *symbol, bool of_entries) {
    const struct join_node *node = node_of_symbol(join, symbol);
    bool is_entry = node && node->method != NAME_ABSENT &&
                    node == &node->part->nodes[node->part->object_index.methods[node->method].entry];
    if (is_entry != of_entries)
        return 0;
    if (node && node->is_bound && symbol->uses)
        return bind_defined(join, node, symbol);
    if (node && (node->is_bound || !node->is_loaded) && !symbol->uses && symbol->source->binding != STB_LOCAL)
        symbol->kind = SYMBOL_UNDEFINED; /* so that the piece does not export it */
    bool is_open = symbol->kind == SYMBOL_COMMON || (symbol->kind == SYMBOL_UNDEFINED && symbol->uses);
    if (is_open && !is_builtin(symbol->source->name)) {
        struct tls_index place = place_of_name(join->loaded_units, symbol->source->name);
        if (is_placed(place))
            import_place(&join->link, symbol, place);
    }
    return 0;
}

static int bind_symbols(struct join *join, bool of_entries) {
    int status = 0;
    FOR_EACH (struct symbol *, symbol, &join->link.symbols)
        if (!status)
            status = bind_symbol(join, *symbol, of_entries);
    return status ? status : loaded_units_status(join->loaded_units);
}

int bind_to_module(struct link *link) {
    return link->join ? bind_symbols(link->join, false) : 0;
}

/* Entries are bound in a later pass, because a new version's stub must first be relocated against its own entry. */
int bind_entries(struct link *link) {
    return link->join ? bind_symbols(link->join, true) : 0;
}

/* ---- Linking ---- */

static void note_loaded_methods(const struct link *link, struct join_part *part) {
    for (uint32_t i = 0; i < part->object_index.unit->method_count; i++) {
        uint32_t symbol = part->object_index.methods[i].symbol;
        const struct join_node *node = join_node_of(part, symbol);
        if (node && node->section->role != ROLE_DROPPED)
            part->methods[i].loaded =
                (void *)(address_of(link, node->section->place) + part->input->object.symbols[symbol].value);
    }
}

/* Whether the program can come by the section's address, other than by running a version of an existing method. */
static bool can_be_pointed_to(const struct join_node *node) {
    enum role role = node->section->role;
    if (node->method != NAME_ABSENT)
        return !node->part->methods[node->method].existing;
    return role != ROLE_FRAMES && role != ROLE_LABELS && !starts_with(node->section->source->name, ".gcc_except_table");
}

static int note_what_must_stay(struct link *link, const struct join_part *part) {
    struct piece_extras *extras = link->piece->extras;
    for (const struct join_node *node = part->nodes; node < part->nodes + part->input->object.section_count; node++) {
        if (!node->is_loaded || !node->section->source->size || !can_be_pointed_to(node))
            continue;
        extras->must_stay = true;
        struct literals literals = {address_of(link, node->section->place), node->section->source->size};
        if (holds_literals(node))
            buffer_append(&extras->literals, &literals, sizeof literals);
    }
    return extras->literals.failed ? fail_out_of_memory() : 0;
}

static int remember_part(struct link *link, struct join_part *part) {
    note_loaded_methods(link, part);
    const struct unit *unit = part->object_index.unit;
    struct loaded_unit loaded_unit;
    int status = remember_unit(link->piece, &part->object_index, part->superseded, &loaded_unit);
    for (uint32_t i = 0; !status && i < unit->method_count; i++)
        if (!part->methods[i].is_overridden)
            loaded_unit.methods[i] = part->methods[i].existing ? part->methods[i].existing : part->methods[i].loaded;
    for (uint32_t i = 0; !status && i < unit->variable_count; i++)
        loaded_unit.variables[i] = is_placed(part->variables[i].existing)
                                       ? part->variables[i].existing
                                       : place_of_variable(link, part->input, part->object_index.variables[i]);
    return status ? status : note_what_must_stay(link, part);
}

int join_link(struct join *join) {
    int status = join_find_edges(join);
    FOR_EACH (struct join_part *, each, &join->parts)
        if (!status)
            status = choose_nodes(join, *each);
    if (status)
        return status;
    drop_the_unneeded(join);
    FOR_EACH (struct join_part *, each, &join->parts)
        for (uint32_t i = 0; !status && i < (*each)->input->object.section_count; i++)
            status = (*each)->nodes[i].is_loaded ? check_tls_blocks(join, &(*each)->nodes[i]) : 0;
    if (!status)
        status = link_draft(&join->link);
    if (!status)
        status = link_install(&join->link);
    FOR_EACH (struct join_part *, each, &join->parts)
        if (!status)
            status = remember_part(&join->link, *each);
    return status;
}

int join_commit(struct join *join) {
    struct link *link = &join->link;
    link->piece->extras->joining_thread = pthread_self();
    int status = link_attach(link);
    if (!status)
        join->piece = link->piece;
    return status;
}

void join_initialise(struct join *join) {
    struct link *link = &join->link;
    FOR_EACH (struct ifunc, ifunc, &link->ifuncs)
        *ifunc->cell = ifunc->resolver();
    initialise_piece(join->piece, (constructor *const *)address_of(link, link->constructors.place),
                     link->constructors.count);
}

/* ---- Taking a piece out again ---- */

void join_withdraw(struct piece *piece, struct buffer *loaded_units) {
    loader_lock();
    if (!piece->is_unlisted) {
        piece_refuse(piece);
        *loaded_units = piece->extras->loaded_units;
        piece->extras->loaded_units = (struct buffer){0};
    }
    loader_unlock();
}

/* Makes the piece the newest of `module`, which may be its own. */
static void move_piece(struct piece *piece, struct thaw_module *module) {
    struct piece **link = &piece->module->pieces;
    while (*link != piece)
        link = &(*link)->older;
    *link = piece->older;
    piece->module = module;
    piece->older = module->pieces;
    module->pieces = piece;
}

int join_restore(struct piece *piece, struct buffer *loaded_units) {
    loader_lock();
    int status = names_publish(piece);
    if (!status) {
        piece->is_unlisted = false;
        piece->extras->loaded_units = *loaded_units;
        *loaded_units = (struct buffer){0};
        move_piece(piece, piece->module); /* since the newest loaded unit counts */
    }
    loader_unlock();
    return status;
}

bool join_is_discardable(const struct piece *piece) {
    loader_lock();
    bool must_stay = piece->extras->must_stay || piece->has_tiers || piece->extras->dso_handle ||
                     (piece->exports && piece->exports->count);
    loader_unlock();
    return !must_stay;
}

/* Only whole modules are freed. So the piece moves to a new module that uses the old one, and that is unloaded. */
void join_discard(struct piece *piece) {
    loader_lock();
    struct thaw_module *own = module_create(piece->module->name);
    if (own && !module_use(own, piece->module))
        move_piece(piece, own);
    loader_unlock();
    if (own)
        thaw_unload(own);
}
