/* The functions that libthaw-debug offers the runtime when a process loads it. See pagein/call/debugger.h. */
#include "debug/describe.h"
#include "debug/elf.h"
#include "debug/perf.h"
#include "debug/registry.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>

/* ---- Under the pager's lock ---- */

/* gdb leaves its breakpoints in a file's code until it next meets a new file, and would then put back bytes that have
 * since become another body's. So it is given a new file now: the same one, with no sections. */
static void hide_table(struct table *module) {
    struct jit_entry *entry = registry_find(module);
    if (!entry)
        return;
    registry_withdraw(entry);
    ((Elf64_Ehdr *)entry->file)->e_shnum = SECTION_STRINGS + 1;
    registry_add(entry);
    registry_remove(entry);
}

static int64_t add_entry(void *entry) {
    self.runtime.pager->has_shown_modules = true;
    registry_add(entry);
    return 0;
}

struct perf_arguments {
    const char *folder;
    int status;
};

static int64_t start_perf(void *argument) {
    struct perf_arguments *arguments = argument;
    arguments->status = perf_set_folder(arguments->folder);
    return 0;
}

/* ---- Ordinary code ---- */

static const char *path_of(const struct linked_header *header) {
    Dl_info info;
    struct link_map *map;
    if (!header || !dladdr1(header, &info, (void **)&map, RTLD_DL_LINKMAP))
        return NULL;
    return *map->l_name ? map->l_name : "/proc/self/exe";
}

/* A packed module's own symbols still give the empty homes of its bodies, and gdb may call a function there. So each
 * home gets a jump to its stub, unless a breakpoint is in the way. */
static void forward_homes(const struct inferior *inferior, const struct table *module) {
    enum { JUMP = 0xe9, JUMP_SIZE = 5, INT3 = 0xcc };
    struct span homes = {UINTPTR_MAX, inferior_extent(&self, module->header, &module->header->bodies).start};
    for (const struct method *method = inferior_heap_at(&self, module->methods); method;
         method = inferior_heap_at(&self, method->next)) {
        struct method_fact fact = inferior_fact(inferior, module->header, method->index, NULL);
        uint8_t *home = (uint8_t *)module->entries + fact.code;
        if (fact.code_size < JUMP_SIZE || memchr(home, INT3, JUMP_SIZE))
            continue;
        *home = JUMP;
        store32(home + 1, (uint32_t)(method->stub - (uintptr_t)(home + JUMP_SIZE)));
        homes.start = smaller(homes.start, align_down((uintptr_t)home, PAGE));
    }
    if (homes.start < homes.end)
        mprotect((void *)homes.start, homes.end - homes.start, CODE_PROTECTION);
}

/* The module is settled, so nothing that this reads can change. Without memory, its code runs undescribed. */
static void show_table(struct table *module) {
    int saved_errno = errno;
    struct open_facts facts = {0};
    struct inferior inferior = {.runtime = self.runtime, .facts = &facts};
    struct symbol_file file = {0};
    struct buffer bytes = {0};
    if (module->header && module->header->token_limit /* it is packed */)
        forward_homes(&inferior, module);
    describe_code(&file, &inferior, module);
    describe_source(&file, &inferior, module, path_of(module->header));
    close_facts(inferior.facts);
    struct jit_entry *entry = symbol_file_write(&file, &bytes) ? registry_allocate(bytes.size) : NULL;
    if (entry) {
        memcpy(entry->file, bytes.bytes, bytes.size);
        entry->module = module;
        self.runtime.run_locked(add_entry, entry);
    }
    symbol_file_free(&file);
    buffer_free(&bytes);
    errno = saved_errno;
}

static const char *set_perf_folder(const char *folder) {
    /* The program may change its directory. */
    char *absolute = *folder ? realpath(strcmp(folder, "1") ? folder : ".", NULL) : NULL;
    if (*folder && !absolute)
        return "there is no such folder; create it";
    struct perf_arguments arguments = {absolute ? absolute : "", 0};
    self.runtime.run_locked(start_perf, &arguments);
    free(absolute);
    return arguments.status == -EPERM ? "the folder's file system is mounted noexec, so perf cannot find a file there"
           : arguments.status         ? "a file cannot be written there; name a folder that can take one"
                                      : NULL;
}

__attribute__((visibility("default"))) const struct debug_tools *
thaw_debug_connect(const struct debug_runtime *runtime) {
    static const struct debug_tools tools = {perf_add, hide_table, show_table, set_perf_folder};
    if (runtime->version != DEBUG_RUNTIME_VERSION)
        return NULL;
    self.runtime = *runtime;
    return &tools;
}
