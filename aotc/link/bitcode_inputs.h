/* Finds the bitcode among a linker's inputs: in files, in archives, and in the libraries that -l names. */
#ifndef THAW_AOTC_LINK_BITCODE_INPUTS_H
#define THAW_AOTC_LINK_BITCODE_INPUTS_H

#include "aotc/link/arguments.h"

/* An object or a file of bitcode, on its own or in an archive. */
struct member {
    struct reader name, contents;
    struct reader bitcode; /* all the contents, a section of a fat object, or nothing */
    bool is_prepared;      /* its bitcode is from thaw-cc -flto */
};

/* An input that is or holds bitcode. */
struct bitcode_input {
    struct link_argument *argument;
    char *path;
    bool is_archive;
    struct buffer members;  /* of struct member */
    struct buffer mappings; /* of struct reader: the files that those point into */
};

/* Appends a struct bitcode_input for each, in the order of the command line. A file that cannot be read is left for the
 * linker to report. Free `inputs` also after a failure. */
int find_bitcode_inputs(struct link_arguments *arguments, bool takes_fat, struct buffer *inputs);
void free_bitcode_inputs(struct buffer *inputs);

#endif
