/*
 * thaw-jit, the only process in which LLVM runs on behalf of a host. It serves requests until the host closes the
 * socket or goes quiet, or until it has grown; the host then starts another.
 */
#include "aotc/flags.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "format/object.h"
#include "jit/compile/unit_ir.h"
#include "jit/helper/confine.h"
#include "jit/helper/request.h"
#include "jit/object/direct_object.h"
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
                      current_request->input.name, current_request->options.cpu);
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
    return !(request->flags & REQUEST_IS_IR) && input_kind_of(request->input.name, request->language) & INPUT_SOURCE &&
           !is_bitcode(&request->input);
}

/* Replaces the request's input with `bitcode`. clang's diagnostics come after the failure, unchanged. */
static int run_clang(struct compile_request *request, struct buffer *diagnostics, struct buffer *bitcode) {
    struct compile_input source = request->input;
    if (request->flags & REQUEST_IS_FILE)
        source.bytes = NULL;
    bool lends_types = request->options.takes_fingerprints && !(request->flags & REQUEST_WANTS_TEXT);
    int status = compile_source(&source, request->options.optimisation,
                                BUFFER_ITEMS(&request->clang_flags, const char *), lends_types, diagnostics, bitcode);
    if (status && diagnostics->size)
        set_failure("%s\n%.*s", last_failure(),
                    (int)diagnostics->size - (diagnostics->bytes[diagnostics->size - 1] == '\n'),
                    (const char *)diagnostics->bytes);
    request->input.bytes = bitcode->bytes;
    request->input.size = bitcode->size;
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
    if (is_sound) {
        char *printed = LLVMPrintModuleToString(module);
        text->failed |= !printed;
        buffer_append(text, printed, printed ? strlen(printed) : 0);
        LLVMDisposeMessage(printed);
    }
    LLVMDisposeMemoryBuffer(bytes);
    LLVMContextDispose(context);
    return is_sound;
}

/* Some code compiles only once it is optimised, as assembly does that wants a constant from its caller. */
static int run_compiler(struct compiler *compiler, const struct compile_input *input, struct compile_options options,
                        struct buffer *output) {
    int status = compiler_run(compiler, input, 1, &options, output);
    if (status != THAW_ECOMPILE || !options.laziness)
        return status;
    options.laziness = LAZY_NEVER;
    return compiler_run(compiler, input, 1, &options, output);
}

static int compile(struct compiler *compiler, struct compile_request *request, struct buffer *warnings,
                   struct buffer *output) {
    struct buffer bitcode = {0};
    int status = is_source(request) ? run_clang(request, warnings, &bitcode) : 0;
    struct compile_options options = request->options;
    options.write_image = write_image_directly;
    options.warnings = warnings;
    /* Bitcode that cannot be printed goes to the compiler, which gives the better error. */
    if (!status && request->flags & REQUEST_WANTS_BITCODE)
        buffer_append(output, request->input.bytes, request->input.size);
    else if (!status && !(request->flags & REQUEST_WANTS_TEXT && print_ir(&request->input, output)))
        status = run_compiler(compiler, &request->input, options, output);
    buffer_free(&bitcode);
    return !status && output->failed ? fail_out_of_memory() : status;
}

/* Source and assembly name files from the host's folder. The helper leaves it again, since the host may unmount it. */
static int compile_in_folder(struct compiler *compiler, struct compile_request *request, struct buffer *warnings,
                             struct buffer *output) {
    const char *name = request->input.name;
    if (chdir(request->folder) && is_source(request) && request->flags & REQUEST_IS_FILE && name[0] != '/')
        return fail(THAW_EIO, "%s: cannot enter %s: %s; name the file by its full path", name, request->folder,
                    strerror(errno));
    int status = compile(compiler, request, warnings, output);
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
static bool has_grown(size_t output_size) {
    static size_t compiles, at_start;
    if (!compiles++)
        at_start = private_memory();
    if (!at_start)
        return compiles >= UNCHECKED_COMPILE_LIMIT;
    if ((compiles % COMPILES_BETWEEN_CHECKS && output_size < LARGE_OUTPUT) ||
        private_memory() <= at_start + GROWTH_LIMIT)
        return false;
    malloc_trim(0);
    return private_memory() > at_start + GROWTH_LIMIT;
}

/* Returns whether to wait for another request. */
static bool serve_request(struct compiler *compiler) {
    struct message_header header;
    struct buffer text = {0}, payload = {0}, warnings = {0}, output = {0};
    struct compile_request request = {0};
    int error = message_receive(HELPER_SOCKET, &header, &text, &payload, NO_DEADLINE);
    int status = error ? fail(THAW_EHELPER, "the JIT helper cannot read a request: %s", strerror(error))
                       : request_read(&header, &text, &payload, &request);
    current_request = &request;
    if (!status)
        status = compile_in_folder(compiler, &request, &warnings, &output);
    current_request = NULL;
    bool is_last = error || has_grown(output.size);
    error = reply(status,
                  (is_last ? REPLY_IS_LAST : 0) | (request.includes_files ? REPLY_DEPENDS_ON_FILES : 0) |
                      (request.fell_back ? REPLY_FELL_BACK : 0),
                  status          ? last_failure()
                  : warnings.size ? (const char *)warnings.bytes
                                  : "",
                  &output);
    struct buffer *buffers[] = {&text, &payload, &warnings, &output};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    request_free(&request);
    return !is_last && !error;
}

int main(int argc, char **argv) {
    if (argc == 2 && starts_with(argv[1], MAILBOX_ARGUMENT) && !chdir("/"))
        return serve_mailbox((int)strtol(argv[1] + strlen(MAILBOX_ARGUMENT), NULL, 10));
    if (argc == 2 && starts_with(argv[1], CONFINED_ARGUMENT)) {
        int segment = (int)strtol(argv[1] + strlen(CONFINED_ARGUMENT), NULL, 10);
        _exit(confine_to_mailbox(segment) ? serve_mailbox(segment) : EXIT_FAILURE);
    }
    if (argc != 2 || strcmp(argv[1], HELPER_ARGUMENT) != 0 || fcntl(HELPER_SOCKET, F_SETFD, FD_CLOEXEC))
        return report_misuse(NULL, "thaw-jit compiles for libthaw, which starts it when needed; use 'thaw run'");
    if (chdir("/"))
        return EXIT_FAILURE;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = watch_host, .sa_flags = SA_RESTART}, NULL);
    alarm(1);
    compiler_on_fatal_error(reply_and_exit);
    struct compiler *compiler;
    if (compiler_create(&compiler))
        reply_and_exit();
    has_grown(0);
    while (!socket_wait(HELPER_SOCKET, POLLIN, monotonic_nanoseconds() + IDLE_NANOSECONDS) && serve_request(compiler)) {
    }
    compiler_destroy(compiler);
    return EXIT_SUCCESS;
}
