/*
 * Orders the switching of a patch's methods, for patch.c. Callees go first, so that new code finds new callees. The
 * exception is a callee that breaks a promise to its old callers, say by using a parameter that they were optimised not
 * to set. That step is late: it is taken last, once no old caller is running.
 */
#include "control/patch/switching.h"

#include "base/error.h"
#include "control/patch/activity.h"
#include "format/control.h"

#include <poll.h>
#include <stdlib.h>

enum { LOOKS = 40, PAUSE_MILLISECONDS = 25 };

static thaw_method_info record_of(void *method) {
    thaw_method_info info = {.size = sizeof info, .name = ""};
    thaw_describe(method, &info);
    return info;
}

const char *name_of_method(void *method) {
    return record_of(method).name;
}

/* Old code is the replacement that the step removes. It is also the method's original code, unless the step restores
 * that. */
static bool runs_old_code(const struct activity *activity, const struct step *step, bool is_taken) {
    void *method = step->replacement.method, *present = record_of(method).replacement;
    void *old = is_taken ? step->replacement.with : present, *new = is_taken ? present : step->replacement.with;
    return (old && activity_includes(activity, old)) || (new && activity_includes(activity, method));
}

/* Returns another step of the same unit as `sibling`; with `breaks_promise`, only one that breaks a promise. */
static const struct step *find_in_unit(const struct buffer *steps, const struct step *sibling, bool breaks_promise) {
    FOR_EACH (const struct step, step, steps)
        if (step != sibling && step->unit == sibling->unit && (!breaks_promise || step->breaks_promise))
            return step;
    return NULL;
}

#define BROKEN_PROMISE "'%s' now uses a parameter that it ignored, or returns or throws where it did not, and "
#define WHY_BLIND "after a change of user or root folder"

/* A thread that cannot be sampled may be in an old caller. A patch is then refused, but a revert goes ahead, since the
 * user has no other way to undo the patch. */
static int refuse_running(const struct activity *activity, const struct buffer *steps, bool are_taken) {
    FOR_EACH (const struct step, step, steps) {
        const struct step *callee = find_in_unit(steps, step, true);
        if (callee && runs_old_code(activity, step, are_taken && !step->breaks_promise))
            return fail(THAW_EFIXED,
                        BROKEN_PROMISE "'%s' is running code that may count on the old way; rename the function",
                        name_of_method(callee->replacement.method), name_of_method(step->replacement.method));
        if (callee && activity->is_blind && !step->is_undoing)
            return fail(THAW_EFIXED,
                        BROKEN_PROMISE "a call under way may count on the old way, which cannot be seen " WHY_BLIND
                                       "; rename the function",
                        name_of_method(callee->replacement.method));
        if (callee && activity->unseen_thread && !step->is_undoing)
            return fail(THAW_EFIXED,
                        BROKEN_PROMISE
                        "thread %d, which is too busy to look at, may count on the old way; rename the function",
                        name_of_method(callee->replacement.method), activity->unseen_thread);
    }
    return 0;
}

static int await_old_callers(const struct buffer *steps, bool are_taken) {
    int status = THAW_EFIXED;
    for (int look = 0; status == THAW_EFIXED && look < LOOKS; look++) {
        if (look)
            poll(NULL, 0, PAUSE_MILLISECONDS);
        struct activity activity;
        if (!(status = activity_sample(&activity)))
            status = refuse_running(&activity, steps, are_taken);
        look += activity.unseen_thread ? LOOKS / 4 : 0; /* a failed sample is slow */
        activity_free(&activity);
    }
    return status;
}

static bool has_late_step(const struct buffer *steps) {
    FOR_EACH (const struct step, step, steps)
        if (step->breaks_promise && find_in_unit(steps, step, false))
            return true;
    return false;
}

int switching_check(const struct buffer *steps, struct buffer *lines) {
    FOR_EACH (const struct step, step, steps)
        if (record_of(step->replacement.method).state == THAW_SEALED)
            return fail(THAW_EFIXED, "'%s' is sealed, so its callers may bypass its entry; rename it",
                        name_of_method(step->replacement.method));
    FOR_EACH (const struct step, step, steps)
        if (step->breaks_promise && step->makes_promise && find_in_unit(steps, step, false))
            return fail(THAW_EUNSUPPORTED,
                        "'%s' uses other parameters than it did, or ends in another way, so that neither it nor its "
                        "callers can go first; rename it",
                        name_of_method(step->replacement.method));
    int status = has_late_step(steps) ? await_old_callers(steps, false) : 0;
    if (status || !steps->size)
        return status;
    struct activity activity;
    status = activity_sample(&activity);
    FOR_EACH (const struct step, step, steps)
        if (!status && runs_old_code(&activity, step, false))
            control_write_line(lines, true, "'%s' is still running its old code, and does so until that call returns",
                               name_of_method(step->replacement.method));
    if (activity.is_blind)
        control_write_line(lines, true, "calls under way cannot be seen " WHY_BLIND "; they keep their old code");
    else if (activity.unseen_thread)
        control_write_line(lines, true, "thread %d is too busy to look at; a call under way there keeps its old code",
                           activity.unseen_thread);
    activity_free(&activity);
    return status;
}

/* Takes either the late steps or the others. A second call undoes the first. */
static int take(struct buffer *steps, struct replacement *room, bool are_late, bool has_late) {
    size_t count = 0;
    FOR_EACH (const struct step, step, steps)
        if ((has_late && step->breaks_promise) == are_late)
            room[count++] = step->replacement;
    int status = replace_all(room, count);
    FOR_EACH (struct step, step, steps)
        if (!status && (has_late && step->breaks_promise) == are_late)
            step->replacement = *room++;
    return status;
}

/* Turns steps that have been taken into the steps that undo them, in reverse order. */
static void turn_round(struct buffer *steps) {
    struct step *list = BUFFER_ITEMS(steps, struct step);
    size_t count = BUFFER_COUNT(steps, struct step);
    for (size_t i = 0; i < count / 2; i++) {
        struct step first = list[i];
        list[i] = list[count - 1 - i];
        list[count - 1 - i] = first;
    }
    FOR_EACH (struct step, step, steps)
        *step = (struct step){step->replacement, step->unit, step->makes_promise, step->breaks_promise, true};
}

int switching_apply(struct buffer *steps) {
    struct replacement *room = calloc(BUFFER_COUNT(steps, struct step) + 1, sizeof *room);
    bool has_late = has_late_step(steps);
    int status = room ? take(steps, room, false, has_late) : fail_out_of_memory();
    if (!status && has_late && ((status = await_old_callers(steps, true)) || (status = take(steps, room, true, true))))
        take(steps, room, false, true);
    free(room);
    if (!status)
        turn_round(steps);
    return status;
}
