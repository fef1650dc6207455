/* A native library, preloaded and initialised first, that imposes RESTRICT=NAME,NAME before the runtime starts. */
#include "restrict.h"

/* glibc has not set `environ` yet. */
__attribute__((constructor)) static void impose_all(int argc, char **argv, char **variables) {
    (void)argc, (void)argv;
    static const char prefix[] = "RESTRICT=";
    for (; *variables; variables++)
        if (strncmp(*variables, prefix, strlen(prefix)) == 0)
            for (char *names = *variables + strlen(prefix); names;)
                impose(strsep(&names, ","));
}
