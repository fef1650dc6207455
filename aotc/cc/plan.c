/* Reads the steps that `clang -###` prints: each is a space and then its words, all quoted, on one line. */
#include "aotc/cc/driver.h"
#include "base/strings.h"

#include <stdio.h>
#include <stdlib.h>

/* A quoted word may hold a newline. */
static size_t step_length(const char *text) {
    const char *at = text;
    for (bool quoted = false; *at && (quoted || *at != '\n'); at++) {
        quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    return (size_t)(at - text);
}

/* What -### prints and a plain run does not. */
static bool is_banner(const char *line) {
    return strstr(line, "clang version ") || starts_with(line, "Thread model: ") ||
           starts_with(line, "Build config: ") || is_one_of(line, "Target:* InstalledDir:*") ||
           strstr(line, "onfiguration file");
}

void read_plan(const char *text, bool verbose, struct buffer *steps, struct buffer *messages) {
    while (*text) {
        bool is_step = starts_with(text, " \"");
        size_t length = is_step ? step_length(text) : strcspn(text, "\n");
        char *line = strndup(text, length);
        struct command *step = line && is_step ? BUFFER_PUSH(steps, struct command) : NULL;
        if (step)
            command_add_quoted(step, line);
        else if (line && !is_step && !same_text(line, " (in-process)") && (verbose || !is_banner(line)))
            buffer_printf(messages, "%s\n", line);
        steps->failed |= !line || (step && step->words.failed);
        free(line);
        text += length + (text[length] == '\n');
    }
}

/* As `clang -v` does. CMake and libtool read the linker's line to learn which libraries are implicit. */
void print_step(const struct command *step) {
    struct buffer line = {0};
    for (size_t i = 0; i < command_count(step); i++) {
        const char *word = command_word(step, i), *quote = !i || strpbrk(word, " \"\\$") ? "\"" : "";
        buffer_printf(&line, " %s", quote);
        for (; *word; word++)
            buffer_printf(&line, strchr("\"\\$", *word) ? "\\%c" : "%c", *word);
        buffer_printf(&line, "%s", quote);
    }
    if (line.size)
        fprintf(stderr, "%s\n", (const char *)line.bytes);
    buffer_free(&line);
}

size_t find_word(const struct command *step, const char *patterns) {
    for (size_t i = 1; i < command_count(step); i++)
        if (is_one_of(command_word(step, i), patterns))
            return i;
    return 0;
}

const char *value_of(const struct command *step, const char *flag) {
    size_t index = find_word(step, flag);
    return index && index + 1 < command_count(step) ? command_word(step, index + 1) : "";
}
