#include "jit/helper/request.h"

#include "aotc/flags.h"
#include "base/error.h"

/* The tiers optimise in their own way, so a module whose options choose passes is compiled once, as they say. */
static void choose_tiers(uint32_t wishes, struct compile_options *options) {
    bool has_tiers = !options->passes && !options->unrolling && !options->loop_vectoriser && !options->slp_vectoriser;
    /* -fthaw-ir changes nothing here: the host asks for IR when it has a use for it. */
    options->embeds_ir = has_tiers && options->embeds_ir && wishes & REQUEST_EMBEDS_IR;
    if (has_tiers && wishes & (REQUEST_IS_LAZY | REQUEST_IS_LAZY_IF_LARGE))
        options->laziness = wishes & REQUEST_IS_LAZY ? LAZY_IF_POSSIBLE : LAZY_IF_LARGE;
}

static void read_flags(struct compile_request *request, struct reader *strings) {
    while (reader_left(strings)) {
        const char *flag = read_string(strings);
        const char *value = flag_takes_value(flag) && reader_left(strings) ? read_string(strings) : NULL;
        if (same_text(flag, "-x"))
            request->language = value;
        read_flag(flag, value, &request->options, &request->clang_flags);
    }
}

/* `cpu` is a name, features, or both, with commas between. */
static void read_cpu(struct compile_request *request, const char *cpu) {
    struct command *flags = &request->cpu_flags;
    size_t length = *cpu == '+' || *cpu == '-' ? 0 : strcspn(cpu, ",");
    if (*cpu)
        command_addf(flags, "-march=%.*s%s", (int)length, cpu, length ? "" : "native");
    const char *features = cpu + length + (cpu[length] == ',');
    request->options.features = *features ? features : NULL;
    for (; *features; features += length + (features[length] == ',')) {
        length = strcspn(features, ",");
        if (*features != '+' && *features != '-')
            continue;
        command_add_quoted(flags, "-Xclang -target-feature -Xclang");
        command_addf(flags, "%.*s", (int)length, features);
    }
    if (flags->words.failed || !command_count(flags))
        return;
    read_flag(command_word(flags, 0), NULL, &request->options, &request->clang_flags);
    buffer_append(&request->clang_flags, flags->words.bytes + sizeof(char *), flags->words.size - sizeof(char *));
}

/* Returns whether they fill the payload. */
static bool read_input_list(struct reader *text, struct reader payload, struct buffer *inputs) {
    for (uint32_t count = read32(text); count && !text->failed; count--) {
        struct compile_input input = {.size = read64(text)};
        input.name = read_string(text);
        input.bytes = read_bytes(&payload, input.size);
        buffer_append(inputs, &input, sizeof input);
    }
    return !payload.failed && !reader_left(&payload);
}

int request_read(const struct message_header *header, const struct buffer *text, const struct buffer *payload,
                 struct compile_request *request) {
    struct reader reader = reader_over(text->bytes, text->size);
    request->flags = header->flags;
    uint32_t product = read32(&reader), runtime_count = read32(&reader);
    bool is_sound = read_input_list(&reader, reader_over(payload->bytes, payload->size), &request->inputs);
    const char *cpu = read_string(&reader);
    request->folder = read_string(&reader);
    const char *passes = read_string(&reader);
    if (request->inputs.failed)
        return fail_out_of_memory();
    if (!is_sound || !request->inputs.size || reader.failed || reader.end[-1] || product >= PRODUCT_COUNT ||
        header->value < 0 || header->value > THAW_O3)
        return fail(THAW_EHELPER, "the JIT helper was sent a malformed request");
    request->options = (struct compile_options){
        .product = (enum product)product,
        .optimisation = header->value ? OPTIMISE_O0 + (header->value - THAW_O0) : OPTIMISE_O2,
        .binding = BIND_LOCALLY,
        .cpu = "native",
        .passes = header->flags & REQUEST_HAS_PASSES ? passes : NULL,
        .runtime_count = runtime_count,
        .includes_files = &request->includes_files,
        .fell_back = &request->fell_back,
        .embeds_ir = true,
        .reads_everything = header->flags & REQUEST_READS_EVERYTHING,
        .takes_fingerprints = header->flags & REQUEST_IS_PATCHABLE,
        .keeps_linkonce = header->flags & REQUEST_KEEPS_LINKONCE,
    };
    read_cpu(request, cpu);
    read_flags(request, &reader);
    choose_tiers(header->flags, &request->options);
    bool has_memory = buffer_extend(&request->clang_flags, sizeof(const char *)) && !request->cpu_flags.words.failed;
    return has_memory ? 0 : fail_out_of_memory();
}

void request_free(struct compile_request *request) {
    buffer_free(&request->inputs);
    buffer_free(&request->clang_flags);
    command_free(&request->cpu_flags);
}
