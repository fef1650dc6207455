#include "cli/symbolize/symbolizer.h"

#include "base/error.h"
#include "base/strings.h"

#include <elfutils/libdwelf.h>
#include <errno.h>
#include <unistd.h>

#define RUNTIME_SYMBOL "__thaw_debug_runtime"
#define USUAL_DEBUG_PATH ":.debug:/usr/lib/debug"

/* The callbacks of an inferior and of libdwfl take no pointer to it. */
static const struct symbolizer *current;
static char *debug_path;

static struct binary *binary_at(const struct symbolizer *symbolizer, uintptr_t address) {
    return find_span(&symbolizer->binaries, sizeof(struct binary), address);
}

static bool read_memory(uintptr_t address, void *to, size_t size) {
    if (target_has(&current->target, address))
        return target_read(&current->target, address, to, size);
    const struct binary *binary = binary_at(current, address);
    return binary && binary_read(binary, address, to, size);
}

/* ---- libdwfl's callbacks ---- */

static int give_elf(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start, char **path, Elf **elf) {
    (void)module;
    (void)user;
    (void)name;
    const struct zone *zone = find_span(&current->methods.zones, sizeof *zone, start);
    if (zone) {
        *elf = elf_memory((char *)zone->image.bytes, zone->image.size);
        return -1;
    }
    const struct binary *binary = binary_at(current, start);
    *path = strdup(starts_with(binary->file, "/proc/") ? binary->path : binary->file);
    return dup(binary->descriptor);
}

/* libdwfl checks a debug file by the build ID, or else by the link's checksum. With neither, it would take any. */
static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start, const char *file,
                           const char *link, GElf_Word checksum, char **path) {
    const struct binary *binary = binary_at(current, start);
    bool can_check =
        binary && binary->module == module && (link || dwelf_elf_gnu_build_id(binary->elf, &(const void *){NULL}) > 0);
    return can_check ? dwfl_standard_find_debuginfo(module, user, name, start, file, link, checksum, path) : -1;
}

static const Dwfl_Callbacks callbacks = {give_elf, find_debug_file, .debuginfo_path = &debug_path};

/* ---- Opening ---- */

static int find_files(struct symbolizer *symbolizer, const struct buffer *offers) {
    FOR_EACH (const char *, offer, offers) {
        if (access(*offer, R_OK))
            return fail(THAW_EIO, "%s: cannot read it: %s", *offer, strerror(errno));
        bool is_taken = false;
        FOR_EACH (struct binary, binary, &symbolizer->binaries)
            is_taken |= binary_try_file(binary, &symbolizer->target, *offer);
        if (!is_taken)
            return fail(THAW_EINVAL,
                        "%s: %s has no executable or library with its build ID; give the very file that ran, and "
                        "--debug-dir for a debug file",
                        *offer, symbolizer->target.name);
    }
    FOR_EACH (struct binary, binary, &symbolizer->binaries) {
        binary_find_file(binary, &symbolizer->target);
        if (binary->file)
            binary->module = dwfl_report_module(symbolizer->dwfl, binary->path, binary->span.start, binary->code_end);
    }
    return 0;
}

/* Returns 0 if it exports no such symbol. */
static uintptr_t find_export(const struct binary *binary, const char *name) {
    GElf_Shdr header;
    GElf_Sym symbol;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section)) && gelf_getshdr(section, &header);) {
        Elf_Data *symbols = header.sh_type == SHT_DYNSYM ? elf_getdata(section, NULL) : NULL;
        for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
            const char *found = elf_strptr(binary->elf, header.sh_link, symbol.st_name);
            if (symbol.st_shndx && found && same_text(found, name))
                return binary->bias + symbol.st_value;
        }
    }
    return 0;
}

static int read_managed_code(struct symbolizer *symbolizer) {
    uintptr_t runtime = 0;
    FOR_EACH (struct binary, binary, &symbolizer->binaries) {
        if (runtime || !strstr(binary->path, "/libthaw-rt.so"))
            continue;
        if (!binary->file)
            return fail(THAW_EIO, "%s: the target's build of Thaw's runtime is not there; give a copy with --file",
                        binary->path);
        runtime = find_export(binary, RUNTIME_SYMBOL);
    }
    struct open_facts facts = {0};
    struct inferior inferior = {read_memory, .facts = &facts};
    inferior.runtime = PEEK(&inferior, (const struct debug_runtime *)runtime);
    if (inferior.runtime.version && inferior.runtime.version != DEBUG_RUNTIME_VERSION)
        return fail(THAW_EVERSION, "%s: its runtime is another version of Thaw than this command; use that version's",
                    symbolizer->target.name);
    int status = read_methods(&inferior, &symbolizer->methods);
    close_facts(&facts);
    FOR_EACH (const struct zone, zone, &symbolizer->methods.zones)
        dwfl_report_module(symbolizer->dwfl, "zone", zone->span.start, zone->span.end);
    return status;
}

