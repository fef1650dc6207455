/* What the verbs that talk to a running process share. Functions that return int report, and give an exit status. */
#ifndef THAW_CLI_REMOTE_REMOTE_H
#define THAW_CLI_REMOTE_REMOTE_H

#include "format/control.h"

struct remote {
    pid_t pid;
    int socket;
    int passed; /* a descriptor that goes with the next request, or 0 */
    struct buffer reply;
    bool is_quiet; /* what the process says, or fails to, is left in last_failure() and not printed */
    bool has_ended;
};

/* These read a PID, which may be missing, and the value of --duration. */
int read_pid(const char *verb, const char *text, pid_t *out);
int read_positive_duration(const char *verb, const char *text, uint64_t *nanoseconds);

/* Connects if the process is listening for this user now. Reports nothing, and leaves nothing to close if false. */
bool remote_try(pid_t pid, struct remote *out);
/* For `verb`'s messages. Close `out` also after a failure. */
int remote_open(const char *verb, const char *pid, struct remote *out);
void remote_close(struct remote *remote);
/* After the connection was closed, by the program or because this command was suspended. Reports nothing. */
bool remote_reconnect(struct remote *remote);

/* Ends, sends and frees `request`. `out` borrows from the remote until the next request. */
int remote_ask(struct remote *remote, struct buffer *request, enum request_kind kind, struct reader *out);
/* The same for a request with no items. */
int remote_ask_simply(struct remote *remote, enum request_kind kind, bool flag, struct reader *out);
/* Fails if the reader has. */
int remote_check(const struct remote *remote, const struct reader *reader);

/* Prints a reply's lines, and its warnings to standard error. Returns how many were no warnings. */
size_t print_lines(struct reader *reader);

/* The process's resident set; 0 if it is not known. */
uint64_t remote_resident_bytes(const struct remote *remote);
bool remote_is_ptraced(const struct remote *remote);
/* Whether the process has mapped a file whose path holds `text`. */
bool process_maps(pid_t pid, const char *text);

/* Appends to `out` what keeps the process from freeing code, each reason with its NUL. */
void explain_keeping(const struct control_status *status, struct buffer *out);

#endif
