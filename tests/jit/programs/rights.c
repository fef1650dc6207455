/* Takes the steps that its arguments name: "include" compiles private/secret.h, and the others give up rights. */
#define _GNU_SOURCE
#include "drop.h"

#include <stdio.h>
#include <thaw/thaw.h>

int main(int argc, char **argv) {
    static const char source[] = "#include \"private/secret.h\"\n";
    thaw_load_options options = {.size = sizeof options, .name = "query.c"};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "include") != 0) {
            drop(argv[i]);
            continue;
        }
        int status = thaw_load_bytes(source, strlen(source), &options, NULL);
        puts(!status ? "read" : status == THAW_ECOMPILE ? "refused" : "no helper");
    }
    fflush(stdout);
    _exit(0); /* LeakSanitizer needs rights too */
}
