#include "jit/compile/batch_units.h"

#include "base/strings.h"
#include "jit/compile/continuation.h"

#include <stdlib.h>

static bool seat(struct batch_units *units, struct source *source, struct unit_ir *ir) {
    uint32_t count = ir->header->link_count;
    if (count >= IMPORT_BY_NAME - units->link_count || !(source->is_member = calloc(count + 1, sizeof(bool))))
        return false;
    source->ir = ir;
    ir->first_link = units->link_count;
    units->link_count += count;
    return true;
}

bool batch_units_open(struct unit_ir *home, const struct known_unit *unit, struct batch_units *out) {
    *out = (struct batch_units){{{.unit = unit}}, .source_count = 1};
    return seat(out, out->sources, home);
}

static void dismiss(struct unit_ir *foreign) {
    if (foreign)
        unit_ir_close(foreign);
    free(foreign);
}

void batch_units_close(struct batch_units *units) {
    FOR_EACH_SOURCE (source, units) {
        free(source->is_member);
        if (source != units->sources)
            dismiss(source->ir);
    }
    buffer_free(&units->crossings);
}

struct source *batch_units_add_foreign(struct batch_units *units, const struct known_unit *unit) {
    for (struct source *source = units->sources; source < units->sources + units->source_count; source++)
        if (source->unit == unit)
            return source != units->sources && source->ir ? source : NULL;
    const struct unit_ir *home = units->sources->ir;
    if (units->source_count == COUNT_OF(units->sources) ||
        (unit->snapshot->flags ^ home->header->flags) & ~SNAPSHOT_HAS_LINES ||
        !same_text(unit->snapshot->cpu, home->header->cpu))
        return NULL;
    struct source *source = &units->sources[units->source_count++];
    source->unit = unit;
    struct unit_ir *foreign = malloc(sizeof *foreign);
    if (foreign && !unit_ir_open_foreign(home, unit->snapshot, foreign) && can_share_batch(home, foreign) &&
        seat(units, source, foreign))
        return source;
    dismiss(foreign);
    return NULL;
}

struct source *batch_units_source_of(const struct batch_units *units, uint32_t *link) {
    const struct source *source = units->sources + units->source_count - 1;
    while (!source->ir || *link < source->ir->first_link)
        source--;
    *link -= source->ir->first_link;
    return (struct source *)source;
}

const struct snapshot_link *batch_units_link(const struct batch_units *units, uint32_t link) {
    if (link == NAME_ABSENT)
        return NULL;
    const struct source *source = batch_units_source_of(units, &link);
    return &snapshot_links(source->ir->header)[link];
}

/* A name is the home's, unless only a foreign unit was linked against it, as against a personality routine. */
static uint32_t link_of_name(const struct batch_units *units, const char *name) {
    FOR_EACH_SOURCE (source, units) {
        uint32_t link = name_map_find(&source->ir->links_by_name, name, strlen(name));
        if (link != NAME_ABSENT && source->has_members && snapshot_links(source->ir->header)[link].distance)
            return source->ir->first_link + link;
    }
    return name_map_find(&units->sources->ir->links_by_name, name, strlen(name));
}

uint32_t batch_units_link_of_symbol(const struct batch_units *units, const char *symbol) {
    if (!starts_with(symbol, LINK_PREFIX))
        return link_of_name(units, symbol);
    char *end;
    unsigned long link = strtoul(symbol + strlen(LINK_PREFIX), &end, 10);
    return (!*end || same_text(end, CONTINUATION_SUFFIX)) && link < units->link_count ? (uint32_t)link : NAME_ABSENT;
}
