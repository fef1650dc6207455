/* `thaw top` on a terminal. Every frame is drawn whole, at the window's size, and ncurses sends the change. */
#define NCURSES_WIDECHAR 1

#include "base/clock.h"
#include "base/diagnostics.h"
#include "base/error.h"
#include "cli/remote/watch_tree.h"
#include "cli/show.h"

#include <curses.h>
#include <inttypes.h>
#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum colour { PLAIN, GREEN, YELLOW, BLUE, CYAN, MAGENTA, RED };
enum { GRAPH_COLUMN = 24, ESCAPE = 27, FILTER_LIMIT = 64, LEAST_LIST_ROWS = 3, NARROW = 64 };

struct screen {
    struct watch_tree *tree;
    const struct watch *watch; /* the one that is shown */
    bool is_utf8, is_typing, has_quit;
    char filter[FILTER_LIMIT];
    long first_row, page; /* of the list */
    int y, x;             /* where the next text goes */
};

/* Cuts the text off at the window's edge. It is valid UTF-8, since show.h made it. */
static void put(struct screen *screen, attr_t attributes, const char *text) {
    attrset(attributes);
    for (mbstate_t state = {0}; *text && screen->y < LINES;) {
        wchar_t character[2] = {0};
        size_t size = mbrtowc(character, text, strnlen(text, MB_CUR_MAX), &state);
        int width = size > MB_CUR_MAX ? -1 : wcwidth(*character);
        if (width < 0) {
            state = (mbstate_t){0};
            *character = '?';
            width = 1;
            size = 1;
        }
        if (screen->x + width > COLS)
            break;
        mvaddwstr(screen->y, screen->x, character);
        screen->x += width;
        text += size;
    }
}

static void pad(struct screen *screen, attr_t attributes, int column) {
    while (screen->x < column && screen->x < COLS && screen->y < LINES)
        put(screen, attributes, " ");
}

static void end_line(struct screen *screen) {
    screen->y++;
    screen->x = 0;
}

/* In a low window, the lines above the list make way for it. */
static bool has_room(const struct screen *screen) {
    return LINES - screen->y > LEAST_LIST_ROWS + 2;
}

/* ---- The process ---- */

static void put_label(struct screen *screen, const char *label, const char *value) {
    put(screen, A_NORMAL, label);
    pad(screen, A_NORMAL, GRAPH_COLUMN - 2 - (int)strlen(value));
    put(screen, A_BOLD, value);
    pad(screen, A_NORMAL, GRAPH_COLUMN);
}

static int graph_width(void) {
    int width = COLS - GRAPH_COLUMN - (COLS < NARROW ? 0 : 22);
    return width < HISTORY_LENGTH ? width : HISTORY_LENGTH;
}

static void draw_size(struct screen *screen, const char *label, uint64_t size, uint64_t scale, enum colour colour,
                      const char *remark) {
    if (!has_room(screen))
        return;
    put_label(screen, label, size ? size_text(size).text : "none");
    int width = graph_width();
    for (int i = 0; i < width; i++) {
        bool is_full = (double)i * (double)scale < (double)size * width;
        put(screen, is_full ? COLOR_PAIR(colour) : A_DIM,
            is_full ? (screen->is_utf8 ? "■" : "#") : (screen->is_utf8 ? "·" : "."));
    }
    put(screen, A_NORMAL, "  ");
    put(screen, A_NORMAL, remark);
    end_line(screen);
}

static void draw_rate(struct screen *screen, const char *label, const struct rate *rate, enum colour colour) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
    static const char *const letters[] = {"_", ".", "-", "=", "+", "*", "#"};
    if (!has_room(screen))
        return;
    char text[64];
    snprintf(text, sizeof text, "%.0f/s", latest(rate));
    put_label(screen, label, text);
    size_t steps = COUNT_OF(blocks) - 2;
    double highest = 1;
    for (int i = HISTORY_LENGTH - graph_width(); i < HISTORY_LENGTH; i++)
        highest = rate->history[i] > highest ? rate->history[i] : highest;
    for (int i = HISTORY_LENGTH - graph_width(); i < HISTORY_LENGTH; i++) {
        size_t level = rate->history[i] > 0 ? 1 + (size_t)(rate->history[i] / highest * (double)steps) : 0;
        put(screen, level ? COLOR_PAIR(colour) : A_DIM, (screen->is_utf8 ? blocks : letters)[level]);
    }
    snprintf(text, sizeof text, "  %" PRIu64 " in all", rate->total);
    put(screen, A_NORMAL, text);
    end_line(screen);
}

