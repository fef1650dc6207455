#include "jit/compile/crossings.h"

#include "jit/compile/fences.h"
#include "jit/compile/handlers.h"

void prepare_crossings(const struct plan *plan) {
    const struct batch_units *units = &plan->units;
    if (!units->crossings.size)
        return;
    FOR_EACH (const struct crossing, crossing, &units->crossings) {
        uint32_t link = crossing->links.to;
        struct source *foreign = batch_units_source_of(units, &link);
        fence_call(crossing->call, batch_global(&foreign->batch, link));
    }
    FOR_EACH (const struct member, member, &plan->members)
        if (member->source->ir->is_foreign)
            fence_unwinding(batch_global(&member->source->batch, member->link));
    let_exceptions_through(units->sources->batch.module);
}
