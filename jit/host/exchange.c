/* Has a helper process compile a job. LLVM never enters the host, so none of its failures can hurt the host. */
#include "jit/host/exchange.h"

#include "base/error.h"
#include "jit/host/pool.h"
#include "pagein/pager.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { DEFAULT_TIMEOUT_MS = 10 * 60 * 1000 };

struct exchange {
    const struct compile_job *job;
    struct message_header request, answer;
    struct buffer text, joined_inputs;
    const void *payload;
    struct reply *reply;
    uint64_t timeout_ms;
};

static uint32_t runtime_count_of(const struct compile_job *job) {
    return job->runtime ? job->runtime->index + 1 : 0;
}

void describe_request(const struct compile_job *job, const char *folder, struct buffer *text) {
    buffer_append32(text, job->product);
    buffer_append32(text, runtime_count_of(job));
    buffer_append32(text, (uint32_t)job->source_count);
    for (size_t i = 0; i < job->source_count; i++) {
        buffer_append64(text, job->sources[i].size);
        buffer_append_string(text, job->sources[i].name);
    }
    buffer_append_string(text, job->options->cpu ? job->options->cpu : "");
    buffer_append_string(text, folder);
    buffer_append_string(text, job->options->passes ? job->options->passes : "");
    buffer_append(text, job->flags->bytes, job->flags->size);
    if (job->sources->language) {
        buffer_append_string(text, "-x");
        buffer_append_string(text, job->sources->language);
    }
}

static int write_request(struct exchange *exchange, uint32_t flags) {
    const struct compile_job *job = exchange->job;
    char *folder = realpath(".", NULL);
    describe_request(job, folder ? folder : "/", &exchange->text);
    free(folder);
    bool is_single = job->source_count == 1;
    for (size_t i = 0; !is_single && i < job->source_count; i++)
        buffer_append(&exchange->joined_inputs, job->sources[i].bytes, job->sources[i].size);
    exchange->payload = is_single ? job->sources->bytes : exchange->joined_inputs.bytes;
    exchange->request = (struct message_header){
        .flags = flags,
        .value = (int32_t)job->options->opt_level,
        .text_size = exchange->text.size,
        .payload_size = is_single ? job->sources->size : exchange->joined_inputs.size,
    };
    return exchange->text.failed || exchange->joined_inputs.failed ? fail_out_of_memory() : 0;
}

/* Sends those up to `last` that the helper lacks. */
static int send_runtimes(struct helper *helper, const struct runtime *last, struct deadline deadline) {
    if (!last || last->index < helper->runtime_count)
        return 0;
    const struct runtime *next = last;
    while (next->index > helper->runtime_count)
        next = next->older;
    for (;; next = next->newer) {
        struct message_header notice = {.flags = NOTICE_OF_RUNTIME, .payload_size = next->product.size};
        int error = message_send(helper->socket, notice, NULL, next->product.bytes, deadline);
        helper->runtime_count++;
        if (error || next == last)
            return error;
    }
}

static struct deadline deadline_from_now(const struct exchange *exchange) {
    uint64_t now = monotonic_nanoseconds();
    bool is_far = exchange->timeout_ms > (UINT64_MAX - now) / 1000000;
    return (struct deadline){is_far ? UINT64_MAX : now + exchange->timeout_ms * 1000000,
                             exchange->job->options->cancel};
}

static int talk(struct helper *helper, struct exchange *exchange) {
    struct deadline deadline = deadline_from_now(exchange);
    struct reply *reply = exchange->reply;
    reply->warnings.size = reply->product.size = 0;
    int error = send_runtimes(helper, exchange->job->runtime, deadline);
    if (!error)
        error = message_send(helper->socket, exchange->request, exchange->text.bytes, exchange->payload, deadline);
    return error ? error
                 : message_receive(helper->socket, &exchange->answer, &reply->warnings, &reply->product, deadline);
}

int report_cancelled(const struct compile_job *job) {
    return fail(THAW_ECANCELED, "%s: the host cancelled its compile", job->sources->name);
}

/* Closing a socket with a request unread resets it, whereas a helper that dies at its work just ends the stream. */
static bool was_never_read(int error) {
    return error == EPIPE || error == ECONNRESET;
}

static int report(const struct exchange *exchange, int error) {
    const char *name = exchange->job->sources->name;
    if (error == ECANCELED)
        return report_cancelled(exchange->job);
    if (error == ENOMEM)
        return fail(THAW_ENOMEM, "%s: out of memory while compiling it", name);
    if (error == EMSGSIZE)
        return fail(THAW_ELIMIT, "%s: too large for the JIT; split it", name);
    if (error == ETIMEDOUT)
        return fail(THAW_EHELPER,
                    "%s: the JIT helper did not finish in %" PRIu64 " ms, and was stopped; allow more time, "
                    "or optimise less",
                    name, exchange->timeout_ms);
    if (error == EPROTO)
        return fail(THAW_EHELPER, "%s: the JIT helper is of another version than libthaw; install them together", name);
    if (was_never_read(error))
        return fail(THAW_EHELPER,
                    "%s: the JIT helper ended before it began to compile; check that thaw-jit runs, and "
                    "that its LLVM is installed",
                    name);
    return fail(THAW_EHELPER,
                "%s: the JIT helper crashed or was killed while compiling it; try again, or see whether "
                "'thaw compile' can",
                name);
}

static int exchange_with_helper(struct exchange *exchange) {
    for (;;) {
        struct helper *helper;
        int status = pool_take(exchange->job->sources->name, deadline_from_now(exchange), &helper);
        if (status)
            return status == THAW_ECANCELED ? report_cancelled(exchange->job) : status;
        bool is_fresh = helper->is_fresh;
        int error = talk(helper, exchange);
        /* An idle helper may have exited just before the request came, so try another. */
        bool was_gone = !is_fresh && was_never_read(error);
        pool_return(helper, was_gone                                 ? HELPER_WAS_GONE
                            : error                                  ? HELPER_IS_STUCK
                            : exchange->answer.flags & REPLY_IS_LAST ? HELPER_LEAVES
                                                                     : HELPER_STAYS);
        if (!was_gone)
            return error ? report(exchange, error) : 0;
    }
}

int compile_in_helper(const struct compile_job *job, uint32_t request_flags, struct reply *reply) {
    struct exchange exchange = {.job = job, .reply = reply};
    exchange.timeout_ms = job->options->timeout_ms ? job->options->timeout_ms : DEFAULT_TIMEOUT_MS;
    uint64_t start = monotonic_nanoseconds();
    int status = write_request(&exchange, request_flags);
    if (!status)
        status = exchange_with_helper(&exchange);
    buffer_free(&exchange.text);
    buffer_free(&exchange.joined_inputs);
    if (status)
        return status;
    if (exchange.answer.value)
        return fail(exchange.answer.value < 0 ? exchange.answer.value : THAW_EHELPER, "%s",
                    (const char *)reply->warnings.bytes);
    reply->flags = exchange.answer.flags;
    if (job->product == PRODUCT_OBJECT)
        pager_count_jit_compile(monotonic_nanoseconds() - start);
    if (reply->flags & REPLY_FELL_BACK)
        pager_count(PAGER_COUNTER(fallback_loads), 1);
    return 0;
}

int reply_deliver(int status, struct reply *reply, struct buffer *out, struct buffer *warnings) {
    if (!status && reply->warnings.size)
        buffer_append(warnings, reply->warnings.bytes, reply->warnings.size);
    buffer_free(&reply->warnings);
    if (status)
        buffer_free(&reply->product);
    *out = reply->product;
    return status;
}
