/*
 * thaw-jit, the only process in which LLVM runs on behalf of a host. It serves requests until the host closes the
 * socket or goes quiet without keeping it, or until it has grown; the host then starts another.
 */
#include "aotc/flags.h"
#include "aotc/ir/ir.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "format/object.h"
#include "jit/compile/unit_ir.h"
#include "jit/helper/confine.h"
#include "jit/helper/forking.h"
#include "jit/helper/observing.h"
#include "jit/helper/request.h"
#include "jit/object/direct_object.h"
#include "jit/protocol/fork_server.h"
#include "jit/protocol/mailbox.h"
#include "jit/protocol/starter.h"

#include <errno.h>
#include <fcntl.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/Core.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IDLE_NANOSECONDS (UINT64_C(3) * 1000000000)
enum {
    GROWTH_LIMIT = 16 << 20,
    COMPILES_BETWEEN_CHECKS = 64,
    UNCHECKED_COMPILE_LIMIT = 10000,
    LARGE_OUTPUT = 64 << 10
};

struct server {
    struct compiler *compiler;
    struct runtimes runtimes;
    struct buffer runtime_storage; /* of struct buffer: what `runtimes` borrows */
    size_t runtime_bytes;
    bool stays, is_warm;
};

static int reply(int status, uint32_t flags, const char *text, const struct buffer *payload) {
    size_t length = strlen(text);
    struct message_header header = {.flags = flags, .value = status, .payload_size = status ? 0 : payload->size};
    header.text_size = length < MESSAGE_TEXT_LIMIT ? length : MESSAGE_TEXT_LIMIT;
    return message_send(HELPER_SOCKET, header, text, payload->bytes, NO_DEADLINE);
}

static const struct compile_request *current_request;

static void reply_and_exit(void) {
    int status = THAW_ECOMPILE;
    /* LLVM names an unknown CPU only on standard error, and then takes it for a 32-bit one. */
    if (current_request && strstr(last_failure(), "64-bit code requested"))
        status = fail(THAW_EINVAL, "%s: LLVM knows no 64-bit CPU '%s'; 'clang --print-supported-cpus' lists them",
                      first_input(current_request)->name, current_request->options.cpu);
    reply(status, REPLY_IS_LAST, last_failure(), &(struct buffer){0});
    _exit(EXIT_FAILURE);
}

/* Nobody else would end a compile that hangs after its host has gone. The group includes clang. */
static void watch_host(int signal) {
    (void)signal;
    int saved_errno = errno;
    if (poll(&(struct pollfd){HELPER_SOCKET, 0, 0}, 1, 0) > 0)
        kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
    alarm(1);
    errno = saved_errno;
}

static bool is_bitcode(const struct compile_input *input) {
    return bitcode_has_magic(input->bytes, input->size);
}

static bool is_source(const struct compile_request *request) {
    const struct compile_input *input = first_input(request);
    return !(request->flags & REQUEST_IS_IR) && input_kind_of(input->name, request->language) & INPUT_SOURCE &&
           !is_bitcode(input);
}

/* Replaces the request's input with `bitcode`. clang's diagnostics come after the failure, unchanged. */
static int run_clang(struct compile_request *request, struct buffer *diagnostics, struct buffer *bitcode) {
    struct compile_input source = *first_input(request);
    if (request->flags & REQUEST_IS_FILE)
        source.bytes = NULL;
    bool lends_types = request->options.takes_fingerprints && request->options.product != PRODUCT_INPUT_TEXT;
    int status = compile_source(&source, request->options.optimisation,
                                BUFFER_ITEMS(&request->clang_flags, const char *), lends_types, diagnostics, bitcode);
    if (status && diagnostics->size)
        set_failure("%s\n%.*s", last_failure(),
                    (int)diagnostics->size - (diagnostics->bytes[diagnostics->size - 1] == '\n'),
                    (const char *)diagnostics->bytes);
    *first_input(request) = (struct compile_input){source.name, bitcode->bytes, bitcode->size};
    return status;
}

/* Appends the input as textual IR. Returns false for bad bitcode. */
static bool print_ir(const struct compile_input *input, struct buffer *text) {
    if (!is_bitcode(input)) {
        buffer_append(text, input->bytes, input->size);
        return true;
    }
    LLVMContextRef context = create_quiet_context();
    LLVMMemoryBufferRef bytes = LLVMCreateMemoryBufferWithMemoryRange(input->bytes, input->size, input->name, false);
    LLVMModuleRef module;
    bool is_sound = !LLVMParseBitcodeInContext2(context, bytes, &module);
    if (is_sound)
        append_module_text(module, text);
    LLVMDisposeMemoryBuffer(bytes);
    LLVMContextDispose(context);
    return is_sound;
}

