/* What the verbs that talk to a running process share. Functions that return int report, and give an exit status. */
#ifndef THAW_CLI_REMOTE_REMOTE_H
#define THAW_CLI_REMOTE_REMOTE_H

#include "format/control.h"

/* A process that has just started, forked or closed its descriptors listens again within one tick of its server. */
enum { CONNECT_ATTEMPTS = 30, CONNECT_PAUSE_MILLISECONDS = 50, REPLY_PATIENCE_SECONDS = 60 };

struct remote {
    pid_t pid;
    int socket;
    int passed; /* a descriptor that goes with the next request, or 0 */
    struct buffer reply;
    bool is_quiet; /* what the process says, or fails to, is left in last_failure() and not printed */
    bool has_ended;
    int refusal; /* the status of the latest reply */
};

/* These read a PID, which may be missing, and the value of --duration. */
int read_pid(const char *verb, const char *text, pid_t *out);
int read_positive_duration(const char *verb, const char *text, uint64_t *nanoseconds);

/* Connects if the process is listening for this user now. Reports nothing, and leaves nothing to close if false. */
bool remote_try(pid_t pid, struct remote *out);
/* Gives a process that may be about to listen some time. Reports nothing: a result other than 0 is for the next. */
int remote_connect(struct remote *remote);
int remote_report_unreachable(const struct remote *remote, int error);
/* Each connection takes a descriptor. */
void allow_many_remotes(void);
void remote_close(struct remote *remote);
/* After the connection was closed, by the program or because this command was suspended. Reports nothing. */
bool remote_reconnect(struct remote *remote);

/* Ends, sends and frees `request`. `out` borrows from the remote until the next request. */
int remote_ask(struct remote *remote, struct buffer *request, enum request_kind kind, struct reader *out);
/* Its two halves, for a request that has been ended. */
int remote_send(struct remote *remote, const struct buffer *request);
int remote_receive(struct remote *remote, struct reader *out);
/* `error` is an errno value. */
int remote_report_silence(struct remote *remote, int error);
/* As remote_ask(), for a request with no items. */
int remote_ask_simply(struct remote *remote, enum request_kind kind, bool flag, struct reader *out);
/* Fails if the reader has. */
int remote_check(const struct remote *remote, const struct reader *reader);

/* The process's resident set; 0 if it is not known. */
uint64_t remote_resident_bytes(const struct remote *remote);
/* The same with each page divided among the processes that share it, so that it can be summed. */
uint64_t remote_proportional_bytes(const struct remote *remote);
bool remote_is_ptraced(const struct remote *remote);
/* Whether the process has mapped a file whose path holds `text`. */
bool process_maps(pid_t pid, const char *text);

/* Appends to `out` what keeps the process from freeing code, each reason with its NUL. */
void explain_keeping(const struct control_status *status, struct buffer *out);

#endif
