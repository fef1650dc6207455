#include "pagein/zone/window.h"

#include "pagein/zone/space.h"

/* Each mprotect() visits every page of the window, and each move costs as much as a write. */
enum { WINDOW_SIZE = 4 * PAGE };

static bool encloses(struct span outer, struct span inner) {
    return outer.start <= inner.start && inner.end <= outer.end;
}

/* This advice changes nothing for anonymous pages in memory, but mappings that differ in it do not merge. */
static void set_apart(struct span pages, bool is_apart) {
    kernel(madvise, pages.start, pages.end - pages.start, is_apart ? MADV_RANDOM : MADV_NORMAL);
}

struct span window_for(struct span bytes) {
    struct space *space = space_of(bytes.start);
    if (!space || !span_holds(space->zone.span, bytes.start))
        return (struct span){0};
    /* The last page stays out, so that memory which the zone gains merges with it and not only with its own kind. */
    struct span room = {space->zone.span.start, space->zone.span.end - PAGE};
    if (!encloses(room, space->window))
        space->window = (struct span){room.start, room.start};
    if (encloses(space->window, bytes))
        return space->window;
    uintptr_t start = align_down(bytes.start, PAGE);
    struct span next = {start, smaller(start + WINDOW_SIZE, room.end)};
    if (bytes.start < zone_top(space) || !encloses(next, bytes))
        return (struct span){0};
    set_apart(space->window, false);
    space->window = next;
    set_apart(next, true);
    return next;
}
