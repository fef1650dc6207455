/* The socket on which this process listens, and who may use it. */
#ifndef THAW_CONTROL_ENDPOINT_H
#define THAW_CONTROL_ENDPOINT_H

#include <stdbool.h>
#include <sys/types.h>

/* The program may close any descriptor and get its number again, so each is checked before it is used. */
struct descriptor {
    int number; /* 0 for none: Thaw's lie above the standard streams */
    dev_t device;
    ino_t inode;
};

/* Moves a new descriptor out of the program's way. */
bool descriptor_take(int number, struct descriptor *out);
/* Clears the descriptor and returns false if the program has closed it. */
bool descriptor_is_open(struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);

/* `folder` is THAW_CONTROL_DIR, or NULL. Call it once. */
int endpoint_choose(const char *folder);

/* Listens, or does so again if the socket or its file has gone. Allocates nothing. */
int endpoint_open(struct descriptor *listener);
/* What endpoint_open() has made. */
struct socket_file {
    const char *path;
    ino_t inode;
    uid_t owner;
};
struct socket_file endpoint_file(void);
/* Removes the socket's file, unless this process inherited it through fork(). */
void endpoint_remove(void);

/* False if nobody is waiting. `is_allowed` tells whether the peer may be served. */
bool endpoint_accept(const struct descriptor *listener, struct descriptor *out, bool *is_allowed);

#endif