/* Some code compiles only once it is optimised, as assembly does that wants a constant from its caller. */
static int run_compiler(struct compiler *compiler, const struct buffer *inputs, struct compile_options options,
                        struct buffer *output) {
    size_t count = BUFFER_COUNT(inputs, struct compile_input);
    int status = compiler_run(compiler, BUFFER_ITEMS(inputs, struct compile_input), count, &options, output);
    if (status != THAW_ECOMPILE || !options.laziness)
        return status;
    options.laziness = LAZY_NEVER;
    return run_compiler(compiler, inputs, options, output);
}

static int compile(struct server *server, struct compile_request *request, struct buffer *warnings,
                   struct buffer *output) {
    struct buffer bitcode = {0}, manifest = {0};
    struct observing observing;
    bool wants_manifest = request->flags & REQUEST_WANTS_MANIFEST;
    bool observes = wants_manifest && observing_begin(&observing);
    int status = is_source(request) ? run_clang(request, warnings, &bitcode) : 0;
    if (observes)
        observing_end(&observing, &manifest);
    const struct compile_input *input = first_input(request);
    enum product product = request->options.product;
    struct compile_options options = request->options;
    options.write_image = write_image_directly;
    options.warnings = warnings;
    options.runtimes = &server->runtimes;
    /* Bitcode that cannot be printed goes to the compiler, which gives the better error. */
    options.product = product == PRODUCT_INPUT_TEXT ? PRODUCT_OPTIMISED_IR : product;
    if (!status && product == PRODUCT_INPUT_BITCODE)
        buffer_append(output, input->bytes, input->size);
    else if (!status && !(product == PRODUCT_INPUT_TEXT && print_ir(input, output)))
        status = run_compiler(server->compiler, &request->inputs, options, output);
    if (wants_manifest) {
        buffer_append(output, manifest.bytes, manifest.size);
        buffer_append64(output, manifest.size);
    }
    buffer_free(&manifest);
    buffer_free(&bitcode);
    return !status && output->failed ? fail_out_of_memory() : status;
}

/* Source and assembly name files from the host's folder. The helper leaves it again, since the host may unmount it. */
static int compile_in_folder(struct server *server, struct compile_request *request, struct buffer *warnings,
                             struct buffer *output) {
    const char *name = first_input(request)->name;
    if (chdir(request->folder) && is_source(request) && request->flags & REQUEST_IS_FILE && name[0] != '/')
        return fail(THAW_EIO, "%s: cannot enter %s: %s; name the file by its full path", name, request->folder,
                    strerror(errno));
    int status = compile(server, request, warnings, output);
    return chdir("/") && !status ? fail(THAW_EIO, "the JIT helper cannot enter /: %s", strerror(errno)) : status;
}

/* Returns the helper's private resident bytes, or 0 without /proc. */
static size_t private_memory(void) {
    char text[128] = "", *at = text;
    int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    ssize_t length = read(descriptor, text, sizeof text - 1);
    close(descriptor);
    strtoul(at, &at, 10);
    size_t resident = strtoul(at, &at, 10), shared = strtoul(at, &at, 10);
    return length > 0 ? (resident - shared) * (size_t)getpagesize() : 0;
}

/* LLVM keeps a little of every compile, and the heap never shrinks back wholly after a large one. */
static bool has_grown(const struct server *server, size_t output_size) {
    static size_t compiles, at_start;
    if (!compiles++)
        at_start = private_memory();
    if (!at_start)
        return compiles >= UNCHECKED_COMPILE_LIMIT;
    /* A runtime's table of names may be as large again as its bitcode. */
    size_t limit = at_start + GROWTH_LIMIT + 2 * server->runtime_bytes;
    if ((compiles % COMPILES_BETWEEN_CHECKS && output_size < LARGE_OUTPUT) || private_memory() <= limit)
        return false;
    malloc_trim(0);
    return private_memory() > limit;
}

/* Maps in the code of a compile and makes its target machine, unless the host has real work by now. */
static void warm_up(struct server *server) {
    static const char ir[] =
        "define i64 @sum(ptr %items, i64 %count) { entry: br label %loop\n"
        "loop: %i = phi i64 [0, %entry], [%next, %loop]  %sum = phi i64 [0, %entry], [%new, %loop]\n"
        "  %at = getelementptr i64, ptr %items, i64 %i  %item = load i64, ptr %at\n"
        "  %new = add i64 %sum, %item  %next = add i64 %i, 1  %more = icmp ult i64 %next, %count\n"
        "  br i1 %more, label %loop, label %end\n"
        "end: ret i64 %new }";
    static const enum optimisation levels[] = {OPTIMISE_O0, OPTIMISE_O2};
    for (size_t i = 0; i < COUNT_OF(levels) && !poll(&(struct pollfd){HELPER_SOCKET, POLLIN, 0}, 1, 0); i++) {
        struct compile_options options = {
            .optimisation = levels[i], .cpu = "native", .write_image = write_image_directly, .fell_back = &(bool){0}};
        struct buffer object = {0};
        compiler_run(server->compiler, &(struct compile_input){"warm-up", ir, strlen(ir)}, 1, &options, &object);
        buffer_free(&object);
    }
}

