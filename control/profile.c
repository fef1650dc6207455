/* `thaw profile`: has the pager mark the methods that run, in a file that the command passes. */
#include "base/error.h"
#include "control/patch/activity.h"
#include "control/requests.h"
#include "loader/module/profiling.h"

static bool owes_running_methods;

int serve_profile(const struct control_request *request, int descriptor) {
    if (!descriptor)
        return fail(THAW_EIO, "the profile's file did not reach it; raise its limit on open files");
    changes_lock();
    const char *problem = record_all_modules(&(struct recording_plan){RECORDER_COMMAND, descriptor, request->flag});
    changes_unlock();
    owes_running_methods |= request->flag;
    return problem ? fail(THAW_EIO, "cannot record its profile: %s", problem) : 0;
}

void profile_running_methods(void) {
    struct activity activity = {0};
    if (owes_running_methods && !activity_sample(&activity)) {
        changes_lock();
        pager_record_places(BUFFER_ITEMS(&activity.places, uintptr_t), BUFFER_COUNT(&activity.places, uintptr_t));
        changes_unlock();
    }
    activity_free(&activity);
    owes_running_methods = false;
}

void profile_stop(void) {
    owes_running_methods = false;
    pager_stop_recording(RECORDER_COMMAND, NULL);
}
