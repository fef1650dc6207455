#include "jit/helper/request.h"

#include "aotc/flags.h"
#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>

/* The tiers optimise in their own way, so a module whose flags choose passes is compiled once, as they say. */
static void choose_tiers(uint32_t wishes, struct compile_options *options) {
    bool has_tiers = !options->unrolling && !options->loop_vectoriser && !options->slp_vectoriser;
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

int request_read(const struct message_header *header, const struct buffer *text, const struct buffer *payload,
                 struct compile_request *request) {
    struct reader strings = reader_over(text->bytes, text->size);
    request->flags = header->flags;
    request->input = (struct compile_input){read_string(&strings), payload->bytes, payload->size};
    const char *cpu = read_string(&strings);
    request->folder = read_string(&strings);
    if (strings.failed || strings.end[-1] || header->value < 0 || header->value > THAW_O3)
        return fail(THAW_EHELPER, "the JIT helper was sent a malformed request");
    request->options = (struct compile_options){
        .optimisation = header->value ? OPTIMISE_O0 + (header->value - THAW_O0) : OPTIMISE_O2,
        .binding = BIND_LOCALLY,
        .cpu = "native",
        .includes_files = &request->includes_files,
        .fell_back = &request->fell_back,
        .embeds_ir = true,
        .reads_everything = header->flags & REQUEST_READS_EVERYTHING,
        .takes_fingerprints = header->flags & REQUEST_IS_PATCHABLE,
        .keeps_linkonce = header->flags & REQUEST_KEEPS_LINKONCE,
    };
    if (cpu[0] && asprintf(&request->march, "-march=%s", cpu) < 0)
        return fail_out_of_memory();
    if (request->march)
        read_flag(request->march, NULL, &request->options, &request->clang_flags);
    read_flags(request, &strings);
    choose_tiers(header->flags, &request->options);
    return buffer_extend(&request->clang_flags, sizeof(const char *)) ? 0 : fail_out_of_memory();
}

void request_free(struct compile_request *request) {
    buffer_free(&request->clang_flags);
    free(request->march);
}
