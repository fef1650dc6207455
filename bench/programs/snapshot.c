/* Preloaded into a program. At exit it writes to $SNAPSHOT the address spans of the program and of Thaw's libraries,
 * and then a copy of smaps. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int print_spans(struct dl_phdr_info *module, size_t size, void *output) {
    (void)size;
    if (module->dlpi_name[0] && !strstr(module->dlpi_name, "/libthaw"))
        return 0;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        ElfW(Addr) start = module->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD)
            dprintf(*(int *)output, "span %lx %lx\n", start & -4096UL, start + segment->p_memsz);
    }
    return 0;
}

__attribute__((destructor)) static void take_snapshot(void) {
    const char *path = getenv("SNAPSHOT");
    int output = path ? open(path, O_WRONLY | O_TRUNC) : -1, smaps = open("/proc/self/smaps", O_RDONLY);
    if (output < 0 || smaps < 0)
        _exit(1);
    dl_iterate_phdr(print_spans, &output);
    char text[4096];
    for (ssize_t size; (size = read(smaps, text, sizeof text)) > 0;)
        if (write(output, text, (size_t)size) != size)
            _exit(1);
}
