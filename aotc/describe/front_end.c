/*
 * The fingerprints are a last block of the bitstream, which LLVM skips since it does not know the id. The block's first
 * word holds ENTER_SUBBLOCK, the id and a width, and the second its length. It ends in their size and a mark, by which
 * they are found from the end.
 */
#include "aotc/describe/front_end.h"

#include "aotc/describe/headers.h"
#include "aotc/describe/layouts.h"
#include "base/error.h"
#include "base/file.h"
#include "format/fingerprint.h"

#include <string.h>
#include <sys/stat.h>

enum { BLOCK_START = 1 | 127 << 2 | 2 << 10, WORD = 4, BLOCK_END_SIZE = 2 * WORD, BLOCK_MARK = 0x46574854 /* THWF */ };
enum { STRING_TABLE = 23 }; /* the id of its block */

static size_t padded(size_t size) {
    return (size + WORD - 1) / WORD * WORD;
}

static void write_block(const struct buffer *fingerprints, struct buffer *out) {
    out->failed |= fingerprints->failed;
    buffer_append32(out, BLOCK_START);
    buffer_append32(out, (uint32_t)((padded(fingerprints->size) + BLOCK_END_SIZE) / WORD));
    buffer_append(out, fingerprints->bytes, fingerprints->size);
    buffer_extend(out, padded(fingerprints->size) - fingerprints->size);
    buffer_append32(out, (uint32_t)fingerprints->size);
    buffer_append32(out, BLOCK_MARK);
}

/* clang writes the bitcode in one piece, while the end of its text still waits in a buffer. The text never has the
 * magic number, which is not UTF-8, and the bitcode's last block is its table of strings. */
static void take_out_bitcode(struct buffer *printed, struct buffer *bitcode) {
    uint8_t *start = memmem(printed->bytes, printed->size, "BC\xc0\xde", WORD), *end = printed->bytes + printed->size;
    if (!start)
        return;
    struct reader blocks = reader_over(start + WORD, (size_t)(end - start - WORD));
    for (uint8_t id = 0; id != STRING_TABLE && !blocks.failed;) {
        id = (uint8_t)(read32(&blocks) >> 2);
        read_bytes(&blocks, (uint64_t)read32(&blocks) * WORD);
    }
    size_t rest = blocks.failed ? 0 : reader_left(&blocks), size = (size_t)(end - start) - rest;
    buffer_append(bitcode, start, size);
    memmove(start, start + size, rest + 1);
    printed->size -= size;
}

/* Call this before the real run, which then overwrites the dependency file and reports any errors. A pipe can be read
 * only once, so it goes without. */
static bool print_layouts_apart(const struct command *clang, const char *source, const struct buffer *input,
                                struct buffer *printed) {
    struct stat file;
    if (!input && (stat(source, &file) || !S_ISREG(file.st_mode)))
        return false;
    struct command copy = {0};
    struct buffer diagnostics = {0};
    int exit_status = 0;
    copy_for_layouts(clang, &copy);
    bool has_run = !command_capture(&copy, (struct streams){input, printed, &diagnostics}, &exit_status);
    command_free(&copy);
    buffer_free(&diagnostics);
    return has_run && !exit_status;
}

int run_describing(struct command *clang, const char *source, const char *file, struct streams streams,
                   int *exit_status) {
    struct buffer printed = {0}, fingerprints = {0}, block = {0}, *bitcode = file ? &block : streams.output;
    bool is_apart = may_print(clang), has_headers = false;
    bool has_layouts = !is_apart || print_layouts_apart(clang, source, streams.input, &printed);
    if (!is_apart) {
        ask_for_layouts(clang);
        streams.output = &printed;
    }
    buffer_extend(&fingerprints, 1);
    int status = capture_with_headers(clang, source, streams, exit_status, &fingerprints, &has_headers);
    if (!status && !*exit_status && printed.size) {
        if (!file && !is_apart)
            take_out_bitcode(&printed, bitcode);
        record_layouts((const char *)printed.bytes, &fingerprints);
    }
    if (!fingerprints.failed)
        fingerprints.bytes[0] = has_layouts && has_headers ? COVERS_SOURCE : 0;
    if (!status && !*exit_status)
        write_block(&fingerprints, bitcode);
    if (!status && bitcode->failed)
        status = fail_out_of_memory();
    if (!status && block.size)
        status = file_append(file, block.bytes, block.size);
    buffer_free(&printed);
    buffer_free(&fingerprints);
    buffer_free(&block);
    return status;
}

struct reader attached_fingerprints(const void *bitcode, size_t size) {
    const uint8_t *end = size < BLOCK_END_SIZE ? NULL : (const uint8_t *)bitcode + size - BLOCK_END_SIZE;
    if (!end || load32(end + WORD) != BLOCK_MARK || padded(load32(end)) > size - BLOCK_END_SIZE)
        return reader_over(bitcode, 0);
    return reader_over(end - padded(load32(end)), load32(end));
}
