/* Runs itself again, with the function that argv[1] names, by the path in argv[2] or else by argv[0]. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* More than go in registers. */
#define WORDS "name", "again", "1", "2", "3", "4", "5", "6", NULL
#define IS(name) !strcmp(argv[1], name)

int main(int argc, char **argv) {
    if (IS("again")) {
        for (int i = 1; i < argc; i++)
            printf("%s ", argv[i]);
        return fputs(getenv("SOURCE"), stdout) < 0;
    }
    char *path = *argv[2] ? argv[2] : argv[0], *words[] = {WORDS}, *given[] = {"SOURCE=given", NULL};
    setenv("SOURCE", "inherited", 1);
    pid_t child;
    int status;
    long error = IS("execv")      ? execv(path, words)
                 : IS("execve")   ? execve(path, words, given)
                 : IS("execvp")   ? execvp(path, words)
                 : IS("execvpe")  ? execvpe(path, words, given)
                 : IS("execl")    ? execl(path, WORDS)
                 : IS("execle")   ? execle(path, WORDS, given)
                 : IS("execlp")   ? execlp(path, WORDS)
                 : IS("execveat") ? execveat(AT_FDCWD, path, words, given, 0)
                 : IS("fexecve")  ? fexecve(open(path, O_RDONLY), words, given)
                 : IS("syscall")  ? syscall(SYS_execve, path, words, given)
                 : IS("spawn")    ? posix_spawn(&child, path, NULL, NULL, words, given)
                                  : posix_spawnp(&child, path, NULL, NULL, words, given);
    return error || wait(&status) < 0 || status;
}
