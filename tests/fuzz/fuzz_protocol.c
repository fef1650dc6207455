/* The helper's protocol: any bytes as what the other end of the socket sent before it closed. */
#include "jit/protocol.h"
#include "tests/fuzz/fuzz.h"

#include <sys/socket.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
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
        }
        buffer_free(&text);
        buffer_free(&payload);
    }
    close(ends[1]);
    return 0;
}
