/* The control protocol: any bytes as a request to a process, and as the reply that the command reads. */
#include "format/control.h"
#include "tests/fuzz/fuzz.h"

static void as_request(const uint8_t *bytes, size_t size) {
    struct control_request request;
    if (control_parse_request(bytes, size, &request))
        return;
    for (uint32_t i = 0; i < request.count; i++) {
        if (request.kind == REQUEST_TRACE) {
            read64(&request.items);
        } else {
            struct control_object object = control_read_object(&request.items);
            assert((const uint8_t *)object.name + strlen(object.name) < object.bytes);
            assert(object.bytes + object.size <= bytes + size);
        }
    }
    assert(!request.items.failed && !reader_left(&request.items));
}

static void as_reply(const uint8_t *bytes, size_t size) {
    struct reader reply = reader_over(bytes, size), lines = reply;
    struct control_status status;
    control_read_status(&reply, &status);
    control_counter(&status, "methods");
    while (reader_left(&reply))
        assert(strlen(control_read_method(&reply).state) < size);
    while (reader_left(&lines))
        assert(strlen(control_read_line(&lines).text) < size);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    as_request(bytes, size);
    as_reply(bytes, size);
    return 0;
}
