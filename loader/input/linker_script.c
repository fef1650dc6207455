#include "loader/input/linker_script.h"

#include <ctype.h>
#include <string.h>

/* Skips blanks, commas and comments, and returns the length of the word or bracket at `*text`. */
static size_t next_token(const char **text) {
    for (const char *end;; *text = end + 2) {
        *text += strspn(*text, " \t\r\n,;\"");
        if (strncmp(*text, "/*", 2) != 0 || !(end = strstr(*text + 2, "*/")))
            return **text == '(' || **text == ')' ? 1 : strcspn(*text, " \t\r\n,;\"()");
    }
}

static bool is_token(const char *text, size_t length, const char *word) {
    return length == strlen(word) && !strncmp(text, word, length);
}

bool read_linker_script(const char *text, struct buffer *names) {
    bool is_script = false, lists_files = false;
    for (size_t length, depth = 0; (length = next_token(&text)); text += length) {
        if (*text == '(') {
            depth++;
            is_script |= lists_files;
        } else if (*text == ')') {
            depth -= depth > 0;
        } else if (!depth) {
            lists_files = is_token(text, length, "GROUP") || is_token(text, length, "INPUT");
            if (!isupper((unsigned char)*text))
                break;
        } else if (lists_files && !is_token(text, length, "AS_NEEDED")) {
            buffer_append(names, text, length);
            buffer_extend(names, 1);
        }
    }
    return is_script;
}
