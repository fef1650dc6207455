#include "control/doze.h"

#include "pagein/pager.h"
#include "pagein/sys/kernel.h"

#include <link.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/stat.h>

/* The read-only start of each library: libthaw-rt, libthaw, and then those that libthaw brought in. */
enum { RUNTIME, LIBTHAW, FIRST_DEPENDENCY, LIBRARY_LIMIT = 8 };
static struct span libraries[LIBRARY_LIMIT];
static size_t library_count;

static struct span read_only_part(const struct dl_phdr_info *library) {
    struct span span = {library->dlpi_addr, library->dlpi_addr};
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            break;
        if (segment->p_type == PT_LOAD)
            span.end = align_up(library->dlpi_addr + segment->p_vaddr + segment->p_memsz, PAGE);
    }
    return span;
}

/* ld.so lists libraries in the order of loading. A libthaw that the program itself needs comes before ld.so or before
 * libthaw-rt, and is left alone. */
static int note_library(struct dl_phdr_info *library, size_t size, void *has_passed_ld_so) {
    (void)size;
    struct span span = read_only_part(library);
    *(bool *)has_passed_ld_so |= library->dlpi_addr == getauxval(AT_BASE);
    if (span_holds(span, (uintptr_t)pager_attend) && library->dlpi_name[0])
        libraries[RUNTIME] = span;
    if (span_holds(span, (uintptr_t)doze) && libraries[RUNTIME].end && *(bool *)has_passed_ld_so)
        library_count = LIBTHAW;
    if (library_count)
        libraries[library_count++] = span;
    return library_count == LIBRARY_LIMIT;
}

void doze_prepare(void) {
    dl_iterate_phdr(note_library, &(bool){false});
}

/* All that runs during the wait is inlined here, and reads no constant. The alignment keeps it within one page. */
#define WAITING_CODE __attribute__((noinline, flatten, aligned(2048)))

static bool has_no_work(const struct descriptor *listener, const struct socket_file *file, int milliseconds) {
    struct stat status = {0};
    uintptr_t robust_list = 0;
    size_t size;
    if (kernel(get_robust_list, kernel(getpid, 0), &robust_list, &size) || !robust_list ||
        kernel(poll, (&(struct pollfd){listener->number, POLLIN, 0}), 1, milliseconds) ||
        kernel(fstat, listener->number, &status) || status.st_ino != listener->inode)
        return false;
    if (kernel(geteuid, 0) != file->owner) /* it could make no other file */
        return true;
    long error = kernel(newfstatat, AT_FDCWD, file->path, &status, AT_SYMLINK_NOFOLLOW);
    return error ? error != -ENOENT : status.st_ino == file->inode;
}

WAITING_CODE static void shed_and_wait(const struct descriptor *listener, const struct socket_file *file,
                                       int milliseconds) {
    uintptr_t page = align_down((uintptr_t)shed_and_wait, PAGE);
    for (const struct span *library = libraries; library < libraries + library_count; library++) {
        bool is_own = span_holds(*library, page);
        drop_pages((struct span){library->start, is_own ? page : library->end});
        if (is_own)
            drop_pages((struct span){page + PAGE, library->end});
    }
    /* The program may come to use the others itself, and to set probes in them. */
    library_count = smaller(library_count, FIRST_DEPENDENCY);
    while (has_no_work(listener, file, milliseconds)) {
    }
}

void doze(const struct descriptor *listener, struct socket_file file, int milliseconds) {
    /* The first look lets the thread that started this one leave these libraries. Dropping a page would lose a
     * debugger's breakpoints in it. */
    if (has_no_work(listener, &file, milliseconds) && !pager_is_debugged())
        shed_and_wait(listener, &file, milliseconds);
}
