#include "cli/run/words.h"

#include "base/strings.h"
#include "format/flags.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Opens no pipe, whose writer would take that for its reader. */
static bool is_script(const char *path) {
    struct stat status;
    char start[2];
    int file = !stat(path, &status) && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool has_shebang = read(file, start, sizeof start) == sizeof start && shebang_size(start, sizeof start);
    close(file);
    return has_shebang;
}

static void add(struct buffer *words, char *word) {
    buffer_append(words, &word, sizeof word);
}

/* The kernel puts a script's arguments right after its path, so all that follows a script is the program's. */
struct run_words divide_words(char **argv) {
    struct run_words words = {.arguments = argv + 1};
    char *rest;
    strtok_r(argv[0], " \t", &rest);
    for (char *word; (word = strtok_r(NULL, " \t", &rest));)
        add(&words.ours, word);
    for (bool is_value = false; *words.arguments && !words.script;) {
        char *word = *words.arguments++;
        if (same_text(word, "--"))
            break;
        add(&words.ours, word);
        words.script = !is_value && word[0] != '-' && is_script(word) ? word : NULL;
        is_value = !is_value && flag_takes_value(word);
    }
    add(&words.ours, NULL);
    return words;
}
