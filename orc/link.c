#include "orc/link.h"

#include "orc/lookup.h"
#include "orc/responsibility.h"

static LIST_HEAD(, emission) waiting;

static _Thread_local struct task linking;
static _Thread_local bool is_scheduled;

struct emission *emission_create(struct responsibility *responsibility) {
    struct emission *emission =
        NEW(struct emission, .session = responsibility->session, .symbols = responsibility->symbols);
    responsibility->symbols = (struct buffer){0};
    FOR_EACH (struct symbol *, symbol, &emission->symbols) {
        (*symbol)->responsibility = NULL;
        (*symbol)->emission = (*symbol)->state == FAILED ? NULL : emission;
    }
    return emission;
}

void emission_end(struct emission *emission, enum symbol_state state) {
    symbols_settle(&emission->symbols, state);
    wanted_free(&emission->imports);
    buffer_free(&emission->object);
    free(emission->title);
    free(emission);
}

void link_when_ready(struct emission *emission, struct buffer *imports) {
    emission->imports = *imports;
    *imports = (struct buffer){0};
    bool is_ready = !emission->object.size;
    FOR_EACH (struct wanted, import, &emission->imports)
        is_ready &= import->symbol && import->symbol->state == READY;
    if (is_ready) {
        emission_end(emission, READY);
        return;
    }
    emission->stage = WAITING;
    LIST_INSERT_HEAD(&waiting, emission, in_waiting);
    link_schedule();
}

/* Its symbols have one tracker, so they are removed together. */
static bool is_removed(const struct emission *emission) {
    return !emission->symbols.size || (*BUFFER_ITEMS(&emission->symbols, struct symbol *))->state == FAILED;
}

/* ---- Choosing what to load: Tarjan's strongly connected components, without recursion ---- */

struct search {
    struct buffer path, stack; /* of struct emission * */
    size_t count;
    struct buffer chosen; /* of struct emission *: groups, each after those that it imports, and ended by NULL */
};

static struct emission *top(const struct buffer *stack) {
    return stack->size ? BUFFER_ITEMS(stack, struct emission *)[BUFFER_COUNT(stack, struct emission *) - 1] : NULL;
}

static void visit(struct search *search, struct emission *emission) {
    emission->stage = ON_STACK;
    emission->number = emission->lowest = search->count++;
    emission->next_import = 0;
    APPEND(&search->path, struct emission *, emission);
    APPEND(&search->stack, struct emission *, emission);
}

/* Whether an import of a group's member is still being made outside this search. */
static bool is_blocked(const struct emission *member) {
    FOR_EACH (struct wanted, import, &member->imports) {
        const struct symbol *symbol = import->symbol;
        if (symbol && symbol->state < READY &&
            (!symbol->emission || (symbol->emission->stage != ON_STACK && symbol->emission->stage != CHOSEN)))
            return true;
    }
    return false;
}

/* The group is the top of the stack, from `root` on. */
static void close_group(struct search *search, const struct emission *root) {
    struct emission **end = (struct emission **)(search->stack.bytes + search->stack.size), **first = end;
    bool must_wait = false;
    do
        must_wait |= is_blocked(*--first);
    while (*first != root);
    for (struct emission **member = first; member < end; member++) {
        (*member)->stage = must_wait ? BLOCKED : CHOSEN;
        if (!must_wait)
            APPEND(&search->chosen, struct emission *, *member);
    }
    if (!must_wait)
        APPEND(&search->chosen, struct emission *, NULL);
    search->stack.size = (size_t)((uint8_t *)first - search->stack.bytes);
}

static void search_from(struct search *search, struct emission *start) {
    visit(search, start);
    for (struct emission *current; (current = top(&search->path));) {
        if (current->next_import < BUFFER_COUNT(&current->imports, struct wanted)) {
            const struct symbol *symbol = BUFFER_ITEMS(&current->imports, struct wanted)[current->next_import++].symbol;
            struct emission *next = symbol ? symbol->emission : NULL;
            if (next && next->stage == WAITING)
                visit(search, next);
            else if (next && next->stage == ON_STACK && next->number < current->lowest)
                current->lowest = next->number;
            continue;
        }
        search->path.size -= sizeof(struct emission *);
        struct emission *importer = top(&search->path);
        if (current->lowest == current->number)
            close_group(search, current);
        else if (importer && current->lowest < importer->lowest)
            importer->lowest = current->lowest;
    }
}

static struct buffer choose_groups(void) {
    struct search search = {0};
    for (struct emission *emission = LIST_FIRST(&waiting), *next; emission; emission = next) {
        next = LIST_NEXT(emission, in_waiting);
        emission->stage = WAITING;
        if (is_removed(emission)) {
            LIST_REMOVE(emission, in_waiting);
            emission_end(emission, FAILED);
        }
    }
    for (struct emission *emission = LIST_FIRST(&waiting); emission; emission = LIST_NEXT(emission, in_waiting))
        if (emission->stage == WAITING)
            search_from(&search, emission);
    FOR_EACH (struct emission *, emission, &search.chosen) {
        if (*emission) {
            (*emission)->stage = LOADING;
            LIST_REMOVE(*emission, in_waiting);
        }
    }
    buffer_free(&search.path);
    buffer_free(&search.stack);
    return search.chosen;
}

/* ---- Loading ---- */

/* Whoever failed the import has reported why. */
static bool has_failed_import(const struct emission *emission) {
    FOR_EACH (struct wanted, import, &emission->imports)
        if (import->symbol && import->symbol->state == FAILED)
            return true;
    return false;
}

/* Drops the lock meanwhile. */
static void link_group(struct emission *const *group, size_t count) {
    bool can_load = true;
    for (size_t i = 0; i < count; i++)
        can_load &= !is_removed(group[i]) && !has_failed_import(group[i]);
    LLVMErrorRef error = NULL;
    if (can_load) {
        unlock();
        error = load_group(group, count);
        lock();
    }
    if (error)
        session_report(group[0]->session, error);
    for (size_t i = 0; i < count; i++)
        emission_end(group[i], can_load && !error ? READY : FAILED);
}

static void link_waiting(struct task *task) {
    (void)task;
    is_scheduled = false;
    lock();
    struct buffer chosen = choose_groups();
    size_t count = 0;
    FOR_EACH (struct emission *, emission, &chosen) {
        if (!*emission)
            link_group(emission - count, count);
        count = *emission ? count + 1 : 0;
    }
    unlock();
    buffer_free(&chosen);
}

void link_schedule(void) {
    if (!is_scheduled)
        defer(&linking, link_waiting);
    is_scheduled = true;
}

void link_retry(void) {
    if (!LIST_EMPTY(&waiting))
        link_schedule();
}