static void draw_process(struct screen *screen) {
    const struct watch *watch = screen->watch;
    struct buffer text = {0};
    format_summary(watch, &text);
    put(screen, A_BOLD, shown(&text));
    end_line(screen);

    uint64_t resident = control_counter(&watch->status, "resident_bytes");
    uint64_t budget = control_counter(&watch->status, "budget_bytes");
    uint64_t stored = control_counter(&watch->status, "stored_bytes");
    uint64_t mapped = control_counter(&watch->status, "mapped_bytes");
    uint64_t held = control_counter(&watch->status, "private_bytes");
    uint64_t scale = resident > budget ? resident : budget;
    scale = scale > stored ? scale : stored;
    scale = scale > mapped ? scale : mapped;
    scale = scale > held ? scale : held;
    text.size = 0;
    buffer_printf(&text, "peak %s", size_text(control_counter(&watch->status, "peak_resident_bytes")).text);
    draw_size(screen, "resident", resident, scale, budget && resident > budget ? RED : GREEN, shown(&text));
    draw_size(screen, "budget", budget, scale, CYAN, "");
    draw_size(screen, "compressed", stored, scale, BLUE, "");
    if (mapped)
        draw_size(screen, "mapped", mapped, scale, MAGENTA, "paged by the kernel");
    draw_size(screen, "private", held, scale, YELLOW, "all that Thaw holds");
    draw_rate(screen, "page-ins", &watch->page_ins, GREEN);
    draw_rate(screen, "evictions", &watch->evictions, YELLOW);
    buffer_free(&text);

    struct reader reasons = reader_over(watch->reasons.bytes, watch->reasons.size);
    for (const char *label = "kept"; has_room(screen) && (*label || reader_left(&reasons)); label = "") {
        put(screen, A_NORMAL, label);
        pad(screen, A_NORMAL, 12);
        if (reader_left(&reasons))
            put(screen, COLOR_PAIR(YELLOW), read_string(&reasons));
        else
            put(screen, A_DIM, budget ? "nothing but what is in use" : "there is no budget; t trims");
        end_line(screen);
    }
    if (watch->failed_compiles && has_room(screen)) {
        format_failed_compiles(watch, &text);
        put(screen, A_NORMAL, "failed");
        pad(screen, A_NORMAL, 12);
        put(screen, COLOR_PAIR(RED), shown(&text));
        end_line(screen);
        buffer_free(&text);
    }
    if (has_room(screen))
        end_line(screen);
}

/* The processes take at most half of the lines that are left. */
static void draw_processes(struct screen *screen) {
    const struct group *group = &screen->tree->group;
    size_t count = group_size(group), room = (size_t)(has_room(screen) ? (LINES - screen->y) / 2 - 2 : 0);
    struct buffer line = {0};
    for (size_t i = 0; room && i <= count && i <= room; i++) {
        line.size = 0;
        if (i == room && count > room)
            buffer_printf(&line, "%8s and %zu more", "", count - room + 1);
        else
            format_process(i ? BUFFER_ITEMS(&group->members, struct member)[i - 1].state : NULL, &line);
        put(screen, i ? A_NORMAL : A_REVERSE, shown(&line));
        pad(screen, A_REVERSE, i ? 0 : COLS);
        end_line(screen);
    }
    if (room)
        end_line(screen);
    buffer_free(&line);
}

/* ---- The methods ---- */

