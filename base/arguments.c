#include "base/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first `length` characters of `*word` are the option's name. */
static const char *take_value(char ***word, size_t length, bool takes_value) {
    const char *rest = **word + length;
    return *rest ? rest + (*rest == '=') : takes_value && (*word)[1] ? *++*word : NULL;
}

/* Returns how many characters of `word` spell the option `name`, or 0. */
static size_t match_name(const char *word, const char *name, bool may_abbreviate) {
    size_t length = name[1] == '-' ? strcspn(word, "=") : strlen(name);
    return !strncmp(word, name, length) && (!name[length] || (may_abbreviate && length > strlen("--"))) ? length : 0;
}

bool take_option(char ***word, const char *name, bool takes_value, const char **value) {
    size_t length = match_name(**word, name, false);
    if (length)
        *value = take_value(word, length, takes_value);
    return length;
}

/* Leaves `*word` at the option's last word. */
static int read_option(struct verb verb, char ***word, const struct verb_option *options, size_t count) {
    for (const struct verb_option *option = options; option < options + count; option++) {
        const char *name = option->alias && (**word)[1] != '-' ? option->alias : option->name;
        size_t length = match_name(**word, name, verb.takes_abbreviations);
        if (!length || (!option->read && (**word)[length]))
            continue;
        if (asks_for_help(name))
            exit(print_help(verb.help));
        if (!option->read) {
            *(bool *)option->target = true;
            return 0;
        }
        const char *value = take_value(word, length, true);
        if (!value && option->needs)
            return report_misuse(verb.name, "%s needs %s", name, option->needs);
        return option->read(value ? value : "", option->target);
    }
    return report_unknown(verb.name, "option", **word, &options->name, count, sizeof *options);
}

int read_arguments(struct verb verb, char **argv, const struct verb_option *options, size_t option_count) {
    int count = 0, status = 0;
    bool only_operands = false;
    for (char **word = argv + 1; *word; word++) {
        if (only_operands || **word != '-')
            argv[++count] = *word;
        else if (!strcmp(*word, "--"))
            only_operands = true;
        else if ((status = read_option(verb, &word, options, option_count)))
            exit(status);
    }
    argv[count + 1] = NULL;
    return count;
}
