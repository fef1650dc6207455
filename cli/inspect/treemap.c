#include "cli/inspect/treemap.h"

#include "base/error.h"
#include "cli/show.h"

#include <inttypes.h>
#include <stdio.h>

extern const char treemap_markup[], treemap_script[];

static void write_method(struct buffer *json, const struct census_method *method, bool hot) {
    struct buffer name = {0};
    show_symbol(&name, method->name);
    buffer_printf(json, "{\"name\":");
    show_json(json, shown(&name));
    buffer_printf(json, ",\"source\":");
    show_json(json, method->source);
    if (method->pin) {
        buffer_printf(json, ",\"pin_reason\":");
        show_json(json, pin_reason_text(method->pin));
    }
    buffer_printf(json, ",\"size\":%" PRIu32 ",\"heat\":\"%s\"}", method->size,
                  method->pin ? "pinned"
                  : hot       ? "hot"
                              : "cold");
    json->failed |= name.failed;
    buffer_free(&name);
}

/* treemap/page.js has the types. */
static void write_census(struct buffer *json, const char *path, const struct census *census, struct profile *profile,
                         const struct saving *saving) {
    buffer_printf(json, "{\"file\":");
    show_json(json, path);
    buffer_printf(json,
                  ",\"kind\":\"%s\",\"is_profiled\":%s,\"memory_before\":%" PRIu64 ",\"memory_after\":%" PRIu64
                  ",\"store_bytes\":%" PRIu64 ",\"file_saving\":%" PRId64 ",\"methods\":[",
                  census->kind, profile || saving->memory_after ? "true" : "false", saving->memory_before,
                  saving->memory_after, saving->store_size, saving->file_saving);
    FOR_EACH (const struct census_method, method, &census->methods) {
        buffer_printf(json, (const uint8_t *)method == census->methods.bytes ? "\n" : ",\n");
        write_method(json, method, is_hot(census, profile, method));
    }
    buffer_printf(json, "]}");
}

int print_treemap(const char *path, const struct census *census, struct profile *profile) {
    struct saving saving;
    struct buffer json = {0};
    int status = estimate_saving(census, profile, &saving);
    if (status)
        return status;
    write_census(&json, path, census, profile, &saving);
    if (!json.failed) {
        printf("%s<script id=\"census\" type=\"application/json\">", treemap_markup);
        /* Only a '<' can end a script element, and JSON has one only in a string. */
        FOR_EACH (const char, character, &json) {
            if (*character == '<')
                fputs("\\u003c", stdout);
            else
                putchar(*character);
        }
        printf("</script>\n<script>\n%s</script>\n</html>\n", treemap_script);
    }
    status = json.failed ? fail_out_of_memory() : 0;
    buffer_free(&json);
    return status;
}
