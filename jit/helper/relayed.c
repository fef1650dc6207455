#include "jit/helper/relayed.h"

#include "jit/protocol/messages.h"
#include "jit/protocol/relay.h"

#include <poll.h>
#include <string.h>

/* `call` is SYS_read or SYS_write. */
static bool transfer(long call, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long count = kernel_call(call, HELPER_SOCKET, (long)((uintptr_t)bytes + done), (long)(size - done), 0, 0, 0);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

bool relayed_greet(void) {
    return transfer(SYS_write, "", 1);
}

bool relayed_receive(struct mailbox **mailbox) {
    struct relayed_request request = {0};
    if (!transfer(SYS_read, &request, sizeof request) || request.version != MAILBOX_VERSION ||
        request.size > request.capacity || request.capacity > INT64_MAX)
        return false;
    struct mailbox *next = (struct mailbox *)map_pages(0, sizeof *next + request.capacity, PROT_READ | PROT_WRITE);
    if (!next)
        return false;
    if (*mailbox)
        munmap(*mailbox, sizeof **mailbox + (*mailbox)->capacity);
    *mailbox = next;
    next->capacity = request.capacity;
    next->filled = next->request_size = request.size;
    return transfer(SYS_read, next->bytes, request.size);
}

void relayed_answer(const struct mailbox *mailbox) {
    struct relayed_answer answer = {mailbox->status, .size = mailbox->filled - mailbox->request_size};
    memcpy(answer.failure, mailbox->failure, sizeof answer.failure);
    if (transfer(SYS_write, &answer, sizeof answer))
        transfer(SYS_write, mailbox->bytes + mailbox->request_size, answer.size);
}

bool relayed_is_open(void) {
    return kernel(poll, (&(struct pollfd){HELPER_SOCKET, 0, 0}), 1, 0) <= 0;
}