static attr_t look_of(const struct control_method *method) {
    static const struct {
        const char *state;
        enum colour colour;
    } looks[] = {{"resident", GREEN}, {"cold", YELLOW}, {"evicted", BLUE}, {"mapped", MAGENTA}, {"pinned", CYAN}};
    for (size_t i = 0; i < COUNT_OF(looks); i++)
        if (!strcmp(method->state, looks[i].state))
            return COLOR_PAIR(looks[i].colour);
    return A_NORMAL;
}

/* A narrow window leaves out the two counts, unless the list is sorted by one. `row` is NULL for the heading. */
static void draw_row(struct screen *screen, const struct row *row) {
    const struct watch *watch = screen->watch;
    struct buffer line = {0};
    format_row(watch, row, &line);
    for (enum column column = 0; column < COLUMN_COUNT && !line.failed; column++) {
        if (COLS < NARROW && column != watch->order && (column == BY_PAGE_INS || column == BY_EVICTIONS))
            continue;
        const char *start = shown(&line) + (column ? column_end(column - 1) : 0);
        char *cell =
            strndup(start, column == BY_NAME ? line.size : (size_t)(shown(&line) + column_end(column) - start));
        attr_t heading = column == watch->order ? A_REVERSE | A_BOLD | COLOR_PAIR(CYAN) : A_REVERSE;
        put(screen, !row ? heading : column == BY_STATE ? look_of(&row->method) : A_NORMAL, cell ? cell : "");
        free(cell);
    }
    if (!row)
        pad(screen, A_REVERSE, COLS);
    end_line(screen);
    buffer_free(&line);
}

static bool is_listed(const struct screen *screen, const struct row *row) {
    return strcasestr(row_name(screen->watch, row), screen->filter);
}

static void draw_methods(struct screen *screen) {
    draw_row(screen, NULL);
    long count = 0, index = 0;
    FOR_EACH (const struct row, row, &screen->watch->rows)
        count += is_listed(screen, row);
    screen->page = LINES - screen->y - (LINES > LEAST_LIST_ROWS + 2);
    if (screen->first_row > count - screen->page)
        screen->first_row = count - screen->page;
    if (screen->first_row < 0)
        screen->first_row = 0;
    FOR_EACH (const struct row, row, &screen->watch->rows) {
        if (!is_listed(screen, row))
            continue;
        if (index >= screen->first_row && index < screen->first_row + screen->page)
            draw_row(screen, row);
        index++;
    }
}

static void draw_keys(struct screen *screen) {
    static const char *const keys[][2] = {
        {"q", " quit  "}, {"< >", " sort  "}, {"r", " reverse  "}, {"t", " trim  "}, {"/", " filter  "}};
    screen->y = LINES - 1;
    for (size_t i = 0; !screen->is_typing && i < COUNT_OF(keys); i++) {
        put(screen, A_BOLD, keys[i][0]);
        put(screen, A_DIM, keys[i][1]);
    }
    if (!screen->is_typing && screen->tree->group.is_tree) {
        put(screen, A_BOLD, "tab");
        put(screen, A_DIM, " process  ");
    }
    put(screen, A_BOLD, screen->is_typing ? "filter: " : "");
    put(screen, COLOR_PAIR(CYAN), screen->filter);
    put(screen, A_REVERSE, screen->is_typing ? " " : "");
}

static void draw(struct screen *screen) {
    erase();
    screen->y = screen->x = 0;
    screen->watch = watch_tree_view(screen->tree);
    draw_process(screen);
    if (!screen->watch->pid)
        draw_processes(screen);
    draw_methods(screen);
    if (LINES > LEAST_LIST_ROWS + 2)
        draw_keys(screen);
    refresh();
}

/* ---- Keys ---- */

static void type(struct screen *screen, int key) {
    size_t length = strlen(screen->filter);
    if (key == ESCAPE)
        length = 0;
    else if (key == KEY_BACKSPACE || key == '\b' || key == 0x7f)
        length -= length != 0;
    else if (key >= ' ' && key < 0x7f && length + 1 < sizeof screen->filter)
        screen->filter[length++] = (char)key;
    screen->filter[length] = 0;
    screen->is_typing = key != ESCAPE && key != '\n' && key != KEY_ENTER;
    screen->first_row = 0;
}

