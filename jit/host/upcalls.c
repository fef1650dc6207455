/* Connects the JIT to the loader when libthaw starts. */
#include "jit/host/upcalls.h"

__attribute__((constructor(UPCALLS_PRIORITY))) static void fill_in_upcalls(void) {
    upcalls.compile = compile_for_load;
    upcalls.should_merge = should_merge_inputs;
    upcalls.configure_jit = tiering_configure;
    upcalls.has_tiers = tiering_is_on;
    upcalls.enrol = tiering_enrol;
    upcalls.withdraw = tiering_withdraw;
    upcalls.compile_missed = tiering_miss;
    upcalls.prepare_method = tiering_prepare;
    upcalls.describe_method = tiering_describe;
}
