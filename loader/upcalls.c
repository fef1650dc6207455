/* What the upcalls do for a host that calls from its .preinit_array, when no method has tiers yet. */
#include "loader/upcalls.h"

static int prepare_nothing(const void *stub, unsigned needs) {
    (void)stub, (void)needs;
    return 0;
}

static void describe_nothing(const void *stub, thaw_method_info *info) {
    (void)stub, (void)info;
}

struct upcalls upcalls = {.prepare_method = prepare_nothing, .describe_method = describe_nothing};
