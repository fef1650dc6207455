#include "cli/run/arguments.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Fields of /proc/self/stat, as proc(5) numbers them. */
enum {
    STAT_NAME = 2,
    STAT_CODE = 26,
    STAT_STACK = 28,
    STAT_DATA = 45,
    STAT_HEAP = 47,
    STAT_ARGUMENTS,
    STAT_COUNT = 52
};

/* Without privileges, the kernel takes these bounds only all at once. They are 0 if /proc is missing. */
static struct prctl_mm_map read_bounds(void) {
    char text[STAT_COUNT * sizeof "18446744073709551615"] = "";
    uint64_t fields[STAT_COUNT] = {0};
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    const char *at = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    for (int i = STAT_NAME + 1; at && i < STAT_COUNT && (at = strchr(at, ' ')); i++)
        fields[i] = strtoull(++at, NULL, 10);
    return (struct prctl_mm_map){.start_code = fields[STAT_CODE],
                                 .end_code = fields[STAT_CODE + 1],
                                 .start_data = fields[STAT_DATA],
                                 .end_data = fields[STAT_DATA + 1],
                                 .start_brk = fields[STAT_HEAP],
                                 .brk = (uint64_t)syscall(SYS_brk, 0),
                                 .start_stack = fields[STAT_STACK],
                                 .arg_end = fields[STAT_ARGUMENTS + 1],
                                 .env_start = fields[STAT_ARGUMENTS + 2],
                                 .env_end = fields[STAT_ARGUMENTS + 3],
                                 .exe_fd = UINT32_MAX};
}

/* getauxval() reads the vector where the kernel left it, after the first environment, and so do some programs. */
static void set_executed_name(char **word, const char *name, struct prctl_mm_map *bounds) {
    while (*word)
        word++;
    /* unsetenv() leaves further null pointers. */
    while (!*word)
        word++;
    Elf64_auxv_t *entry = (Elf64_auxv_t *)word;
    for (; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_EXECFN)
            entry->a_un.a_val = (uintptr_t)name;
    bounds->auxv = (__u64 *)word;
    bounds->auxv_size = (uint32_t)((char *)(entry + 1) - (char *)word);
}

/* A preloaded library may have moved the words. */
static bool are_adjacent(char **word, char **end) {
    while (word + 1 < end && word[1] == word[0] + strlen(word[0]) + 1)
        word++;
    return word + 1 == end;
}

/* Makes the kernel's view of the words start at `argv[0]`. If it cannot be told, or an emulator keeps them somewhere
 * else, they move to where that view starts, and empty ones follow. */
static void start_command_line(struct prctl_mm_map *bounds, char *first, int argc, char **argv) {
    char *end = argv[argc - 1] + strlen(argv[argc - 1]) + 1;
    bounds->arg_start = (uintptr_t)argv[0];
    if (bounds->arg_end == (uintptr_t)end && !prctl(PR_SET_MM, PR_SET_MM_MAP, bounds, sizeof *bounds, 0))
        return;
    size_t size = (size_t)(end - argv[0]), distance = (size_t)(argv[0] - first);
    memmove(first, argv[0], size);
    memset(first + size, 0, distance);
    for (int i = 0; i < argc; i++)
        argv[i] -= distance;
}

char **take_over_arguments(char **process_argv, int argc, const char *name) {
    /* Copies, since the program may write a title over its arguments. */
    static char executed_name[PATH_MAX], short_name[NAME_MAX + 1];
    snprintf(executed_name, sizeof executed_name, "%s", name);
    snprintf(short_name, sizeof short_name, "%s", basename(name));
    char **end = process_argv + argc;
    while (*end)
        end++;
    char **argv = end - argc;
    struct prctl_mm_map bounds = read_bounds();
    set_executed_name(end + 1, executed_name, &bounds);
    if (are_adjacent(process_argv, end)) {
        argv[0] = memcpy(argv[0] + strlen(argv[0]) - strlen(name), name, strlen(name) + 1);
        start_command_line(&bounds, process_argv[0], argc, argv);
    } else {
        argv[0] = executed_name;
    }
    prctl(PR_SET_NAME, short_name);
    program_invocation_name = argv[0];
    program_invocation_short_name = short_name;
    return argv;
}
