#include "orc/names.h"

#include "base/strings.h"
#include "orc/memory.h"
#include "orc/tasks.h"

/* Few hosts ever ask for a sweep, so the pool sweeps itself when it has doubled and is at least this large. */
enum { FEWEST_TO_SWEEP = 1024 };

static uint64_t hash_name(struct hash_link *item) {
    return hash_scoped_name(NULL, ((struct name *)item)->text);
}

static struct hash_table pool = {.hash = hash_name};
static size_t count_after_sweep;

void names_sweep(void) {
    struct buffer dead = {0};
    lock();
    for (size_t bucket = 0; bucket <= pool.mask; bucket++)
        for (struct hash_link *item = hash_table_chain(&pool, bucket); item; item = item->next)
            if (!((struct name *)item)->references)
                APPEND(&dead, struct hash_link *, item);
    FOR_EACH (struct hash_link *, item, &dead) {
        hash_table_remove(&pool, *item);
        free(*item);
    }
    count_after_sweep = pool.count;
    unlock();
    buffer_free(&dead);
}

static struct name *add_name(const char *text) {
    if (pool.count >= FEWEST_TO_SWEEP && pool.count >= 2 * count_after_sweep)
        names_sweep();
    size_t size = strlen(text) + 1;
    struct name *name = allocated(calloc(1, sizeof *name + size));
    memcpy(name->text, text, size);
    hash_table_add(&pool, &name->link);
    return name;
}

struct name *name_intern(const char *text) {
    lock();
    struct hash_link *item = hash_table_chain(&pool, hash_scoped_name(NULL, text));
    while (item && !same_text(((struct name *)item)->text, text))
        item = item->next;
    struct name *name = name_retain(item ? (struct name *)item : add_name(text));
    unlock();
    return name;
}

void name_list(struct buffer *list, const struct name *name) {
    buffer_printf(list, "%s%s", list->size ? ", " : "", name->text);
}

/* ---- Entry points ---- */

LLVMOrcSymbolStringPoolRef LLVMOrcExecutionSessionGetSymbolStringPool(struct session *session) {
    return (LLVMOrcSymbolStringPoolRef)session;
}

void LLVMOrcSymbolStringPoolClearDeadEntries(LLVMOrcSymbolStringPoolRef handle) {
    (void)handle;
    names_sweep();
}

struct name *LLVMOrcExecutionSessionIntern(struct session *session, const char *text) {
    (void)session;
    return name_intern(text);
}

void LLVMOrcRetainSymbolStringPoolEntry(struct name *name) {
    if (name)
        name_retain(name);
}

void LLVMOrcReleaseSymbolStringPoolEntry(struct name *name) {
    if (name)
        name_release(name);
}

const char *LLVMOrcSymbolStringPoolEntryStr(struct name *name) {
    return name->text;
}
