/* The host's end of the relay (jit/protocol/relay.h). Under the lock of first calls, and without the tiers' lock. */
#ifndef THAW_JIT_HOST_TIERS_RELAY_CLIENT_H
#define THAW_JIT_HOST_TIERS_RELAY_CLIENT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum relay_outcome {
    RELAY_DONE,
    RELAY_DISTURBED, /* the line was closed, or another process used it; that says nothing of the request */
    RELAY_FAILED,    /* the helper or the starter has gone, or never came */
};

/* Whether this process's last helper is still on its line. */
bool relay_has_helper(void);

/* Waits for a line, and sees that it has a helper which has served only this process. `*serial` tells helpers apart. */
enum relay_outcome relay_claim(uint64_t *serial);

/* After any outcome but RELAY_DONE, the line is no longer claimed, and what was received is not to be trusted. */
enum relay_outcome relay_send(const void *bytes, size_t size);
enum relay_outcome relay_receive(void *bytes, size_t size);

/* Lets others have the line. Unless the process `keeps_helper`, its next claim gets a new one. */
void relay_release(bool keeps_helper);

#endif
