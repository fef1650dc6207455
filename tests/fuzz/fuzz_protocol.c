/* What a host says to a helper: any bytes as what came over the socket before it closed, and as a mailbox's request. */
#include "jit/helper/request.h"
#include "jit/helper/task.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>

static void assert_within(const void *part, size_t size, struct reader whole) {
    assert(!size || ((const uint8_t *)part >= whole.at && size <= (size_t)(whole.end - (const uint8_t *)part)));
}

static void as_request(const struct message_header *header, const struct buffer *text, const struct buffer *payload) {
    struct compile_request request = {0};
    struct reader strings = reader_over(text->bytes, text->size);
    if (!request_read(header, text, payload, &request)) {
        assert(request.options.optimisation >= OPTIMISE_O0 && request.options.optimisation <= OPTIMISE_OZ);
        assert_within(request.folder, strlen(request.folder) + 1, strings);
        FOR_EACH (const struct compile_input, input, &request.inputs)
            assert_within(input->bytes, input->size, reader_over(payload->bytes, payload->size));
        const char **flags = BUFFER_ITEMS(&request.clang_flags, const char *);
        for (const char **flag = flags + command_count(&request.cpu_flags); *flag; flag++)
            if (strcmp(*flag, "-ffast-math") != 0) /* which stands for -Ofast */
                assert_within(*flag, strlen(*flag) + 1, strings);
    }
    request_free(&request);
}

static void as_stream(const uint8_t *bytes, size_t size) {
    int ends[2];
    bool sent = !socketpair(AF_UNIX, SOCK_STREAM, 0, ends) && send(ends[0], bytes, size, MSG_DONTWAIT) == (ssize_t)size;
    assert(sent);
    close(ends[0]);
    struct reader stream = reader_over(bytes, size);
    for (int error = 0; !error;) {
        struct message_header header;
        struct buffer text = {0}, payload = {0};
        if (!(error = message_receive(ends[1], &header, &text, &payload, NO_DEADLINE))) {
            assert(!memcmp(&header, read_bytes(&stream, sizeof header), sizeof header));
            assert(!memcmp(text.bytes, read_bytes(&stream, text.size), header.text_size) && !text.bytes[text.size]);
            assert(!memcmp(payload.bytes, read_bytes(&stream, payload.size), header.payload_size));
            as_request(&header, &text, &payload);
        }
        buffer_free(&text);
        buffer_free(&payload);
    }
    close(ends[1]);
}

/* What the compiler takes for granted. */
static void check_order(const struct task *task, const struct snapshot_header *snapshot, struct reader whole) {
    const struct order *order = &task->order;
    assert(order->tier >= TIER_FIRST && order->tier < TIER_COUNT);
    assert_within(task->name, strlen(task->name) + 1, whole);
    assert_within(snapshot_bitcode(snapshot), snapshot->stored_size, whole);
    for (size_t i = 0; i < order->count; i++)
        assert(order->links[i] < snapshot->link_count);
    for (uint32_t link = 0; link < snapshot->link_count; link++) {
        struct measurement measurement = order->unit->knowledge[link].measurement;
        assert_within(measurement.slots, measurement.slot_count * sizeof *measurement.slots, whole);
        uint32_t foreign_link = link;
        const struct known_unit *foreign = follow_link(order, order->unit, &foreign_link);
        if (foreign)
            assert_within(&snapshot_links(foreign->snapshot)[foreign_link], sizeof(struct snapshot_link), whole);
    }
}

/* What follows a task also stands for a parcel from the cache. */
static void as_mailbox(const uint8_t *bytes, size_t size) {
    uint8_t *copy = memcpy(allocate(size), bytes, size);
    const struct snapshot_header *snapshot = NULL;
    struct task_list tasks;
    task_list_read(reader_over(copy, size), &tasks);
    FOR_EACH (struct task, task, &tasks.items) {
        snapshot = task->snapshot ? task->snapshot : snapshot;
        if (!snapshot || (!task->knowledge && task_prepare(task, snapshot)))
            continue;
        size_t end = align_up((size_t)(task->measurements.end - copy), PARCEL_ALIGNMENT);
        task_take_measurements(task, task->measurements);
        task_skip_cached(task, copy + end, size - end);
        check_order(task, snapshot, reader_over(copy, size));
    }
    task_list_free(&tasks);
    free(copy);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    as_stream(bytes, size);
    as_mailbox(bytes, size);
    return 0;
}
