/* Gives tables the recordings of call/marks.h, and takes them away: for THAW_PROFILE, and for `thaw profile`. */
#include "pagein/hosted/recorder.h"

#include "format/profile.h"
#include "pagein/call/cells.h"
#include "pagein/call/linked.h"
#include "pagein/call/lock.h"
#include "pagein/call/marks.h"
#include "pagein/hosted/report.h"
#include "pagein/sys/text.h"

#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Each recording takes a mapping, of which a process has only so many, and a pass over the file. */
enum { RECORDING_LIMIT = 1024 };

static size_t recording_count;
static bool is_recording[RECORDER_COUNT];

/* The arguments and the result of each locked step. */
struct job {
    const struct recording_plan *plan;
    struct table *table;
    struct recording *recording;
    enum recorder recorder;
    uint64_t inode;
    bool answer;
};

static size_t recording_size(uint32_t count) {
    return sizeof(struct recording) + count * sizeof(uint32_t);
}

static void free_recording(struct recording *recording) {
    if (recording->text.start)
        kernel(munmap, recording->text.start, recording->text.end - recording->text.start);
    pager_release(recording, recording_size(recording->count));
}

/* The link to the recorder's recording of the table, or of any table for NULL; or the null link that ends the list. */
static struct recording **find(enum recorder recorder, const struct table *table) {
    struct recording **link = &recordings;
    while (*link && ((*link)->recorder != recorder || (table && (*link)->table != table)))
        link = &(*link)->next;
    return link;
}

static struct recording *unlist(struct recording **link) {
    struct recording *recording = *link;
    if (recording) {
        *link = recording->next;
        recording_count--;
    }
    return recording;
}

/* A linked module's mapped methods are armed from its start only while some recorder wants to see their calls. */
static void set_recording(enum recorder recorder, bool is_on) {
    is_recording[recorder] = is_on;
    pager.options.profile = is_recording[RECORDER_SETTING] || is_recording[RECORDER_COMMAND];
}

/* ---- Starting ---- */

static bool is_attached(const struct table *table) {
    const struct table *each = heap_at(pager.linked);
    while (each && each != table)
        each = heap_at(each->next);
    return each;
}

/* Leaves in the job the recording that is to be freed, if any. */
static int64_t install(void *argument) {
    struct job *job = argument;
    struct recording *recording = job->recording;
    struct table *table = job->table;
    if (table->header && !is_attached(table))
        return 0;
    job->recording = unlist(find(recording->recorder, table));
    recording->next = recordings;
    keep_store_order();
    recordings = recording;
    recording_count++;
    set_recording(recording->recorder, true);
    if (table->header && job->plan->is_from_now)
        linked_apply_options(table);
    for (struct method *method = heap_at(table->methods); method; method = heap_at(method->next)) {
        if (job->plan->is_from_now)
            method_arm(method);
        /* The calls of a method that cannot be armed are not seen, so it has to count as running. */
        if (method->stub && (job->plan->is_from_now ? !is_unreachable(method) : method->ever_ran))
            recording_mark(recording, method->index);
    }
    return 0;
}

static const char *map_marks(struct recording *recording, struct profile *names, int descriptor) {
    size_t size;
    const char *problem = profile_place_marks(names, descriptor, recording->marks, &size);
    long text = problem ? 0 : kernel(mmap, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor);
    if (text < 0)
        return strerror((int)-text);
    recording->text = (struct span){(uintptr_t)text, (uintptr_t)text + size};
    return problem;
}

static uint64_t inode_of(int descriptor) {
    struct stat status = {0};
    kernel(fstat, descriptor, &status);
    return status.st_ino;
}

static bool needs_recording(const struct table *table, const struct job *job) {
    const struct recording *recording = *find(job->recorder, table);
    return table->method_count && (recording ? recording->inode != job->inode : recording_count < RECORDING_LIMIT);
}

static int64_t ask_for_need(void *argument) {
    struct job *job = argument;
    job->answer = needs_recording(job->table, job);
    return 0;
}

