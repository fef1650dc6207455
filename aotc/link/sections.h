/* Writes an ELF file anew with other sections that are not loaded. What is loaded keeps its place in the file. */
#ifndef THAW_AOTC_LINK_SECTIONS_H
#define THAW_AOTC_LINK_SECTIONS_H

#include "base/buffer.h"
#include "format/image.h"

struct contents {
    const uint8_t *bytes;
    size_t size;
};

/* Empty if `section` is NULL. */
struct contents section_contents(const struct image *image, const Elf64_Shdr *section);

struct section_editor {
    const struct image *image;
    struct section_edit *edits; /* one for each section */
    Elf64_Shdr added;
    struct buffer added_contents;
};

/* Close it also after a failure. */
int editor_open(const struct image *image, struct section_editor *out);
void editor_close(struct section_editor *editor);

/* Does nothing if `section` is NULL or loaded. */
void editor_drop(struct section_editor *editor, const Elf64_Shdr *section);

/* Returns the sh_name for a name. The file can get one that it lacks. */
uint32_t editor_name(struct section_editor *editor, const char *name);

/* These return an empty buffer for the section's new contents. One section can be added. */
struct buffer *editor_replace(struct section_editor *editor, const Elf64_Shdr *section);
struct buffer *editor_add(struct section_editor *editor, const char *name, uint64_t alignment);

/* `out` begins with room for the image's first `fixed` bytes, and goes on with any other loaded contents. Completes it.
 * The image is of no use afterwards. */
int editor_finish(struct section_editor *editor, size_t fixed, struct buffer *out);

/* The same with all loaded contents as they are, into an empty `out`. */
int editor_write(struct section_editor *editor, struct buffer *out);

void pad_to(struct buffer *out, uint64_t alignment);

/* Returns the section's bytes, which past the contents are `filler`; NULL if memory ran out. */
uint8_t *append_section(struct buffer *out, Elf64_Shdr *section, struct contents contents, int filler);

#endif
