/*
 * One load: gather the objects, link them into a piece, attach it, let the tool see it, run its resolvers and
 * constructors, and only then let other threads find it. A failure before the piece is attached frees it at once.
 */
#include "loader/api/load.h"

#include "format/snapshot.h"
#include "loader/api/sized.h"
#include "loader/api/tool_hooks.h"
#include "loader/input/gather.h"
#include "loader/input/library.h"
#include "loader/input/piped.h"
#include "loader/module/lifetime.h"
#include "loader/program/program.h"
#include "loader/program/raw_calls.h"
#include "loader/upcalls.h"

#include <limits.h>
#include <malloc.h>
#include <string.h>

/* After a load of this many bytes, it pays to return the drafts' memory to the kernel. */
enum { LARGE_LOAD = 512 << 10 };

/* An internal status: another thread published a weak name first, so this load must link again to share it. */
enum { LOAD_AGAIN = INT_MIN };

int read_load_options(const char *name, const thaw_load_options *given, thaw_load_options *options) {
    if (!upcalls.compile)
        return fail(THAW_EUNSUPPORTED, "libthaw has not started yet; load from a constructor or from main()");
    int status = read_sized("thaw_load_options", given, options, sizeof *options);
    if (status)
        return status;
    if (!options->name)
        options->name = name;
    if (options->flags & ~(uint32_t)(THAW_GLOBAL | THAW_LAZY | LOAD_AS_PROGRAM))
        return fail(THAW_EINVAL, "%s: a flag is set that this libthaw does not know", options->name);
    if (options->opt_level > THAW_O3)
        return fail(THAW_EINVAL, "%s: the optimisation level must be from THAW_O0 to THAW_O3", options->name);
    if (options->into && (options->freed || options->flags & THAW_GLOBAL))
        return fail(THAW_EINVAL, "%s: added code shares its module's scope and life; leave out THAW_GLOBAL and `freed`",
                    options->name);
    return 0;
}

/* Creates the load's module, or takes the one that it adds to. finish_module() drops the hold that this takes. */
static struct thaw_module *open_module(const thaw_load_options *options) {
    loader_lock();
    struct thaw_module *module = options->into ? options->into : module_create(options->name);
    if (module)
        module_hold(module);
    if (module && !options->into) {
        module->loading_thread = pthread_self();
        module->is_global = options->flags & THAW_GLOBAL;
        module->user = options->user;
    }
    loader_unlock();
    return module;
}

static bool holds_snapshots(const struct section *section) {
    return section->role == ROLE_CONSTANTS && !strcmp(section->source->name, SNAPSHOT_SECTION);
}

static uint32_t flags_of_snapshots(const struct link *link) {
    uint32_t flags = 0;
    FOR_EACH (struct section *, each, &link->sections)
        if (holds_snapshots(*each) && (*each)->source->bytes && (*each)->source->size >= sizeof(struct snapshot_header))
            flags |= load32((*each)->source->bytes + offsetof(struct snapshot_header, flags));
    return flags;
}

/* Lists the snapshot sections. */
static int find_snapshots(const struct link *link, struct buffer *enrolments) {
    const struct area *stubs = &link->areas[AREA_STUBS];
    FOR_EACH (struct section *, each, &link->sections) {
        if (!holds_snapshots(*each))
            continue;
        struct enrolment enrolment = {.name = link_name(link),
                                      .module = link->piece->pager,
                                      .snapshots = (const uint8_t *)address_of(link, (*each)->place),
                                      .size = (*each)->source->size,
                                      .stubs = stubs->address,
                                      .stubs_end = stubs->address + stubs->size};
        buffer_append(enrolments, &enrolment, sizeof enrolment);
    }
    link->piece->has_tiers = enrolments->size;
    return enrolments->failed ? fail_out_of_memory() : 0;
}

struct attempt {
    enum load_attempt kind;
    struct buffer *piped;       /* lasts through all attempts: see piped.h */
    uint32_t unbound_snapshots; /* if a symbol could not be bound, the flags of the objects' snapshots */
    bool must_be_eager;         /* a lazy object could not have made its first calls */
};

/* The ifunc resolvers and constructors that must run after the link has been freed. */
struct start {
    struct buffer ifuncs;
    constructor *const *constructors;
    size_t constructor_count, preinit_count;
};

/* Leaves the libraries open for good, since nothing can prove that no thread is running in one. */
static void keep_libraries(struct buffer *libraries) {
    bool any_is_new = false;
    FOR_EACH (const struct library, library, libraries)
        any_is_new |= library->is_new;
    if (any_is_new)
        finalise_before_libraries();
    buffer_free(libraries);
}

/* Unread bitcode refers weakly to each libcall that it might make. Only reading it tells whether it needs a member of
 * an archive, so this failure has the load tried again. */
static int check_unread_libcalls(struct gathering *gathering) {
    if (gathering->archives.size && gathering->attempt == TRY_AS_ASKED &&
        flags_of_snapshots(gathering->link) & SNAPSHOT_IS_UNREAD && gathering_passed_over_member(gathering))
        return fail(THAW_ESYMBOL, "%s: its unread functions may need a member of an archive",
                    link_name(gathering->link));
    return 0;
}

