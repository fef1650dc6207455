/* Merges the profiles of a method's generations, so that its code suits every workload that it has met. */
#ifndef THAW_JIT_HELPER_MERGING_H
#define THAW_JIT_HELPER_MERGING_H

#include "jit/helper/task.h"

/* Call it once the task has taken its measurements. Without memory, a method keeps only its latest profile. */
void merge_profiles(struct task *task);

#endif
