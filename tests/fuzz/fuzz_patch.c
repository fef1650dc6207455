/* Objects as patches. This process loads the sample, and asks its own control socket for a dry run of each input. */
#include "format/control.h"
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <sys/socket.h>
#include <thaw/thaw.h>

static char folder[] = "/tmp/thaw-fuzz-XXXXXX";
static struct sockaddr_un address;

static void remove_folder(void) {
    unlink(address.sun_path);
    rmdir(folder);
}

static void start(void) {
    bool started = mkdtemp(folder) && !atexit(remove_folder) && !setenv("THAW_CONTROL_DIR", folder, true) &&
                   control_address(folder, getuid(), getpid(), &address) && !thaw_configure("control", "1") &&
                   !thaw_load(SEEDS "/object/sample.o", NULL, NULL);
    assert(started);
}

static void ask(const struct buffer *request) {
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    assert(connection >= 0);
    struct control_header reply;
    bool answered = !connect(connection, (const struct sockaddr *)&address, sizeof address) &&
                    send(connection, request->bytes, request->size, 0) == (ssize_t)request->size &&
                    TEMP_FAILURE_RETRY(recv(connection, &reply, sizeof reply, MSG_WAITALL)) == sizeof reply;
    assert(answered && reply.magic == CONTROL_MAGIC);
    close(connection);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!address.sun_family)
        start();
    struct buffer request = {0};
    control_begin_request(&request, true, 1);
    control_write_object(&request, (struct control_object){"input", bytes, size});
    if (!control_end(&request, REQUEST_PATCH))
        ask(&request);
    buffer_free(&request);
    return 0;
}
