#include "cli/run/words.h"

#include "base/strings.h"
#include "format/flags.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLANKS " \t"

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

/* The kernel puts a script's arguments right after its path, so all that follows a script is the program's. */
struct run_words divide_words(char **argv) {
    struct run_words words = {.arguments = argv + 1};
    for (const char *at = argv[0] + strcspn(argv[0], BLANKS); *(at += strspn(at, BLANKS)); at += strcspn(at, BLANKS))
        command_addf(&words.ours, "%.*s", (int)strcspn(at, BLANKS), at);
    for (bool is_value = false; *words.arguments && !words.script;) {
        char *word = *words.arguments++;
        if (same_text(word, "--"))
            break;
        command_add(&words.ours, word);
        if (!is_value && word[0] != '-' && !words.ours.words.failed && is_script(word))
            words.script = command_word(&words.ours, command_count(&words.ours) - 1);
        is_value = !is_value && flag_takes_value(word);
    }
    return words;
}
