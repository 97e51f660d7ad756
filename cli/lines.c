#include "cli/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "cli/output.h"

enum { READ_BYTES = 256 << 10, MARK_AND_CR_BYTES = 4 };

static rj_status read_more(struct rj_lines *lines, bool may_wait, rj_error *err)
{
    if (poll(&(struct pollfd){.fd = lines->fd, .events = POLLIN}, 1, may_wait ? -1 : 0) == 0)
        return RJ_EAGAIN;
    rj_buf_drop(&lines->buffer, lines->taken);
    lines->taken = 0;
    char *room = rj_must(rj_buf_reserve(&lines->buffer, READ_BYTES));
    ssize_t count = read(lines->fd, room, READ_BYTES);
    if (count < 0) {
        rj_error_format_errno(err, errno, "standard input cannot be read");
        return RJ_EIO;
    }
    lines->buffer.size += (size_t)count;
    lines->ended = count == 0;
    return RJ_OK;
}

static rj_status trim(const struct rj_lines *lines, rj_str *line, rj_error *err)
{
    if (lines->number == 1 && (rj_str_starts_with(*line, RJ_STR("\xFF\xFE")) ||
                               rj_str_starts_with(*line, RJ_STR("\xFE\xFF"))))
        return rj_error_set(err, RJ_EINVAL,
                            "the input is UTF-16; pass it through \"iconv -f UTF-16 -t UTF-8\"");
    if (lines->number == 1)
        *line = rj_str_skip_bom(*line);
    if (line->size > 0 && line->data[line->size - 1] == '\r')
        line->size--;
    if (line->size > lines->line_max_bytes)
        return rj_error_set(err, RJ_ETOOBIG,
                            "line %" PRId64 " is longer than a message may be, %s (maxMessageSize)",
                            lines->number, rj_size_text((int64_t)lines->line_max_bytes).text);
    return RJ_OK;
}

rj_status rj_lines_next(struct rj_lines *lines, bool may_wait, rj_str *line, rj_error *err)
{
    for (;;) {
        size_t left = lines->buffer.size - lines->taken;
        const char *start = left > 0 ? lines->buffer.data + lines->taken : "";
        const char *end = memchr(start + lines->searched, '\n', left - lines->searched);
        if (end || (lines->ended && left > 0) || left > lines->line_max_bytes + MARK_AND_CR_BYTES) {
            *line = (rj_str){start, end ? (size_t)(end - start) : left};
            lines->taken += line->size + (end != NULL);
            lines->searched = 0;
            lines->number++;
            return trim(lines, line, err);
        }
        if (lines->ended)
            return RJ_ENOTFOUND;
        lines->searched = left;
        RJ_TRY(read_more(lines, may_wait, err));
    }
}
