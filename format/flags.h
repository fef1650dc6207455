/* The words of a cc command line, and the one rule by which each flag takes effect, draws a warning or is refused. */
#ifndef THAW_FORMAT_FLAGS_H
#define THAW_FORMAT_FLAGS_H

#include "base/buffer.h"

/* Whether the next word is this flag's value. */
bool flag_takes_value(const char *word);

/* Whether a word that starts with a dash looks like a flag of cc's, be it refused or not. */
bool is_cc_flag(const char *word);

/* As clang's -x spells it; NULL unless the name is that of a C or C++ file. */
const char *source_language(const char *name);

/* For text whose name tells nothing: "ir" if it starts as only IR can, and otherwise "c". */
const char *guess_language(const char *text, size_t size);

/* Bits of a set. */
enum input_kind {
    INPUT_OBJECT = 1, /* or a library */
    INPUT_IR = 2,
    INPUT_C = 4,
    INPUT_CXX = 8,
    INPUT_SOURCE = INPUT_C | INPUT_CXX,
    INPUT_ANY = INPUT_OBJECT | INPUT_IR | INPUT_SOURCE,
};

/* What a text file holds. `language` is the value of the -x that applies to it, or NULL. */
enum input_kind input_kind_of(const char *name, const char *language);

/* The command that was given the flags. Bits of a set. */
enum flag_taker {
    TAKER_COMPILE = 1, /* thaw compile */
    TAKER_LOAD = 2,    /* thaw run, and the `arguments` of a load */
    TAKER_CC = 4,      /* thaw-cc, where clang's own driver judges all but the flags that Thaw's back end lacks */
};

/*
 * Fails at the first flag that is refused, given this set of inputs. `words` may include files, and ends in NULL.
 * Unless `warnings` is NULL, it gets a line that starts with `name` for each flag that is taken and has no effect.
 */
int check_flags(enum flag_taker taker, const char *const *words, unsigned inputs, const char *name,
                struct buffer *warnings);

#endif
