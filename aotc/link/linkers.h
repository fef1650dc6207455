/* The system's linkers, and which of them can lay out a module. */
#ifndef THAW_AOTC_LINK_LINKERS_H
#define THAW_AOTC_LINK_LINKERS_H

#include "aotc/link/arguments.h"

/* These belong to Thaw's own LLVM, so they read and write the bitcode that it does. */
#define OWN_LLD LLVM_BINDIR "/ld.lld"
#define OWN_PLUGIN LLVM_BINDIR "/../lib/LLVMgold.so"

enum linker_kind { LINKER_GNU, LINKER_LLD, LINKER_GOLD, LINKER_MOLD };

enum linker_kind kind_of_linker(const char *linker);

enum { LINKER_CHOICE_LIMIT = 2 };

/* Lists the linkers to try for a module, best first, and returns their number. */
size_t choose_linkers(const char *wanted, const char *out[LINKER_CHOICE_LIMIT]);

/* As add_link_arguments(), for a linker that may stand in for the one that they were written for. */
void add_arguments_for(const char *linker, struct command *command, const struct link_arguments *arguments,
                       unsigned omitted);

#endif
