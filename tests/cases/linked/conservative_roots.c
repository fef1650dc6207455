/* Reads every page of every writable segment, as LeakSanitizer and conservative collectors do to find their roots. */
#define _GNU_SOURCE
#include "../churn.h"

#include <link.h>
#include <stdio.h>

enum { PAGE = 4096 };

static int read_roots(struct dl_phdr_info *module, size_t size, void *pages) {
    (void)size;
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        for (size_t at = 0; at < segment->p_memsz; at += PAGE, ++*(size_t *)pages)
            (void)*(const volatile char *)(module->dlpi_addr + segment->p_vaddr + at);
    }
    return 0;
}

int main(void) {
    size_t pages = 0;
    uint32_t before = churn_all(1);
    dl_iterate_phdr(read_roots, &pages);
    printf("read roots: %s\nsame answer: %s\n", pages ? "yes" : "no", churn_all(1) == before ? "yes" : "no");
    return 0;
}