int symbolizer_open(const char *target, const struct search_paths *paths, struct symbolizer *out) {
    *out = (struct symbolizer){0};
    current = out;
    elf_version(EV_CURRENT);
    int status = target_open(target, &out->target);
    if (status)
        return status;
    find_binaries(&out->target, &out->binaries);
    buffer_append(&out->debug_path, paths->debug_folders.bytes, paths->debug_folders.size);
    buffer_printf(&out->debug_path, USUAL_DEBUG_PATH);
    debug_path = (char *)out->debug_path.bytes;
    if (out->binaries.failed || out->debug_path.failed || !(out->dwfl = dwfl_begin(&callbacks)))
        return fail_out_of_memory();
    if (!out->binaries.size)
        return fail(THAW_EFORMAT,
                    "%s: it lacks the ELF headers that identify its files; see coredump_filter in core(5)", target);
    if (!(status = find_files(out, &paths->files)))
        status = read_managed_code(out);
    dwfl_report_end(out->dwfl, NULL, NULL);
    return status;
}

void symbolizer_close(struct symbolizer *symbolizer) {
    dwfl_end(symbolizer->dwfl);
    free_methods(&symbolizer->methods);
    FOR_EACH (struct binary, binary, &symbolizer->binaries)
        binary_close(binary);
    buffer_free(&symbolizer->binaries);
    buffer_free(&symbolizer->debug_path);
    target_close(&symbolizer->target);
}

/* ---- Addresses ---- */

static bool find_places_in_file(struct location *location, uintptr_t address) {
    struct binary *binary = location->binary;
    if (!binary || !binary->module)
        return false;
    Dwarf_Addr bias;
    Dwarf *dwarf = dwfl_module_getdwarf(binary->module, &bias);
    if (dwarf && !binary->lines.dwarf)
        binary->lines = index_lines(dwarf);
    location->lacks_debug_file = !dwarf && dwelf_elf_gnu_debuglink(binary->elf, &(GElf_Word){0});
    return dwarf && find_places(&binary->lines, address - bias, &location->places);
}

/* A body may have two homes, of which the debug information knows one: see describe_moves(). */
static void find_places_of_method(const struct code_group *group, uintptr_t address, struct location *location) {
    const struct moved_body *first = BUFFER_ITEMS(&group->moves, struct moved_body);
    const struct moved_body *body = find_span(&group->moves, sizeof *body, address);
    if (!group->header)
        find_places(&group->lines, address, &location->places);
    else if (!location->zone && find_places_in_file(location, address))
        return;
    if (!body)
        return;
    const struct moved_body *end = first + BUFFER_COUNT(&group->moves, struct moved_body);
    for (body -= body > first && span_holds(body[-1].span, address); body < end && span_holds(body->span, address);
         body++)
        if (find_places_in_file(location, body->home + (address - body->span.start)))
            return;
}

/* libdwfl also offers the nearest symbol that has no size, which may be of other code. */
static void find_native_symbol(uintptr_t address, struct location *location) {
    GElf_Off offset;
    GElf_Sym symbol;
    const char *name = dwfl_module_addrinfo(location->binary->module, address, &offset, &symbol, NULL, NULL, NULL);
    if (name && offset < symbol.st_size) {
        location->symbol = name;
        location->start = address - offset;
    }
}

struct location locate(const struct symbolizer *symbolizer, uintptr_t address) {
    const struct methods *methods = &symbolizer->methods;
    const struct named_code *code = find_span(&methods->code, sizeof *code, address);
    struct location location = {binary_at(symbolizer, address),
                                .zone = find_span(&methods->zones, sizeof(struct zone), address)};
    if (code) {
        location.symbol = code->name;
        location.start = code->span.start;
        if (!(location.is_stub = code->is_stub))
            find_places_of_method(&BUFFER_ITEMS(&methods->groups, struct code_group)[code->group], address, &location);
    } else if (location.binary && location.binary->module && !location.zone) {
        find_native_symbol(address, &location);
        find_places_in_file(&location, address);
    }
    return location;
}
