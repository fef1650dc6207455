#include "pagein/sys/mappings.h"

#include "pagein/sys/proc.h"
#include "pagein/sys/text.h"

struct list mappings;
uint64_t mappings_serial;
static struct span known_probe_page;

/* Parses "START-END MODE OFFSET MAJOR:MINOR INODE NAME", and returns the name. */
static const char *parse_mapping(const char *line, struct mapping *out) {
    uintptr_t start = text_read_number(&line, 16);
    line++;
    uintptr_t end = text_read_number(&line, 16);
    const char *mode = line + 1, *device = proc_skip_field(proc_skip_field(mode)), *inode = proc_skip_field(device);
    const char *name = proc_skip_field(inode);
    *out = (struct mapping){.span = {start, end},
                            .is_readable = mode[0] == 'r',
                            .is_writable = mode[1] == 'w',
                            .is_executable = mode[2] == 'x',
                            .is_shared = mode[3] == 's',
                            .has_file = *inode != '0' || *name == '/',
                            .is_on_disk = text_read_number(&device, 16),
                            .is_probe_page = text_equals(name, "[uprobes]")};
    return name;
}

static void parse_flags(const char *flags, struct mapping *mapping) {
    for (; *flags; flags = proc_skip_field(flags)) {
        mapping->is_left_out_of_fork |= text_after(flags, "wf ") || text_after(flags, "dc ");
        mapping->is_not_dumped |= text_after(flags, "dd ") != NULL;
    }
}

/* The lines come in this order: Anonymous, the two of huge pages, Swap, VmFlags. */
static void parse_detail(const char *line, struct mapping *mapping) {
    bool is_zero = *proc_skip_field(line) == '0';
    if (text_after(line, "Anonymous:"))
        mapping->is_untouched = is_zero && !mapping->is_shared;
    if (text_after(line, "Shared_Hugetlb:") || text_after(line, "Private_Hugetlb:") || text_after(line, "Swap:"))
        mapping->is_untouched &= is_zero;
    if (text_after(line, "Swap:"))
        mapping->has_swap = !is_zero;
    if (text_after(line, "VmFlags:"))
        parse_flags(line, mapping);
}

static bool add_line(const char *line, void *has_room) {
    if (*line >= 'A' && *line <= 'Z') {
        if (mappings.count)
            parse_detail(line, (struct mapping *)mappings.items + mappings.count - 1);
        return true;
    }
    struct mapping *mapping = list_insert(&mappings, mappings.count, sizeof *mapping);
    if (mapping)
        parse_mapping(line, mapping);
    if (mapping && mapping->is_probe_page)
        known_probe_page = mapping->span;
    return *(bool *)has_room = mapping;
}

bool mappings_read(bool with_details) {
    bool has_room = true;
    mappings.count = 0;
    mappings_serial++;
    return proc_each_line(with_details ? "/proc/thread-self/smaps" : "/proc/thread-self/maps", add_line, &has_room) &&
           has_room && mappings.count;
}

const struct mapping *mapping_from(uintptr_t address) {
    const struct mapping *all = mappings.items;
    size_t index = list_search(&mappings, address, sizeof *all);
    return all + index - (index && all[index - 1].span.end > address);
}

struct span writable_run(uintptr_t address) {
    const struct mapping *first = mapping_from(address), *last = first;
    if (first == mappings_end() || !span_holds(first->span, address) || !first->is_writable)
        return (struct span){0};
    /* Enough for any stack, and it keeps thousands of adjoining stacks from making this quadratic. */
    for (int step = 0; step < 64; step++) {
        first -= first != mappings.items && first[-1].is_writable && first[-1].span.end == first->span.start;
        last += last + 1 != mappings_end() && last[1].is_writable && last[1].span.start == last->span.end;
    }
    return (struct span){first->span.start, last->span.end};
}

struct span probe_page(void) {
    return known_probe_page;
}

struct name_search {
    uintptr_t address;
    const char *name;
};

static bool keep_looking(const char *line, void *context) {
    struct name_search *search = context;
    struct mapping mapping;
    const char *name = parse_mapping(line, &mapping);
    if (span_holds(mapping.span, search->address))
        search->name = name;
    return !search->name;
}

const char *mapping_name(uintptr_t address) {
    struct name_search search = {.address = address};
    proc_each_line("/proc/thread-self/maps", keep_looking, &search);
    return search.name;
}
