/* The `thaw` command. Verbs that need LLVM are programs of their own, so that this one runs where LLVM is missing. */
#include "base/bytes.h"
#include "base/strings.h"
#include "cli/commands.h"
#include "cli/run/program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int exec_program(char **argv);
static int verb_help(char **argv);

static const struct command {
    const char *name;
    int (*run)(char **argv);
    const char *summary;
} commands[] = {
    {"compile", exec_program, "Compile C, C++ or LLVM IR to an object"},
    {"run", verb_run, "Load objects, IR or source, and call main()"},
    {"pack", exec_program, "Compress the cold code of an executable or shared library"},
    {"inspect", verb_inspect, "Show the methods of an object or module, and where its bytes go"},
    {"top", exec_program, "Watch a running process page its code in and out"},
    {"profile", verb_profile, "Record which methods a running process and its children use"},
    {"trim", verb_trim, "Have a running process free the code that it can"},
    {"trace", verb_trace, "Count and time the calls of a running process's methods"},
    {"patch", verb_patch, "Give a running process the changed methods of rebuilt objects"},
    {"symbolize", exec_program, "Turn a core file's stacks, or addresses, into names and lines"},
    {"help", verb_help, "Describe a command"},
};

/* `thaw VERB` becomes thaw-VERB, from the folder that holds this program. */
static int exec_program(char **argv) {
    char self[PATH_MAX] = "", path[PATH_MAX + NAME_MAX];
    const char *verb = argv[0];
    /* Without /proc, the name by which the shell found this program must do. */
    const char *from = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? self : program_invocation_name;
    const char *slash = strrchr(from, '/');
    snprintf(path, sizeof path, "%.*sthaw-%s", slash ? (int)(slash + 1 - from) : 0, from, verb);
    argv[0] = path;
    execvp(path, argv);
    return report_failure("%s: cannot run it: %s; 'thaw %s' needs Thaw's toolchain installed beside 'thaw'", path,
                          strerror(errno), verb);
}

static const char *const options[] = {"--help", "--version"};

/* The word may be a verb with dashes, an option without them, or a file that lacks its verb. */
static int refuse(const char *word) {
    const char *kind = word[0] == '-' ? "option" : "command";
    if (strpbrk(word, "./") && !access(word, F_OK))
        return report_misuse(NULL, "unknown command '%s'; did you mean 'run %s'?", word, word);
    if (closest_name(word, options, COUNT_OF(options), sizeof *options))
        return report_unknown(NULL, kind, word, options, COUNT_OF(options), sizeof *options);
    return report_unknown(NULL, kind, word, &commands[0].name, COUNT_OF(commands), sizeof *commands);
}

static int dispatch(char **argv) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(argv[0], commands[i].name))
            return commands[i].run(argv);
    return refuse(argv[0]);
}

static int list_commands(void) {
    puts("Usage: thaw COMMAND [ARGUMENT...]\n\n"
         "Thaw runs compiled code that can be evicted when cold, paged back in and replaced.\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    return print_help("\n'thaw help COMMAND' describes a command, and 'thaw --version' prints the version.\n"
                      "thaw-cc and thaw-c++ stand in for cc and c++ in an existing build.");
}

static int verb_help(char **argv) {
    if (!argv[1] || asks_for_help(argv[1]) || !strcmp(argv[1], "help"))
        return list_commands();
    return dispatch((char *[]){argv[1], "--help", NULL});
}

int main(int argc, char **argv) {
    int status = check_not_restarted();
    if (status)
        return status;
    if (argc < 2 || asks_for_help(argv[1]))
        return list_commands();
    if (!strcmp(argv[1], "--version")) {
        printf("thaw %s (LLVM %d)\n", THAW_VERSION_STRING, THAW_LLVM_MAJOR);
        return finish_output();
    }
    /* The kernel passes all that follows the program on a `#!` line as one word. */
    return starts_with(argv[1], "run ") || starts_with(argv[1], "run\t") ? verb_run(argv + 1) : dispatch(argv + 1);
}
