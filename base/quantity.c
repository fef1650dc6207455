#include "base/quantity.h"

#include "base/bytes.h"

struct unit_name {
    const char *spellings; /* lower case, each followed by a space */
    uint64_t scale;
};

struct quantity {
    const struct unit_name *units;
    size_t unit_count;
    const char *advice;
};

static bool is_space(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

/* No-break spaces too, which come with a size that is copied from a page. */
static const char *skip_spaces(const char *text) {
    for (;;) {
        if (is_space(*text))
            text++;
        else if (text[0] == '\xc2' && text[1] == '\xa0')
            text += 2;
        else if (text[0] == '\xe2' && text[1] == '\x80' && text[2] == '\xaf')
            text += 3;
        else
            return text;
    }
}

/* Whether all that is left of `text` is one of the spellings, in any case. */
static bool is_spelled(const char *text, const char *spellings) {
    for (const char *spelling = spellings; *spelling; spelling++) {
        const char *at = text;
        for (; *spelling != ' ' && (*at | 0x20) == *spelling; spelling++)
            at++;
        if (*spelling == ' ' && !*skip_spaces(at))
            return true;
        while (*spelling != ' ')
            spelling++;
    }
    return false;
}

static const char *parse(const char *text, const struct quantity *quantity, uint64_t *out) {
    static const char too_large[] = "it is too large";
    uint64_t whole = 0, fraction = 0, divisor = 1;
    bool has_digit = false;
    for (text = skip_spaces(text); is_digit(*text); text++, has_digit = true)
        if (__builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *text - '0', &whole))
            return too_large;
    if (*text == ',')
        return "a comma could separate thousands or decimals; leave it out, or use a point";
    if (*text == '.')
        for (text++; is_digit(*text); text++, has_digit = true)
            if (divisor < 1000000) {
                fraction = 10 * fraction + (uint64_t)(*text - '0');
                divisor *= 10;
            }

    for (size_t i = 0; has_digit && i < quantity->unit_count; i++) {
        uint64_t scale = quantity->units[i].scale;
        if (!is_spelled(skip_spaces(text), quantity->units[i].spellings))
            continue;
        if (scale == 1 && fraction)
            break;
        if (__builtin_mul_overflow(whole, scale, &whole) ||
            __builtin_add_overflow(whole, fraction * scale / divisor, &whole))
            return too_large;
        *out = whole;
        return NULL;
    }
    return quantity->advice;
}

const char *parse_size(const char *text, uint64_t *bytes) {
    static const struct unit_name units[] = {{" b byte bytes ", 1},
                                             {"k kb ki kib ", 1 << 10},
                                             {"m mb mi mib ", 1 << 20},
                                             {"g gb gi gib ", 1 << 30},
                                             {"t tb ti tib ", UINT64_C(1) << 40}};
    static const struct quantity size = {units, COUNT_OF(units), "it is not a size; write one like 4096, 320K or 1.5M"};
    return parse(text, &size, bytes);
}

const char *parse_switch(const char *text, bool *is_on) {
    text = skip_spaces(text);
    bool says_on = is_spelled(text, "1 on yes true ");
    if (!says_on && !is_spelled(text, "0 off no false "))
        return "it must be 1 or 0, on or off, yes or no, or true or false";
    *is_on = says_on;
    return NULL;
}

const char *parse_count(const char *text, uint64_t *count) {
    static const struct unit_name units[] = {{" ", 1}};
    static const struct quantity number = {units, COUNT_OF(units), "it is not a whole number; write one like 20"};
    return parse(text, &number, count);
}

const char *parse_duration(const char *text, uint64_t *nanoseconds) {
#define SECOND UINT64_C(1000000000)
    static const struct unit_name units[] = {{" s sec secs second seconds ", SECOND},
                                             {"ms msec ", SECOND / 1000},
                                             {"m min mins minute minutes ", 60 * SECOND},
                                             {"h hour hours ", 3600 * SECOND}};
    static const struct quantity duration = {units, COUNT_OF(units),
                                             "it is not a duration; write seconds, like 30 or 0.5, or 250ms or 5min"};
    return parse(text, &duration, nanoseconds);
}
