#include "loader/space/zone_library.h"

#include "base/error.h"
#include "loader/space/space.h"
#include "pagein/sys/kernel.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#define SPACER_SIZE ((size_t)16 << 40)

/* A library smaller than KEPT_SIZE gets no fence: it wastes little, and its fence would be too short. */
enum { POST_COUNT = 256, KEPT_SIZE = 4 << 20 };

/* A *fence* is a set of temporary mappings, its *posts*. They keep the kernel from mapping the library near `origin`,
 * where it would otherwise go. */
struct fence {
    uintptr_t origin;
    size_t length; /* of the addresses that it closes off */
    size_t post_size, post_count;
    uintptr_t posts[POST_COUNT];
};

/* Under a limit on address space one huge mapping fails, so this maps single pages, with gaps just too small for the
 * library. */
static void plant_posts(struct fence *fence, size_t size) {
    fence->post_size = PAGE;
    fence->length = POST_COUNT * size;
    for (uintptr_t at; fence->post_count < POST_COUNT && (at = map_pages(0, size, PROT_NONE));) {
        /* The kernel works downwards or upwards, and the post belongs at the far end. */
        uintptr_t post = at > fence->origin ? at + size - PAGE : at;
        kernel(munmap, post == at ? at + PAGE : at, size - PAGE);
        fence->posts[fence->post_count++] = post;
    }
}

/* False if the process may not map `size` bytes at all. */
static bool build_fence(struct fence *fence, size_t size) {
    if (!(fence->origin = map_pages(0, size, PROT_NONE)))
        return false;
    kernel(munmap, fence->origin, size);
    if (size < KEPT_SIZE)
        return true;
    if ((fence->posts[0] = map_pages(0, SPACER_SIZE, PROT_NONE))) {
        fence->length = fence->post_size = SPACER_SIZE;
        fence->post_count = 1;
    } else {
        plant_posts(fence, size);
    }
    return true;
}

static void remove_fence(const struct fence *fence) {
    for (size_t i = 0; i < fence->post_count; i++)
        kernel(munmap, fence->posts[i], fence->post_size);
}

static bool is_beyond(const struct fence *fence, uintptr_t address) {
    return fence->length && larger(address, fence->origin) - smaller(address, fence->origin) > fence->length / 2;
}

static bool find_addresses(void *library, struct space_plan *plan) {
    return (plan->unwind = dlsym(library, "__thaw_zone_unwind")) &&
           (plan->reserve = dlsym(library, "__thaw_zone_reserve")) &&
           (plan->slots = dlsym(library, "__thaw_zone_slots"));
}

static bool can_map(size_t size) {
    uintptr_t address = map_pages(0, size, PROT_NONE);
    return address && !kernel(munmap, address, size);
}

int zone_library_open(const char *name, struct space_plan *plan, void **handle) {
    enum { HEADERS_SIZE = 2 * PAGE };
    size_t size = plan->reserve_size + plan->slots_size + HEADERS_SIZE;
    char *path;
    if (asprintf(&path, "%s%s", library_folder(), name) < 0)
        return fail_out_of_memory();
    struct fence fence = {0};
    bool has_room = build_fence(&fence, size);
    *handle = has_room ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    /* ld.so needs a little more than the library's size. */
    has_room = *handle || (has_room && can_map(2 * size));
    remove_fence(&fence);
    free(path);
    if (!has_room)
        return fail(THAW_ELIMIT, "%s: does not fit in the address space that is left; raise the process's limit", name);
    if (!*handle || !find_addresses(*handle, plan))
        return fail(THAW_EIO, "%s; loading code needs %s beside libthaw", dlerror(), name);
    plan->is_remote = is_beyond(&fence, (uintptr_t)plan->reserve);
    return 0;
}