static struct job job_for(const struct recording_plan *plan, struct table *table) {
    return (struct job){.plan = plan, .table = table, .recorder = plan->recorder, .inode = inode_of(plan->descriptor)};
}

/* Only a linked table has any. Free the reader's room afterwards. */
static struct fact_reader open_facts(const struct table *table, struct profile *names) {
    if (!table->header)
        return (struct fact_reader){0};
    struct fact_reader facts = fact_reader_over(linked_facts(table->header), table->header->facts.size);
    names->text.failed |= !(facts.room = malloc(facts.room_size));
    return facts;
}

const char *pager_record_table(const struct recording_plan *plan, struct table *table, method_namer *name_of) {
    struct job job = job_for(plan, table);
    run_locked(ask_for_need, &job);
    if (!job.answer)
        return NULL;
    if (!(job.recording = pager_allocate(recording_size(table->method_count), _Alignof(struct recording))))
        return strerror(ENOMEM);
    *job.recording =
        (struct recording){.table = table, .recorder = job.recorder, .inode = job.inode, .count = table->method_count};
    struct profile names = {0};
    struct fact_reader facts = open_facts(table, &names);
    for (uint32_t i = 0; i < table->method_count; i++)
        name_of(table->header ? &facts : table->user, i, &names);
    free(facts.room);
    const char *problem = map_marks(job.recording, &names, plan->descriptor);
    profile_free(&names);
    if (!problem)
        run_locked(install, &job);
    if (job.recording)
        free_recording(job.recording);
    return problem;
}

bool pager_wants_profile(void) {
    return __atomic_load_n(&is_recording[RECORDER_SETTING], __ATOMIC_RELAXED);
}

void pager_record_for_setting(struct table *table, method_namer *name_of) {
    if (!pager_wants_profile() || __atomic_load_n(&recording_count, __ATOMIC_RELAXED) >= RECORDING_LIMIT)
        return;
    int saved_errno = errno;
    char *path = report_path(REPORT_PROFILE);
    struct recording_plan plan = {.recorder = RECORDER_SETTING, .descriptor = -1};
    const char *problem = path ? profile_open_for_marks(path, &plan.descriptor) : NULL;
    if (plan.descriptor >= 0) {
        problem = pager_record_table(&plan, table, name_of);
        profile_close(plan.descriptor);
    }
    if (problem)
        say("cannot record to ", path, " while the program runs: ", problem);
    free(path);
    errno = saved_errno;
}

/* ---- Linked modules ---- */

static void name_linked_method(const void *facts, uint32_t index, struct profile *names) {
    struct method_fact fact;
    struct method_name name;
    bool is_found = facts_find((struct fact_reader *)facts, index, &fact, &name);
    profile_add(names, is_found ? name : (struct method_name){"", ""});
}

struct walk {
    void (*visit)(struct table *table, struct walk *walk);
    const struct recording_plan *plan;
    const char *problem;
    const uintptr_t *places;
    size_t place_count;
    struct table *table;
    size_t visited;
};

static int64_t find_next_linked(void *argument) {
    struct walk *walk = argument;
    walk->table = heap_at(pager.linked);
    for (size_t i = 0; walk->table && i < walk->visited; i++)
        walk->table = heap_at(walk->table->next);
    walk->visited++;
    return 0;
}

/* A callback of dl_iterate_phdr(), during which ld.so unmaps no module. */
static int walk_linked(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)info;
    (void)size;
    struct walk *walk = argument;
    for (run_locked(find_next_linked, walk); walk->table && !walk->problem; run_locked(find_next_linked, walk))
        walk->visit(walk->table, walk);
    return 1;
}

static void record_for_command(struct table *table, struct walk *walk) {
    walk->problem = pager_record_table(walk->plan, table, name_linked_method);
    drop_pages(linked_span(table->header, table->header->facts));
}

const char *pager_record_linked(const struct recording_plan *plan) {
    struct walk walk = {.visit = record_for_command, .plan = plan};
    dl_iterate_phdr(walk_linked, &walk);
    return walk.problem;
}

