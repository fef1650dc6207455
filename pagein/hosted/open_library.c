#include "pagein/hosted/open_library.h"

#include "pagein/sys/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>

void *open_sibling(const char *name) {
    int saved_errno = errno;
    char path[PATH_MAX + NAME_MAX];
    void *library = NULL;
    Dl_info self;
    if (dladdr(name, &self) && realpath(self.dli_fname, path)) {
        char *file = path + text_length(path);
        while (file[-1] != '/')
            file--;
        text_put(file, name);
        if (!(library = dlopen(path, RTLD_NOW | RTLD_NODELETE)))
            dlerror();
    }
    errno = saved_errno;
    return library;
}
