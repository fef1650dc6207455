#include "jit/compile/batch_units.h"

#include "base/strings.h"

#include <stdlib.h>

static bool seat(struct party *party, struct source *source, struct original *original) {
    uint32_t count = original->header->link_count;
    if (count >= IMPORT_BY_NAME - party->link_count || !(source->is_member = calloc(count + 1, sizeof(bool))))
        return false;
    source->original = original;
    original->first_link = party->link_count;
    party->link_count += count;
    return true;
}

bool party_open(struct original *home, const struct known_unit *unit, struct party *out) {
    *out = (struct party){{{.unit = unit}}, .source_count = 1};
    return seat(out, out->sources, home);
}

static void dismiss(struct original *guest) {
    if (guest)
        original_close(guest);
    free(guest);
}

void party_close(struct party *party) {
    FOR_EACH_SOURCE (source, party) {
        free(source->is_member);
        if (source != party->sources)
            dismiss(source->original);
    }
    buffer_free(&party->crossings);
}

struct source *party_invite(struct party *party, const struct known_unit *unit) {
    for (struct source *source = party->sources; source < party->sources + party->source_count; source++)
        if (source->unit == unit)
            return source != party->sources && source->original ? source : NULL;
    const struct original *home = party->sources->original;
    if (party->source_count == COUNT_OF(party->sources) || unit->snapshot->flags != home->header->flags ||
        !same_text(unit->snapshot->cpu, home->header->cpu))
        return NULL;
    struct source *source = &party->sources[party->source_count++];
    source->unit = unit;
    struct original *guest = malloc(sizeof *guest);
    if (guest && !original_open_beside(home, unit->snapshot, guest) && can_share_batch(home, guest) &&
        seat(party, source, guest))
        return source;
    dismiss(guest);
    return NULL;
}

struct source *party_source_of(const struct party *party, uint32_t *link) {
    const struct source *source = party->sources + party->source_count - 1;
    while (!source->original || *link < source->original->first_link)
        source--;
    *link -= source->original->first_link;
    return (struct source *)source;
}

const struct snapshot_link *party_link(const struct party *party, uint32_t link) {
    if (link == NAME_ABSENT)
        return NULL;
    const struct source *source = party_source_of(party, &link);
    return &snapshot_links(source->original->header)[link];
}

uint32_t party_link_of_symbol(const struct party *party, const char *symbol) {
    if (!starts_with(symbol, LINK_PREFIX))
        return name_map_find(&party->sources->original->links_by_name, symbol, strlen(symbol));
    char *end;
    unsigned long link = strtoul(symbol + strlen(LINK_PREFIX), &end, 10);
    return !*end && link < party->link_count ? (uint32_t)link : NAME_ABSENT;
}
