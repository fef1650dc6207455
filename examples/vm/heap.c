/*
 * Cheney's copying collector. A minor collection moves the nursery's survivors to the old space, and a major one moves
 * all that lives to the other old space. Code is a root only while its class lives or a frame is in it.
 */
#include "vm.h"

#include <string.h>
#include <unwind.h>

enum { NURSERY_SIZE = 256, OLD_SIZE = 1024 };

struct space {
    struct object *start, *next;
};

static struct object young_objects[NURSERY_SIZE], old_objects[2][OLD_SIZE];
static struct space nursery = {young_objects, young_objects}, old = {old_objects[0], old_objects[0]};
static struct space emptied; /* the old space that a major collection leaves */

static bool holds(struct space space, value item) {
    return !(item & 1) && item >= (value)space.start && item < (value)space.next;
}

bool is_young(value object) {
    return holds(nursery, object);
}

void remember(struct code *code) {
    if (code->is_young)
        return;
    code->is_young = true;
    code->next_young = vm.young_codes;
    vm.young_codes = code;
}

/* Where the item is after this collection; 0 if it has not been reached. */
static value survivor(value item) {
    return item && (holds(nursery, item) || holds(emptied, item)) ? ((struct object *)item)->forward : item;
}

static void visit(value *place) {
    if (!*place)
        return;
    if (!survivor(*place)) {
        check(old.next < old.start + OLD_SIZE, "the heap is full");
        struct object *object = (struct object *)*place;
        *old.next = *object;
        object->forward = (value)old.next++;
    }
    *place = survivor(*place);
}

static void visit_code(const struct code *code) {
    for (size_t i = 0; i < code->reference_count; i++)
        visit(&code->references[i]);
}

/* A record of LLVM's stack map format, as far as a statepoint uses it. */
struct stack_map {
    uint64_t id;
    uint32_t offset;
    uint16_t flags, count;
    struct {
        uint8_t kind, unused;
        uint16_t size, base_register, unused_too;
        int32_t offset;
    } locations[];
};

enum { IN_MEMORY = 3, STACK_POINTER = 7 };

static _Unwind_Reason_Code visit_native_frame(struct _Unwind_Context *context, void *unused) {
    (void)unused;
    thaw_location where = {.size = sizeof where};
    if (thaw_find_pc((void *)_Unwind_GetIP(context), &where) || !where.stack_map)
        return _URC_NO_REASON;
    const struct stack_map *map = where.stack_map;
    for (int i = 0; i < map->count; i++) {
        if (map->locations[i].kind != IN_MEMORY)
            continue;
        check(map->locations[i].base_register == STACK_POINTER, "a stack map counts from the frame pointer");
        visit((value *)(_Unwind_GetCFA(context) + (uintptr_t)map->locations[i].offset));
    }
    visit(&((struct code *)where.user)->owner->object);
    vm.frames_visited++;
    return _URC_NO_REASON;
}

static void visit_roots(bool is_major) {
    for (struct frame *frame = vm.frame; frame; frame = frame->caller) {
        visit(&frame->class);
        for (int i = 0; i < frame->count; i++)
            visit(&frame->slots[i]);
    }
    _Unwind_Backtrace(visit_native_frame, NULL);
    for (struct class *class = vm.classes; class; class = class->next)
        if (!is_major || !class->is_forgotten)
            visit(&class->object);
    for (struct code *code = vm.young_codes; code && !is_major; code = code->next_young)
        visit_code(code);
}

static void scan(struct object *from, bool is_major) {
    for (struct object *object = from; object < old.next; object++) {
        visit(&object->class);
        visit(&object->fields[0]);
        visit(&object->fields[1]);
        for (struct code *code = is_major && !object->class ? vm.codes : NULL; code; code = code->next)
            if (code->owner == class_described_by((value)object))
                visit_code(code);
    }
}

static void update_sends(const struct code *code) {
    for (struct send *site = code->sends; site < code->sends + code->send_count; site++)
        if (site->class && !(site->class = survivor(site->class)))
            unlink_send(site);
}

static void update_codes(bool is_major) {
    for (struct code *code = vm.codes; code; code = code->next) {
        if (is_major && code->owner)
            update_sends(code);
        vm.codes_skipped += !is_major && !code->is_young;
    }
    for (; vm.young_codes; vm.young_codes = vm.young_codes->next_young) {
        if (!is_major)
            update_sends(vm.young_codes);
        vm.young_codes->is_young = false;
        vm.codes_visited += !is_major;
    }
}

static void bury_dead_classes(void) {
    for (struct class **at = &vm.classes, *class; (class = *at);) {
        if ((class->object = survivor(class->object))) {
            at = &class->next;
        } else {
            *at = class->next;
            bury_class(class);
        }
    }
}

/* What is left behind is overwritten, so that a reference which was missed does not go unnoticed. */
static void wipe(struct space *space) {
    if (space->start)
        memset(space->start, 0xfe, (size_t)(space->next - space->start) * sizeof *space->start);
    space->next = space->start;
}

void collect_garbage(bool is_major) {
    if (is_major) {
        emptied = old;
        old.start = old.next = old_objects[old.start == old_objects[0]];
    }
    struct object *unscanned = old.next;
    visit_roots(is_major);
    scan(unscanned, is_major);
    update_codes(is_major);
    bury_dead_classes();
    wipe(&nursery);
    wipe(&emptied);
    ++*(is_major ? &vm.major_collections : &vm.minor_collections);
    if (is_major)
        thaw_collect();
}

value allocate(value class, value first, value second) {
    struct frame frame = {vm.frame, class, {first, second}, 2};
    if (nursery.next == nursery.start + NURSERY_SIZE) {
        vm.frame = &frame;
        collect_garbage(old.next - old.start > OLD_SIZE - NURSERY_SIZE ||
                        vm.minor_collections > 8 * (vm.major_collections + 1));
        vm.frame = frame.caller;
    }
    *nursery.next = (struct object){frame.class, {frame.slots[0], frame.slots[1]}, 0};
    return (value)nursery.next++;
}
