#include "aotc/link/arguments.h"

#include "base/error.h"
#include "base/strings.h"

#define LINKER_OPTION "--thaw-linker="

enum meaning {
    IGNORED,
    OUTPUT,
    RELOCATABLE,
    QUESTION,
    SHARED,
    PIE,
    NO_PIE,
    INTERPRETER,
    NO_INTERPRETER,
    SCRIPT,
    RUN_PATH,
    KEYWORD,
    STRIPS_DEBUG,
    STRIPS_ALL,
    PLUGIN,
    PLUGIN_OPTION,
    LLVM_OPTION,
    LIBRARY,
    SEARCH_FOLDER,
    ARCHIVES_ONLY,
    SHARED_TOO,
    PUSH_STATE,
    POP_STATE,
    INPUT_FORMAT,
    TUNING,
    NO_THAW_RUN_PATH,
};

/* Linkers take a long option after one dash or two. Ignored ones are here so that no value passes for an input. */
static const struct option {
    const char *name;
    enum meaning meaning;
    bool has_value;
} options[] = {
    {"o", OUTPUT, true},
    {"output", OUTPUT, true},
    {"r", RELOCATABLE, false},
    {"i", RELOCATABLE, false},
    {"Ur", RELOCATABLE, false},
    {"relocatable", RELOCATABLE, false},
    {"version", QUESTION, false},
    {"help", QUESTION, false},
    {"target-help", QUESTION, false},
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
    {"z", KEYWORD, true},
    {"S", STRIPS_DEBUG, false},
    {"strip-debug", STRIPS_DEBUG, false},
    {"s", STRIPS_ALL, false},
    {"strip-all", STRIPS_ALL, false},
    {"plugin", PLUGIN, true},
    {"plugin-opt", PLUGIN_OPTION, true},
    {"mllvm", LLVM_OPTION, true},
    {"l", LIBRARY, true},
    {"library", LIBRARY, true},
    {"L", SEARCH_FOLDER, true},
    {"library-path", SEARCH_FOLDER, true},
    {"Bstatic", ARCHIVES_ONLY, false},
    {"static", ARCHIVES_ONLY, false},
    {"dn", ARCHIVES_ONLY, false},
    {"non_shared", ARCHIVES_ONLY, false},
    {"Bdynamic", SHARED_TOO, false},
    {"dy", SHARED_TOO, false},
    {"call_shared", SHARED_TOO, false},
    {"push-state", PUSH_STATE, false},
    {"pop-state", POP_STATE, false},
    {"b", INPUT_FORMAT, true},
    {"format", INPUT_FORMAT, true},
    {"threads", TUNING, false},
    {"no-threads", TUNING, false},
    {"thread-count", TUNING, true},
    {"thread-count-initial", TUNING, true},
    {"thread-count-middle", TUNING, true},
    {"thread-count-final", TUNING, true},
    {"fork", TUNING, false},
    {"no-fork", TUNING, false},
    {"quick-exit", TUNING, false},
    {"no-quick-exit", TUNING, false},
    {"no-thaw-rpath", NO_THAW_RUN_PATH, false},
    {"build-id", IGNORED, false},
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

/* What applies to the inputs that follow. */
struct state {
    uint64_t wants_archives; /* bit 0 is in force, and the others are what --push-state has saved */
    bool reads_data;         /* as after -b binary */
};

static void note_keyword(struct link_arguments *arguments, const char *keyword) {
    if (is_one_of(keyword, "now lazy"))
        arguments->binds_now = same_text(keyword, "now");
    if (is_one_of(keyword, "relro norelro"))
        arguments->omits_relro = same_text(keyword, "norelro");
}

static enum role note(struct link_arguments *arguments, struct state *state, enum meaning meaning, const char *value) {
    switch (meaning) {
    case OUTPUT:
        arguments->output = value ? value : arguments->output;
        break;
    case RELOCATABLE:
    case QUESTION:
        arguments->makes_no_module = true;
        arguments->is_question |= meaning == QUESTION;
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
    case KEYWORD:
        note_keyword(arguments, value ? value : "");
        break;
    case STRIPS_DEBUG:
    case STRIPS_ALL:
        arguments->strip = meaning == STRIPS_ALL ? STRIP_ALL : STRIP_DEBUG;
        return ROLE_STRIP;
    case PLUGIN:
        arguments->has_plugin = true;
        return ROLE_PLUGIN;
    case PLUGIN_OPTION:
        arguments->has_plugin_options = true;
        return ROLE_PLUGIN_OPTION;
    case LLVM_OPTION:
        return ROLE_LTO_OPTION;
    case LIBRARY:
        return ROLE_LIBRARY;
    case SEARCH_FOLDER:
        return ROLE_SEARCH_FOLDER;
    case ARCHIVES_ONLY:
    case SHARED_TOO:
        state->wants_archives = (state->wants_archives & ~UINT64_C(1)) | (meaning == ARCHIVES_ONLY);
        break;
    case PUSH_STATE:
        state->wants_archives = state->wants_archives << 1 | (state->wants_archives & 1);
        break;
    case POP_STATE:
        state->wants_archives >>= 1;
        break;
    case INPUT_FORMAT:
        state->reads_data = value && same_text(value, "binary");
        break;
    case TUNING:
        return ROLE_TUNING;
    case NO_THAW_RUN_PATH:
        arguments->omits_run_path = true;
        return ROLE_THAWS;
    case IGNORED:
        break;
    }
    return ROLE_OTHER;
}

static void classify(struct link_arguments *arguments) {
    struct state state = {0};
    for (size_t i = 0, count = command_count(&arguments->words); i < count; i++) {
        const char *word = command_word(&arguments->words, i);
        struct link_argument one = {ROLE_OTHER, i, 1, .wants_archive = state.wants_archives & 1};
        const struct option *option = word[0] == '-' ? find_option(word, &one.value) : NULL;
        if (option && option->has_value && !one.value && i + 1 < count) {
            one.value = command_word(&arguments->words, ++i);
            one.word_count++;
        }
        if (option) {
            one.role = note(arguments, &state, option->meaning, one.value);
        } else if (is_one_of(word, "--lto-* --thinlto-*")) {
            one.role = ROLE_LTO_OPTION;
            one.value = word + strlen(starts_with(word, "--lto-") ? "--lto-" : "--");
        } else if (word[0] != '-' && !state.reads_data) {
            one.role = ROLE_INPUT;
            one.value = word;
        }
        buffer_append(&arguments->list, &one, sizeof one);
    }
    arguments->dynamic |= arguments->shared;
}

int read_link_arguments(int argc, char **argv, struct link_arguments *out) {
    *out = (struct link_arguments){.linker = "ld", .output = "a.out"};
    for (int i = 1; i < argc; i++) {
        int status = 0;
        if (starts_with(argv[i], LINKER_OPTION))
            out->linker = argv[i] + strlen(LINKER_OPTION);
        else if (same_text(argv[i], "--thaw-ir"))
            out->embeds_ir = true;
        else if (same_text(argv[i], "--thaw-lto"))
            out->asks_for_lto = true;
        else if (same_text(argv[i], "--native-lto"))
            out->leaves_bitcode = true;
        else
            status = command_add_expanded(&out->words, argv[i]);
        if (status)
            return status;
    }
    classify(out);
    return out->list.failed ? fail_out_of_memory() : 0;
}

void free_link_arguments(struct link_arguments *arguments) {
    FOR_EACH (struct link_argument, one, &arguments->list)
        command_free(&one->replacement);
    buffer_free(&arguments->list);
    command_free(&arguments->words);
}

void add_link_arguments(struct command *command, const struct link_arguments *arguments, unsigned omitted) {
    omitted |= ROLE_THAWS | (arguments->has_plugin || arguments->leaves_bitcode ? 0 : ROLE_PLUGIN_OPTION);
    FOR_EACH (const struct link_argument, one, &arguments->list) {
        for (size_t i = 0; i < command_count(&one->replacement); i++)
            command_add(command, command_word(&one->replacement, i));
        command->words.failed |= one->replacement.words.failed;
        for (size_t i = 0; !one->is_replaced && !(one->role & omitted) && i < one->word_count; i++)
            command_add(command, command_word(&arguments->words, one->first_word + i));
    }
}