void recorder_attach(struct table *table) {
    pager_record_for_setting(table, name_linked_method);
}

void recorder_detach(struct table *table) {
    bool is_marked = pager_stop_recording(RECORDER_SETTING, table);
    pager_stop_recording(RECORDER_COMMAND, table);
    if (!pager_wants_profile())
        return;
    struct profile names = {0};
    bool *ran = calloc(table->method_count, sizeof *ran);
    names.text.failed = !ran;
    /* Other threads may still be running, but they only add to the front of the list. */
    for (const struct method *method = heap_at(table->methods); ran && method; method = heap_at(method->next))
        ran[method->index] |= method->ever_ran;
    struct fact_reader facts = open_facts(table, &names);
    for (uint32_t i = 0; ran && i < table->method_count; i++)
        if (ran[i])
            name_linked_method(&facts, i, &names);
    free(facts.room);
    free(ran);
    pager_finish_profile(&names, is_marked);
}

/* ---- Methods that are under way ---- */

static int64_t mark_for_command(void *argument) {
    const struct method *method = argument;
    struct recording *recording = method && method->stub ? *find(RECORDER_COMMAND, table_of(method)) : NULL;
    if (recording)
        recording_mark(recording, method->index);
    return 0;
}

static int64_t mark_in_zone(void *place) {
    uintptr_t start;
    return mark_for_command(pager_method_at((uintptr_t)place, &start));
}

static int compare_with_place(const void *span, const void *place) {
    const struct span *code = span;
    return (code->start > *(const uintptr_t *)place) - (code->end <= *(const uintptr_t *)place);
}

static bool holds_a_place(struct span code, const struct walk *walk) {
    return bsearch(&code, walk->places, walk->place_count, sizeof *walk->places, compare_with_place);
}

static void mark_mapped(struct table *table, struct walk *walk) {
    if (!holds_a_place(linked_span(table->header, table->header->bodies), walk))
        return;
    for (uint32_t i = 0, size; i < table->method_count; i++) {
        uintptr_t body = pager_mapped_body(table, i, &size);
        if (body && holds_a_place((struct span){body, body + size}, walk))
            run_locked(mark_for_command, pager_method_in(table, i));
    }
}

void pager_record_places(const uintptr_t *places, size_t count) {
    for (size_t i = 0; i < count; i++)
        run_locked(mark_in_zone, (void *)places[i]);
    if (count)
        dl_iterate_phdr(walk_linked, &(struct walk){.visit = mark_mapped, .places = places, .place_count = count});
}

/* ---- Stopping ---- */

static int64_t take_away(void *argument) {
    struct job *job = argument;
    job->recording = unlist(find(job->recorder, job->table));
    if (!job->table)
        set_recording(job->recorder, job->answer);
    return 0;
}

static bool stop(struct job *job) {
    bool is_marked = false;
    for (run_locked(take_away, job); job->recording; run_locked(take_away, job)) {
        is_marked = !job->recording->has_missed;
        free_recording(job->recording);
    }
    return is_marked;
}

bool pager_stop_recording(enum recorder recorder, struct table *table) {
    return __atomic_load_n(&is_recording[recorder], __ATOMIC_RELAXED) &&
           stop(&(struct job){.recorder = recorder, .table = table});
}

void pager_finish_profile(struct profile *names, bool is_marked) {
    char *path = report_path(REPORT_PROFILE);
    const char *problem = path ? profile_merge_into(names, path) : NULL;
    /* A worker that has dropped its rights cannot open the file, and has nothing to add to its marks. */
    if (problem && !is_marked)
        say("no profile: ", path, ": ", problem);
    profile_free(names);
    free(path);
}

static void record_for_setting(struct table *table, struct walk *walk) {
    (void)walk;
    recorder_attach(table);
}

void recorder_follow_setting(bool is_on) {
    stop(&(struct job){.recorder = RECORDER_SETTING, .answer = is_on});
    if (is_on && pager.linked)
        dl_iterate_phdr(walk_linked, &(struct walk){.visit = record_for_setting});
}
