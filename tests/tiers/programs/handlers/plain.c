/* C whose IR says that nothing unwinds. */
#include "shared.h"

int call_from_c(void (*function)(int), int how) {
    function(how);
    return cleanups;
}

int c_caller(int how) {
    int result = with_destructor(how & 1);
    misbehave(how & 2);
    return result + 1;
}

int c_writer(FILE *stream, int how) {
    fflush(stream);
    return with_destructor(how) + 1;
}
