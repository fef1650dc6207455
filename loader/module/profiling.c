#include "loader/module/profiling.h"

#include "format/profile.h"
#include "loader/module/catalog.h"
#include "loader/module/linked_module.h"

static void name_method(const void *piece, uint32_t index, struct profile *names) {
    profile_add(names, (struct method_name){((const struct piece *)piece)->catalog->methods[index].name, ""});
}

void profile_piece(const struct piece *piece) {
    if (!is_linked_piece(piece))
        pager_record_for_setting(piece->pager, name_method);
}

void stop_profiling_piece(const struct piece *piece) {
    for (enum recorder recorder = 0; recorder < RECORDER_COUNT; recorder++)
        pager_stop_recording(recorder, piece->pager);
}

struct harvest {
    struct profile names; /* of the methods that ran */
    bool has_marks, lacks_marks;
};

static void harvest_piece(struct harvest *harvest, const struct piece *piece) {
    bool is_marked = pager_stop_recording(RECORDER_SETTING, piece->pager);
    harvest->has_marks |= is_marked;
    for (uint32_t i = 0; i < piece->catalog->method_count; i++)
        if (method_info_of(pager_method_in(piece->pager, i)).ran) {
            name_method(piece, i, &harvest->names);
            harvest->lacks_marks |= !is_marked;
        }
}

void record_profile(const struct thaw_module *module) {
    if (!pager_wants_profile())
        return;
    struct harvest harvest = {0};
    loader_lock();
    for (const struct thaw_module *each = module ? module : oldest_module(); each; each = module ? NULL : each->newer)
        for (const struct piece *piece = each->pieces; piece; piece = piece->older)
            if (!is_linked_piece(piece))
                harvest_piece(&harvest, piece);
    loader_unlock();
    if (harvest.has_marks || harvest.lacks_marks)
        pager_finish_profile(&harvest.names, !harvest.lacks_marks);
}

const char *record_all_modules(const struct recording_plan *plan) {
    const char *problem = pager_record_linked(plan);
    loader_lock();
    for (const struct thaw_module *module = oldest_module(); module; module = module->newer)
        for (const struct piece *piece = module->pieces; piece && !problem; piece = piece->older)
            if (!is_linked_piece(piece))
                problem = pager_record_table(plan, piece->pager, name_method);
    loader_unlock();
    return problem;
}
