#include "cli/output.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "cli/command.h"
#include "cli/units.h"
#include "common/clock.h"

enum { REPLACEMENT = 0xFFFD, COLUMNS_MAX = 12, BAR_CELLS = 30, REDRAW_MS = 100 };

void *rj_must(void *allocated)
{
    if (allocated)
        return allocated;
    fflush(stdout);
    fputs("ramjet: out of memory\n", stderr);
    _exit(RJ_EXIT_FAILED);
}

/* Controls, line separators, and the marks that reorder text. */
static bool steers(uint32_t c)
{
    return c < ' ' || (c >= 0x7F && c < 0xA0) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

static bool is_broken(uint32_t character, rj_str bytes)
{
    return character == REPLACEMENT && !rj_str_equal(bytes, RJ_STR("\xEF\xBF\xBD"));
}

bool rj_is_utf8(rj_str text)
{
    for (size_t at = 0, from = 0; at < text.size; from = at) {
        uint32_t character = rj_str_next_char(text, &at);
        if (is_broken(character, (rj_str){text.data + from, at - from}))
            return false;
    }
    return true;
}

void rj_print_escaped(FILE *out, rj_str text)
{
    for (size_t at = 0, from = 0; at < text.size; from = at) {
        uint32_t c = rj_str_next_char(text, &at);
        if (c == '\\' || c == '\n' || c == '\t') {
            fputs(c == '\\' ? "\\\\" : c == '\n' ? "\\n" : "\\t", out);
            continue;
        }
        bool plain = !steers(c) && !is_broken(c, (rj_str){text.data + from, at - from});
        for (; from < at; from++) {
            if (plain)
                putc_unlocked(text.data[from], out);
            else
                fprintf(out, "\\x%02x", (unsigned char)text.data[from]);
        }
    }
}

void rj_print_line(FILE *out, const char *label, const char *text)
{
    rj_progress_clear();
    fflush(stdout); /* Keeps the order where both streams go to one place. */
    fprintf(out, "%s: ", label);
    rj_print_escaped(out, rj_str_of(text));
    fputc('\n', out);
}

rj_status rj_print_json_line(rj_buf *json, rj_error *err)
{
    if (json->failed)
        return rj_error_nomem(err);
    size_t printed = 0;
    for (size_t at = 0, from = 0; at < json->size; from = at) {
        uint32_t character = rj_str_next_char(rj_buf_str(json), &at);
        if (steers(character)) {
            fwrite(json->data + printed, 1, from - printed, stdout);
            printf("\\u%04" PRIx32, character);
            printed = at;
        }
    }
    fwrite(json->data + printed, 1, json->size - printed, stdout);
    putchar('\n');
    rj_buf_clear(json);
    return RJ_OK;
}

struct rj_text rj_size_text(int64_t bytes)
{
    struct rj_text out;
    double scaled = (double)bytes / 1024;
    const char *unit = "KMGTPE";
    for (; scaled >= 1024; unit++)
        scaled /= 1024;
    if (bytes < 1024)
        snprintf(out.text, sizeof out.text, "%" PRId64 " B", bytes);
    else
        snprintf(out.text, sizeof out.text, "%.1f %ciB", scaled, *unit);
    return out;
}

struct rj_text rj_time_text(int64_t wall_ms)
{
    struct rj_text out;
    time_t seconds = RJ_MAX(wall_ms, 0) / 1000;
    struct tm utc;
    size_t size = strftime(out.text, sizeof out.text, "%FT%T", gmtime_r(&seconds, &utc));
    snprintf(out.text + size, sizeof out.text - size, ".%03dZ", (int)(RJ_MAX(wall_ms, 0) % 1000));
    return out;
}

struct rj_text rj_local_time_text(int64_t wall_ms)
{
    struct rj_text out;
    struct tm local;
    localtime_r(&(time_t){RJ_MAX(wall_ms, 0) / RJ_SECOND_MS}, &local);
    strftime(out.text, sizeof out.text, "%F %T", &local);
    return out;
}

struct rj_text rj_duration_text(int64_t ms)
{
    static const struct {
        const char *name;
        int64_t ms;
    } units[] = {
        {"d", RJ_DAY_MS}, {"h", RJ_HOUR_MS}, {"m", RJ_MINUTE_MS}, {"s", RJ_SECOND_MS}, {"ms", 1}};
    struct rj_text out = {"0s"};
    char *end = out.text;
    for (size_t i = 0; i < RJ_COUNT(units); ms %= units[i++].ms) {
        if (ms >= units[i].ms)
            end = stpcpy(rj_put_int(end, ms / units[i].ms), units[i].name);
    }
    return out;
}

struct rj_text rj_int_text(int64_t value)
{
    struct rj_text out;
    *rj_put_int(out.text, value) = '\0';
    return out;
}

/* In a terminal's cells. Needs a locale with UTF-8. */
static size_t width_of(rj_str text)
{
    size_t width = 0;
    for (size_t at = 0; at < text.size;)
        width += (size_t)abs(wcwidth((wchar_t)rj_str_next_char(text, &at)));
    return width;
}

rj_status rj_print_table(const rj_buf *lines, const char *sides, rj_error *err)
{
    if (lines->failed)
        return rj_error_nomem(err);
    size_t widths[COLUMNS_MAX] = {0}, count = strlen(sides);
    RJ_ASSERT(count <= COLUMNS_MAX);
    setlocale(LC_CTYPE, "C.UTF-8");
    rj_str line, cell;
    for (rj_str rest = rj_buf_str(lines); rj_str_split(&rest, RJ_STR("\n"), &line);) {
        for (size_t i = 0; i < count && rj_str_split(&line, RJ_STR("\t"), &cell); i++)
            widths[i] = RJ_MAX(widths[i], width_of(cell));
    }
    for (rj_str rest = rj_buf_str(lines); rj_str_split(&rest, RJ_STR("\n"), &line) && line.size;) {
        int owed = 0; /* Blanks wait for a cell to follow, so that none ends a line. */
        for (size_t i = 0; i < count && rj_str_split(&line, RJ_STR("\t"), &cell); i++) {
            int spare = (int)(widths[i] - width_of(cell));
            printf("%*s%.*s", owed + (sides[i] == 'r' ? spare : 0), "", (int)cell.size, cell.data);
            owed = 2 + (sides[i] == 'r' ? 0 : spare);
        }
        putchar('\n');
    }
    return RJ_OK;
}

/* A process has one terminal, so this is the program's only state of its own. */
static int64_t bar_drawn_ms;

void rj_progress_show(void *unused, int64_t done_bytes, int64_t total_bytes)
{
    (void)unused;
    int64_t now_ms = rj_monotonic_ms();
    if (total_bytes <= 0 || now_ms - bar_drawn_ms < REDRAW_MS || !isatty(STDERR_FILENO))
        return;
    bar_drawn_ms = now_ms;
    double share = (double)RJ_MIN(done_bytes, total_bytes) / (double)total_bytes;
    char cells[BAR_CELLS + 1] = {0};
    for (int i = 0; i < BAR_CELLS; i++)
        cells[i] = i < share * BAR_CELLS ? '#' : '-';
    fprintf(stderr, "\r[%s] %3d%%  %s of %s\033[K", cells, (int)(100 * share),
            rj_size_text(done_bytes).text, rj_size_text(total_bytes).text);
}

void rj_progress_clear(void)
{
    if (bar_drawn_ms != 0)
        fputs("\r\033[K", stderr);
    bar_drawn_ms = 0;
}
