#include "format/control.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

/* ---- Messages ---- */

static int too_large(void) {
    return fail(THAW_ELIMIT, "a message is over the limit of %d MiB; send fewer objects at once",
                CONTROL_PAYLOAD_LIMIT >> 20);
}

int64_t control_message_size(const void *bytes, size_t size) {
    struct control_header header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, bytes, sizeof header);
    if (header.magic != CONTROL_MAGIC)
        return fail(THAW_EFORMAT, "the message is not one of Thaw's");
    if (header.version != CONTROL_VERSION)
        return fail(THAW_EVERSION,
                    "the process and the command speak different versions of the protocol, %u and %d; use the 'thaw' "
                    "that came with the process's libthaw",
                    header.version, CONTROL_VERSION);
    return header.size > CONTROL_PAYLOAD_LIMIT ? too_large() : (int64_t)(sizeof header + header.size);
}

static bool carries_objects(uint32_t kind) {
    return kind == REQUEST_PATCH || kind == REQUEST_FORCED_PATCH;
}

static bool items_are_whole(const struct control_request *request) {
    struct reader items = request->items;
    if (request->kind == REQUEST_TRACE)
        read_bytes(&items, request->count * sizeof(uint64_t));
    for (uint32_t i = 0; carries_objects(request->kind) && i < request->count; i++)
        control_read_object(&items);
    return !items.failed && !reader_left(&items);
}

int control_parse_request(const void *bytes, size_t size, struct control_request *out) {
    int64_t whole = control_message_size(bytes, size);
    if (whole < 0)
        return (int)whole;
    struct reader reader = reader_over(bytes, size);
    read_bytes(&reader, offsetof(struct control_header, code));
    uint32_t kind = read32(&reader);
    read32(&reader);
    uint64_t flag = read_varint(&reader), count = read_varint(&reader);
    uint64_t limit = kind == REQUEST_TRACE ? CONTROL_TRACE_LIMIT : carries_objects(kind) ? CONTROL_OBJECT_LIMIT : 0;
    bool is_known = (size_t)whole == size && kind && kind < REQUEST_KIND_END && flag <= 1 && count <= limit;
    struct control_request request = {is_known ? (enum request_kind)kind : REQUEST_STATUS, flag, (uint32_t)count,
                                      reader};
    if (!is_known || !items_are_whole(&request))
        return fail(THAW_EFORMAT, "the request is malformed");
    *out = request;
    return 0;
}

void control_begin(struct buffer *message) {
    buffer_extend(message, sizeof(struct control_header));
}

void control_begin_request(struct buffer *message, bool flag, uint32_t count) {
    control_begin(message);
    buffer_append_varint(message, flag);
    buffer_append_varint(message, count);
}

int control_end(struct buffer *message, int32_t code) {
    if (message->failed)
        return fail_out_of_memory();
    size_t size = message->size - sizeof(struct control_header);
    struct control_header header = {CONTROL_MAGIC, CONTROL_VERSION, code, (uint32_t)size};
    memcpy(message->bytes, &header, sizeof header);
    return size > CONTROL_PAYLOAD_LIMIT ? too_large() : 0;
}

/* ---- Items ---- */

void control_write_object(struct buffer *out, struct control_object object) {
    buffer_append_string(out, object.name);
    buffer_append_varint(out, object.size);
    buffer_append(out, object.bytes, object.size);
}

struct control_object control_read_object(struct reader *reader) {
    struct control_object object = {.name = read_string(reader)};
    object.size = read_varint(reader);
    object.bytes = read_bytes(reader, object.size);
    return object;
}

void control_write_line(struct buffer *out, bool is_warning, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    buffer_append_varint(out, is_warning);
    char *text = buffer_extend(out, size);
    if (text)
        vsnprintf(text, size, format, again);
    va_end(again);
    va_end(arguments);
}

struct control_line control_read_line(struct reader *reader) {
    bool is_warning = read_varint(reader);
    return (struct control_line){is_warning, read_string(reader)};
}

void control_write_status(struct buffer *out, const struct control_status *status) {
    buffer_append_string(out, status->program);
    buffer_append_string(out, status->kept_because);
    buffer_append_varint(out, status->kept_by_thread);
    buffer_append_varint(out, status->patch_count);
    buffer_append_varint(out, status->counter_count);
    for (size_t i = 0; i < status->counter_count; i++) {
        buffer_append_string(out, status->counters[i].name);
        buffer_append_varint(out, status->counters[i].value);
    }
}

void control_read_status(struct reader *reader, struct control_status *out) {
    out->program = read_string(reader);
    out->kept_because = read_string(reader);
    out->kept_by_thread = read_varint(reader);
    out->patch_count = read_varint(reader);
    uint64_t count = read_varint(reader);
    reader->failed |= count > CONTROL_COUNTER_LIMIT;
    out->counter_count = reader->failed ? 0 : count;
    for (size_t i = 0; i < out->counter_count; i++) {
        out->counters[i].name = read_string(reader);
        out->counters[i].value = read_varint(reader);
    }
}

uint64_t control_counter(const struct control_status *status, const char *name) {
    for (size_t i = 0; i < status->counter_count; i++)
        if (!strcmp(status->counters[i].name, name))
            return status->counters[i].value;
    return 0;
}

#define METHOD_STRINGS(method) {&(method).name, &(method).module, &(method).state}
#define METHOD_NUMBERS(method)                                                                                         \
    {&(method).address,   &(method).opt_level, &(method).tier,     &(method).is_replaced,                              \
     &(method).is_traced, &(method).size,      &(method).page_ins, &(method).evictions}

void control_write_method(struct buffer *out, const struct control_method *method) {
    const char *const *strings[] = METHOD_STRINGS(*method);
    const uint64_t *numbers[] = METHOD_NUMBERS(*method);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        buffer_append_string(out, *strings[i]);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_append_varint(out, *numbers[i]);
}

struct control_method control_read_method(struct reader *reader) {
    struct control_method method;
    const char **strings[] = METHOD_STRINGS(method);
    uint64_t *numbers[] = METHOD_NUMBERS(method);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        *strings[i] = read_string(reader);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = read_varint(reader);
    return method;
}

/* ---- Addresses ---- */

bool control_address(const char *chosen, uid_t user, pid_t pid, struct sockaddr_un *out) {
    char usual[32], file[32] = "";
    snprintf(usual, sizeof usual, "/tmp/thaw-%u", user);
    if (pid)
        snprintf(file, sizeof file, "/%d" CONTROL_SOCKET_SUFFIX, pid);
    *out = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (size_t)snprintf(out->sun_path, sizeof out->sun_path, "%s%s", chosen && *chosen ? chosen : usual, file) <
           sizeof out->sun_path;
}