static int build(struct piece *piece, const struct load_source *source, const thaw_load_options *options,
                 const thaw_hooks *hooks, struct attempt *attempt, struct start *start) {
    struct link link = {.options = options, .piece = piece};
    struct gathering gathering = {
        .link = &link, .options = options, .hooks = hooks, .attempt = attempt->kind, .piped = attempt->piped};
    int status = gather(&gathering, source);
    if (!status) {
        status = check_unread_libcalls(&gathering);
        if (!status)
            status = link_draft(&link);
        attempt->unbound_snapshots = status == THAW_ESYMBOL ? flags_of_snapshots(&link) : 0;
    }
    if (!status && is_program(options))
        status = program_note_definitions(&link);
    struct buffer enrolments = {0};
    if (!status)
        status = find_snapshots(&link, &enrolments);
    if (status) {
        status = link_check_files(&link, status);
    } else {
        link_shrink(&link);
        if (gathering.byte_count >= LARGE_LOAD)
            malloc_trim(0); /* the peak of memory comes when the code is in */
        status = link_install(&link);
    }
    if (!status)
        status = raw_calls_check(&link);
    gathering_free(&gathering);
    if (!status) {
        status =
            upcalls.enrol(BUFFER_ITEMS(&enrolments, struct enrolment), BUFFER_COUNT(&enrolments, struct enrolment));
        attempt->must_be_eager = status == THAW_EHELPER;
    }
    buffer_free(&enrolments);
    if (!status)
        status = link_attach(&link);
    if (!status) {
        *start = (struct start){link.ifuncs, (constructor *const *)address_of(&link, link.constructors.place),
                                link.constructors.count, link.constructors.preinit_count};
        link.ifuncs = (struct buffer){0};
        keep_libraries(&link.libraries);
    }
    status = link.must_be_redone ? LOAD_AGAIN : status;
    link_free(&link);
    if (gathering.byte_count >= LARGE_LOAD)
        malloc_trim(0);
    return status;
}

static int start_piece(struct piece *piece, const thaw_load_options *options, const struct start *start) {
    int status = is_program(options) ? program_bind(piece) : 0;
    if (status)
        return status;
    FOR_EACH (struct ifunc, ifunc, &start->ifuncs)
        *ifunc->cell = ifunc->resolver();
    initialise_piece(piece, start->constructors, start->preinit_count);
    if (is_program(options))
        program_start_libraries(piece);
    initialise_piece(piece, start->constructors + start->preinit_count,
                     start->constructor_count - start->preinit_count);
    return 0;
}

static int load_piece(struct thaw_module *module, const struct load_source *source, const thaw_load_options *options,
                      struct attempt *attempt) {
    struct piece *piece = piece_create(module);
    if (!piece)
        return fail_out_of_memory();
    piece->loading_thread = pthread_self();
    piece->is_first_load = !options->into;
    thaw_hooks hooks = current_hooks();
    struct start start = {0};
    int status = build(piece, source, options, &hooks, attempt, &start);
    if (status) {
        piece_free(piece);
        return status;
    }
    /* The hook may use the piece before refusing it, so a refused piece is only freed with its module, after a
     * proof. */
    if (!(status = run_loaded(&hooks, module, options->name)))
        status = start_piece(piece, options, &start);
    buffer_free(&start.ifuncs);
    loader_lock();
    if (status)
        piece_refuse(piece);
    piece->loading_thread = 0;
    loader_unlock();
    return status;
}

static void finish_module(struct thaw_module *module, const thaw_load_options *options, bool failed) {
    loader_lock();
    if (!options->into) {
        module->loading_thread = 0;
        if (failed)
            module_unload(module);
        else
            module->freed = options->freed;
    }
    module_release(module);
    loader_unlock();
    if (failed)
        free_codeless_modules();
}

static int try_load(const char *path, const void *bytes, size_t size, const thaw_load_options *given,
                    struct attempt *attempt, thaw_module **out) {
    if (!path && !bytes)
        return fail(THAW_EINVAL, "a load needs a path or bytes, and was given NULL");
    thaw_load_options options;
    int status = read_load_options(path ? path : "<bytes>", given, &options), cancellation;
    if (status)
        return status;
    struct thaw_module *module = open_module(&options);
    if (!module)
        return fail_out_of_memory();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    do
        status = load_piece(module, &(struct load_source){path ? path : options.name, bytes, .size = size}, &options,
                            attempt);
    while (status == LOAD_AGAIN);
    finish_module(module, &options, status);
    pthread_setcancelstate(cancellation, NULL);
    if (!status && out)
        *out = module;
    return status;
}

/* Linking leaves addresses of the module below the stack pointer, deeper than an unload wipes. With THAW_STACKS=threads
 * a proof reads there too, and would keep the module until something else had used that much stack. */
__attribute__((noinline, no_sanitize("address"))) static void wipe_link_frames(void) {
    char frames[8 << 10];
    explicit_bzero(frames, sizeof frames);
}

/* A lazy object imports names that no unread function uses, and names in code that the optimiser would remove. It
 * also needs shared memory for its first calls. */
static int load(const char *path, const void *bytes, size_t size, const thaw_load_options *options, thaw_module **out) {
    struct buffer piped = {0};
    for (enum load_attempt kind = TRY_AS_ASKED;;) {
        struct attempt attempt = {kind, .piped = &piped};
        int status = try_load(path, bytes, size, options, &attempt, out);
        wipe_link_frames();
        if (!(attempt.unbound_snapshots & SNAPSHOT_IS_LAZY || attempt.must_be_eager) || kind == TRY_EAGERLY) {
            piped_free(&piped);
            return status;
        }
        bool was_unread = attempt.unbound_snapshots & SNAPSHOT_IS_UNREAD && kind == TRY_AS_ASKED;
        kind = was_unread ? TRY_READING_EVERYTHING : TRY_EAGERLY;
    }
}

int thaw_load(const char *path, const thaw_load_options *options, thaw_module **out) {
    return load(path, NULL, 0, options, out);
}

int thaw_load_bytes(const void *bytes, size_t size, const thaw_load_options *options, thaw_module **out) {
    return load(NULL, bytes, size, options, out);
}
