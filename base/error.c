#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static char no_memory[] = "out of memory";
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t key;
static int key_error;

static void discard(void *message) {
    if (message != no_memory)
        free(message);
}

static void create_key(void) {
    key_error = pthread_key_create(&key, discard);
}

void set_failure(const char *format, ...) {
    int saved_errno = errno;
    char *message;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&message, format, arguments) < 0)
        message = no_memory;
    va_end(arguments);

    pthread_once(&once, create_key);
    void *previous = key_error ? NULL : pthread_getspecific(key);
    discard(key_error || pthread_setspecific(key, message) ? message : previous);
    errno = saved_errno;
}

const char *last_failure(void) {
    pthread_once(&once, create_key);
    if (key_error)
        return "no details: the process has run out of pthread keys";
    const char *message = pthread_getspecific(key);
    return message ? message : "";
}
