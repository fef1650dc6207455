/* The host's end of one mailbox (jit/protocol/mailbox.h): it starts a helper, asks it, and installs its replies. */
#ifndef THAW_JIT_HOST_TIERS_MAILBOX_CLIENT_H
#define THAW_JIT_HOST_TIERS_MAILBOX_CLIENT_H

#include "jit/host/rights.h"
#include "jit/host/tiers/tier_request.h"
#include "jit/protocol/mailbox.h"

/* How often a waiting host checks that the other side is alive. */
enum { LIVENESS_INTERVAL = 10 * MILLISECOND };

struct mailbox_client {
    struct mailbox *mailbox; /* NULL if it has no helper */
    int segment;
    pid_t pid;            /* 0 for a confined helper, which is the starter's child */
    struct rights rights; /* of the thread that started it, if it may serve again */
    uint32_t fork_generation;
    bool has_spare; /* its mailbox is the spare one of first_calls.c */
    uint64_t serial, collected;
    int64_t started;
};

/* Returns a number that no helper of this process has had. */
uint64_t next_helper_serial(void);

/* Returns a mailbox that no client has yet, or NULL. */
struct mailbox *map_mailbox(uint64_t capacity, int *segment);
void client_take_mailbox(struct mailbox_client *client, struct mailbox *mailbox, int segment, uint64_t capacity);
/* Closes the client's mailbox, and gives it a new one. Returns false if there is no shared memory. */
bool client_open(struct mailbox_client *client, uint64_t capacity, uint32_t niceness);
void client_close(struct mailbox_client *client);
bool client_is_open(struct mailbox_client *client);

/* Starts a helper with the calling thread's rights. */
bool client_start_helper(struct mailbox_client *client);
bool client_is_alive(const struct mailbox_client *client);
bool client_can_serve_again(struct mailbox_client *client, uint64_t capacity, const struct rights *rights);
/* The kernel removes a segment with its last user, so a helper must attach before the process ends. */
void client_await_attachment(struct mailbox_client *client);

/* Tells the helper that the mailbox holds a request of `size` bytes. */
void client_announce(struct mailbox_client *client, uint64_t size, const struct cache *cache);
/* Writes and announces a request that has been measured, and for which the mailbox has room. */
void client_write_request(struct mailbox_client *client, struct tier_request request);

bool client_has_answered(const struct mailbox_client *client);
/* These return the end of a sentence that says why a helper has gone without an answer. */
const char *helper_fate(bool has_begun);
const char *client_fate(const struct mailbox_client *client);
/* Returns NULL once the helper has answered, or else the end of such a sentence. */
const char *client_await_answer(struct mailbox_client *client);
void install_replies(const void *bytes, size_t size);
/* Installs the replies that are new. If their code `supersedes` other code, a collection may follow. */
void client_install_replies(struct mailbox_client *client, bool supersedes);

#endif
