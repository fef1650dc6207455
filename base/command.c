#include "base/command.h"

#include "base/error.h"
#include "base/file.h"
#include "base/strings.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { NESTING_LIMIT = 64 };

static void add_owned(struct command *command, char *word) {
    char **slot = word ? BUFFER_PUSH(&command->words, char *) : NULL;
    if (slot) {
        *slot = word;
    } else {
        command->words.failed = true;
        free(word);
    }
}

void command_add(struct command *command, const char *word) {
    add_owned(command, strdup(word));
}

void command_addf(struct command *command, const char *format, ...) {
    char *word;
    va_list arguments;
    va_start(arguments, format);
    add_owned(command, vasprintf(&word, format, arguments) < 0 ? NULL : word);
    va_end(arguments);
}

const char *const *command_words(struct command *command) {
    if (!BUFFER_PUSH(&command->words, char *))
        return NULL;
    command->words.size -= sizeof(char *);
    return BUFFER_ITEMS(&command->words, const char *);
}

void command_free(struct command *command) {
    for (size_t i = 0; i < command_count(command); i++)
        free(BUFFER_ITEMS(&command->words, char *)[i]);
    buffer_free(&command->words);
}

/* Unquotes the word at `*cursor` in place, and steps over it. NULL at the end of the text. */
static char *next_word(char **cursor) {
    char *from = *cursor, quote = 0;
    while (isspace((unsigned char)*from))
        from++;
    if (!*from)
        return NULL;
    char *word = from, *to = from;
    for (; *from && (quote || !isspace((unsigned char)*from)); from++) {
        if (*from == '\\' && from[1])
            *to++ = *++from;
        else if (quote ? *from == quote : *from == '"' || *from == '\'')
            quote = (char)(quote ? 0 : *from);
        else
            *to++ = *from;
    }
    *cursor = from + (*from != 0);
    *to = 0;
    return word;
}

static int expand(struct command *command, const char *word, int depth) {
    if (word[0] != '@' || access(word + 1, F_OK)) {
        command_add(command, word);
        return command->words.failed ? fail_out_of_memory() : 0;
    }
    if (depth == NESTING_LIMIT)
        return fail(THAW_ELIMIT, "%s: response files name each other without end; break the circle", word + 1);
    struct buffer text = {0};
    int status = file_read(word + 1, &text);
    if (!status && memchr(text.bytes, 0, text.size))
        status = fail(THAW_EFORMAT, "%s: a response file must be text; save it as UTF-8", word + 1);
    buffer_append(&text, "", 1);
    if (!status && text.failed)
        status = fail_out_of_memory();
    char *cursor = (char *)text.bytes;
    if (!status)
        cursor += byte_order_mark_size(cursor, text.size);
    for (const char *inner; !status && (inner = next_word(&cursor));)
        status = expand(command, inner, depth + 1);
    buffer_free(&text);
    return status;
}

void command_add_quoted(struct command *command, const char *text) {
    char *copy = strdup(text), *cursor = copy;
    command->words.failed |= !copy;
    for (const char *word; copy && (word = next_word(&cursor));)
        command_add(command, word);
    free(copy);
}

int command_add_expanded(struct command *command, const char *word) {
    return expand(command, word, 0);
}

char *installed_path(const char *name) {
    char *self = realpath("/proc/self/exe", NULL), *path = NULL;
    if (!self && !(self = realpath((const char *)getauxval(AT_EXECFN), NULL))) {
        set_failure("cannot find this program's own folder: %s; mount /proc", strerror(errno));
        return NULL;
    }
    for (int level = 0; level < 2 && strrchr(self, '/'); level++)
        *strrchr(self, '/') = 0;
    if (asprintf(&path, "%s/%s", self, name) < 0) {
        set_failure("out of memory");
        path = NULL;
    }
    free(self);
    return path;
}
