/* The starter's side of the relay (jit/protocol/relay.h). */
#ifndef THAW_JIT_HELPER_RELAY_LINES_H
#define THAW_JIT_HELPER_RELAY_LINES_H

#include "jit/protocol/relay.h"

/* Gives a thread to each line that a host has claimed, unless it has one. Call it from one thread only. */
void attend_to_lines(char *helper, struct relay_requests *requests, struct relay_records *records);

#endif