/* May take the payload. A notice has no reply in which to report a failure, so that ends the helper. */
static bool take_notice(struct server *server, uint32_t flags, struct buffer *payload) {
    if (flags & NOTICE_TO_STAY) {
        server->stays = true;
        if (!server->is_warm)
            warm_up(server);
        return true;
    }
    struct buffer *runtime = BUFFER_PUSH(&server->runtime_storage, struct buffer);
    if (!runtime)
        return false;
    *runtime = *payload;
    *payload = (struct buffer){0};
    server->runtime_bytes += runtime->size;
    return !runtimes_add(&server->runtimes, runtime->bytes, runtime->size);
}

/* `status` is that of receiving the request. */
static bool answer(struct server *server, int status, const struct message_header *header, const struct buffer *text,
                   const struct buffer *payload) {
    struct buffer warnings = {0}, output = {0};
    struct compile_request request = {0};
    bool is_last = status;
    if (!status)
        status = request_read(header, text, payload, &request);
    current_request = &request;
    if (!status)
        status = compile_in_folder(server, &request, &warnings, &output);
    current_request = NULL;
    server->is_warm = true;
    is_last = is_last || has_grown(server, output.size);
    int error = reply(status,
                      (is_last ? REPLY_IS_LAST : 0) | (request.includes_files ? REPLY_DEPENDS_ON_FILES : 0) |
                          (request.fell_back ? REPLY_FELL_BACK : 0),
                      status          ? last_failure()
                      : warnings.size ? (const char *)warnings.bytes
                                      : "",
                      &output);
    buffer_free(&warnings);
    buffer_free(&output);
    request_free(&request);
    return !is_last && !error;
}

/* Returns whether to wait for another. */
static bool serve_message(struct server *server) {
    struct deadline deadline = {.time = monotonic_nanoseconds() + IDLE_NANOSECONDS};
    if (socket_wait(HELPER_SOCKET, POLLIN, server->stays ? NO_DEADLINE : deadline))
        return false;
    struct message_header header;
    struct buffer text = {0}, payload = {0};
    int error = message_receive(HELPER_SOCKET, &header, &text, &payload, NO_DEADLINE);
    int status = error ? fail(THAW_EHELPER, "the JIT helper cannot read a request: %s", strerror(error)) : 0;
    bool goes_on = !status && header.flags & (NOTICE_TO_STAY | NOTICE_OF_RUNTIME)
                       ? take_notice(server, header.flags, &payload)
                       : answer(server, status, &header, &text, &payload);
    buffer_free(&text);
    buffer_free(&payload);
    return goes_on;
}

/* Runs the fork server, and returns true in each helper that it forks. */
static bool become_forked_helper(struct server *server) {
    warm_up(server);
    server->is_warm = true;
    bool is_helper = fork_helpers();
    alarm(1); /* which a fork cancels */
    return is_helper;
}

static void server_free(struct server *server) {
    compiler_destroy(server->compiler);
    runtimes_free(&server->runtimes);
    FOR_EACH (struct buffer, runtime, &server->runtime_storage)
        buffer_free(runtime);
    buffer_free(&server->runtime_storage);
}

int main(int argc, char **argv) {
    if (argc == 2 && starts_with(argv[1], MAILBOX_ARGUMENT) && !chdir("/"))
        return serve_mailbox((int)strtol(argv[1] + strlen(MAILBOX_ARGUMENT), NULL, 10));
    if (argc == 2 && starts_with(argv[1], CONFINED_ARGUMENT)) {
        int segment = (int)strtol(argv[1] + strlen(CONFINED_ARGUMENT), NULL, 10);
        _exit(confine_to_mailbox(segment) ? serve_mailbox(segment) : EXIT_FAILURE);
    }
    if (argc == 2 && same_text(argv[1], RELAYED_ARGUMENT))
        _exit(confine_to_line() ? serve_relayed() : EXIT_FAILURE);
    if (argc != 2 || !is_one_of(argv[1], HELPER_ARGUMENT " " FORK_SERVER_ARGUMENT) ||
        fcntl(HELPER_SOCKET, F_SETFD, FD_CLOEXEC))
        return report_misuse(NULL, "thaw-jit compiles for libthaw, which starts it when needed; use 'thaw run'");
    if (chdir("/"))
        return EXIT_FAILURE;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = watch_host, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    compiler_on_fatal_error(reply_and_exit);
    struct server server = {0};
    if (compiler_create(&server.compiler))
        reply_and_exit();
    if (same_text(argv[1], HELPER_ARGUMENT) || become_forked_helper(&server)) {
        has_grown(&server, 0);
        while (serve_message(&server)) {
        }
    }
    server_free(&server);
    return EXIT_SUCCESS;
}