static void reorder(struct screen *screen, int step, bool is_reversed) {
    screen->tree->order = (screen->tree->order + (unsigned)(COLUMN_COUNT + step)) % COLUMN_COUNT;
    screen->tree->is_reversed = is_reversed;
    screen->first_row = 0;
}

static int press(struct screen *screen, int key) {
    long all = (long)BUFFER_COUNT(&screen->watch->rows, struct row);
    const struct {
        int key;
        long rows;
    } scrolls[] = {{KEY_UP, -1},     {KEY_DOWN, 1}, {KEY_PPAGE, -screen->page}, {KEY_NPAGE, screen->page},
                   {KEY_HOME, -all}, {KEY_END, all}};
    for (size_t i = 0; i < COUNT_OF(scrolls); i++)
        screen->first_row += key == scrolls[i].key ? scrolls[i].rows : 0;
    if (key == KEY_LEFT || key == '<' || key == KEY_RIGHT || key == '>')
        reorder(screen, key == KEY_LEFT || key == '<' ? -1 : 1, false);
    else if (key == 'r')
        reorder(screen, 0, !screen->tree->is_reversed);
    else if (key == '\t' || key == KEY_BTAB)
        watch_tree_choose_next(screen->tree, key == KEY_BTAB);
    else if (key == ESCAPE)
        type(screen, key);
    screen->is_typing = key == '/';
    screen->has_quit = key == 'q';
    return key == 't' ? watch_tree_trim(screen->tree) : 0;
}

/* A process with very many methods is not kept busy listing them. */
static double next_sample(const struct watch_tree *tree, double interval) {
    double pause = 2 * tree->sample_took < LONGEST_PAUSE_SECONDS ? 2 * tree->sample_took : LONGEST_PAUSE_SECONDS;
    return tree->sampled_at + (tree->sample_took + pause > interval ? tree->sample_took + pause : interval);
}

static int run(struct screen *screen, double interval) {
    struct watch_tree *tree = screen->tree;
    int status = 0;
    while (!status && !screen->has_quit) {
        draw(screen);
        double left = next_sample(tree, interval) - seconds_now();
        timeout(left > 0 ? (int)(left * 1000) + 1 : 0);
        int key = getch();
        if (key != ERR && screen->is_typing)
            type(screen, key);
        else if (key != ERR)
            status = press(screen, key);
        screen->has_quit |= !isatty(STDIN_FILENO); /* it has hung up */
        if (!status && seconds_now() >= next_sample(tree, interval))
            status = watch_tree_sample(tree, true);
    }
    return status;
}

int show_on_screen(struct watch_tree *tree, double interval) {
    static const short colours[] = {-1, COLOR_GREEN, COLOR_YELLOW, COLOR_BLUE, COLOR_CYAN, COLOR_MAGENTA, COLOR_RED};
    if (watch_tree_sample(tree, true))
        return report_failure("%s", last_failure());
    setlocale(LC_CTYPE, "");
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal)
        return report_failure("this terminal is unknown; set TERM, or give -n or --json for one sample");
    cbreak();
    noecho();
    keypad(stdscr, true);
    curs_set(0);
    set_escdelay(50);
    const char *no_colour = getenv("NO_COLOR");
    if (!(no_colour && *no_colour) && start_color() == OK && use_default_colors() == OK)
        for (size_t i = 1; i < COUNT_OF(colours); i++)
            init_pair((short)i, colours[i], -1);
    int status = run(&(struct screen){.tree = tree, .is_utf8 = !strcmp(nl_langinfo(CODESET), "UTF-8")}, interval);
    endwin();
    delscreen(terminal);
    if (!group_size(&tree->group) && tree->group.is_tree)
        puts("All the processes have ended.");
    else if (!group_size(&tree->group))
        printf("Process %d has ended.\n", *BUFFER_ITEMS(&tree->group.named, pid_t));
    else if (status)
        return report_failure("%s", last_failure());
    return finish_output();
}
