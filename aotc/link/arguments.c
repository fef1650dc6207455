#include "aotc/link/arguments.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>

#define LINKER_OPTION "--thaw-linker="

enum meaning {
    IGNORED,
    OUTPUT,
    NO_MODULE,
    SHARED,
    PIE,
    NO_PIE,
    INTERPRETER,
    NO_INTERPRETER,
    SCRIPT,
    RUN_PATH,
    STRIPS_DEBUG,
    STRIPS_ALL,
    PLUGIN,
    PLUGIN_OPTION,
};

/* Linkers take a long option after one dash or two. Ignored ones are here so that no value passes for an input. */
static const struct option {
    const char *name;
    enum meaning meaning;
    bool has_value;
} options[] = {
    {"o", OUTPUT, true},
    {"output", OUTPUT, true},
    {"r", NO_MODULE, false},
    {"i", NO_MODULE, false},
    {"Ur", NO_MODULE, false},
    {"relocatable", NO_MODULE, false},
    {"version", NO_MODULE, false},
    {"help", NO_MODULE, false},
    {"target-help", NO_MODULE, false},
    {"shared", SHARED, false},
    {"Bshareable", SHARED, false},
    {"pie", PIE, false},
    {"pic-executable", PIE, false},
    {"no-pie", NO_PIE, false},
    {"dynamic-linker", INTERPRETER, true},
    {"no-dynamic-linker", NO_INTERPRETER, false},
    {"T", SCRIPT, true},
    {"dT", SCRIPT, true},
    {"script", SCRIPT, true},
    {"default-script", SCRIPT, true},
    {"R", RUN_PATH, true},
    {"rpath", RUN_PATH, true},
    {"S", STRIPS_DEBUG, false},
    {"strip-debug", STRIPS_DEBUG, false},
    {"s", STRIPS_ALL, false},
    {"strip-all", STRIPS_ALL, false},
    {"plugin", PLUGIN, true},
    {"plugin-opt", PLUGIN_OPTION, true},
    {"Tbss", IGNORED, true},
    {"Tdata", IGNORED, true},
    {"Ttext", IGNORED, true},
    {"Ttext-segment", IGNORED, true},
    {"Trodata-segment", IGNORED, true},
    {"Tldata-segment", IGNORED, true},
    {"oformat", IGNORED, true},
    {"orphan-handling", IGNORED, true},
    {"out-implib", IGNORED, true},
    {"soname", IGNORED, true},
    {"h", IGNORED, true},
    {"Map", IGNORED, true},
    {"mllvm", IGNORED, true},
};

/* `*value` is what follows the option within the word, or NULL. */
static const struct option *find_option(const char *word, const char **value) {
    bool two_dashes = word[1] == '-';
    const char *name = word + 1 + two_dashes;
    size_t length = strcspn(name, "=");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (strlen(options[i].name) == length && !strncmp(name, options[i].name, length)) {
            *value = name[length] ? name + length + 1 : NULL;
            return &options[i];
        }
    }
    for (size_t i = 0; !two_dashes && i < COUNT_OF(options); i++) {
        if (options[i].name[0] == name[0] && !options[i].name[1] && options[i].meaning != IGNORED &&
            options[i].has_value) {
            *value = name + 1;
            return &options[i];
        }
    }
    return NULL;
}

static enum role note(struct link_arguments *arguments, enum meaning meaning, const char *value) {
    switch (meaning) {
    case OUTPUT:
        arguments->output = value ? value : arguments->output;
        break;
    case NO_MODULE:
        arguments->makes_no_module = true;
        break;
    case SHARED:
        arguments->shared = true;
        break;
    case PIE:
    case NO_PIE:
        arguments->pie = meaning == PIE;
        break;
    case INTERPRETER:
    case NO_INTERPRETER:
        arguments->dynamic = meaning == INTERPRETER;
        break;
    case SCRIPT:
        arguments->has_script = true;
        break;
    case RUN_PATH:
        arguments->has_run_path = true;
        break;
    case STRIPS_DEBUG:
    case STRIPS_ALL:
        arguments->strip = meaning == STRIPS_ALL ? STRIP_ALL : STRIP_DEBUG;
        return ROLE_STRIP;
    case PLUGIN:
        arguments->has_plugin = true;
        break;
    case PLUGIN_OPTION:
        arguments->has_plugin_options = true;
        return ROLE_PLUGIN_OPTION;
    case IGNORED:
        break;
    }
    return ROLE_OPTION;
}

static void classify(struct link_arguments *arguments) {
    size_t count = command_count(&arguments->words);
    for (size_t i = 0; i < count; i++) {
        const char *word = command_word(&arguments->words, i), *value = NULL;
        const struct option *option = word[0] == '-' ? find_option(word, &value) : NULL;
        bool takes_next = option && option->has_value && !value && i + 1 < count;
        if (takes_next)
            value = command_word(&arguments->words, i + 1);
        enum role role = option ? note(arguments, option->meaning, value) : word[0] == '-' ? ROLE_OPTION : ROLE_INPUT;
        arguments->roles[i] = role;
        if (takes_next)
            arguments->roles[++i] = role;
    }
    arguments->dynamic |= arguments->shared;
}

int read_link_arguments(int argc, char **argv, struct link_arguments *out) {
    *out = (struct link_arguments){.linker = "ld", .output = "a.out"};
    for (int i = 1; i < argc; i++) {
        int status = 0;
        if (!strncmp(argv[i], LINKER_OPTION, strlen(LINKER_OPTION)))
            out->linker = argv[i] + strlen(LINKER_OPTION);
        else if (!strcmp(argv[i], "--thaw-ir"))
            out->embeds_ir = true;
        else
            status = command_add_expanded(&out->words, argv[i]);
        if (status)
            return status;
    }
    out->roles = calloc(command_count(&out->words) + 1, sizeof *out->roles);
    if (!out->roles)
        return fail_out_of_memory();
    classify(out);
    return 0;
}

void free_link_arguments(struct link_arguments *arguments) {
    command_free(&arguments->words);
    free(arguments->roles);
}
