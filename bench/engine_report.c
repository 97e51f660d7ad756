#include "bench/engine_report.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/json.h"

struct rj_row *rj_results_add_row(struct rj_results *results)
{
    RJ_ASSERT(results->row_count < RJ_RESULT_ROWS_MAX);
    return &results->rows[results->row_count++];
}

static struct rj_cell *add_cell(struct rj_row *row, const char *name, bool is_number)
{
    RJ_ASSERT(row->count < RJ_ROW_CELLS_MAX);
    row->cells[row->count] = (struct rj_cell){.name = name, .is_number = is_number};
    return &row->cells[row->count++];
}

void rj_row_text(struct rj_row *row, const char *name, const char *text)
{
    struct rj_cell *cell = add_cell(row, name, false);
    snprintf(cell->text, sizeof cell->text, "%s", text);
}

void rj_row_int(struct rj_row *row, const char *name, int64_t value)
{
    struct rj_cell *cell = add_cell(row, name, true);
    snprintf(cell->text, sizeof cell->text, "%" PRId64, value);
}

void rj_row_real(struct rj_row *row, const char *name, double value)
{
    int decimals = value >= 100 || value == 0 ? 0 : value >= 10 ? 1 : 2;
    struct rj_cell *cell = add_cell(row, name, true);
    snprintf(cell->text, sizeof cell->text, "%.*f", decimals, value);
}

void rj_row_rate(struct rj_row *row, const char *name, double amount, int64_t elapsed_ns)
{
    rj_row_real(row, name, amount * 1e9 / (double)RJ_MAX(elapsed_ns, 1));
}

void rj_row_percentile_us(struct rj_row *row, const char *name, const rj_histogram *latency_ns,
                          double percent)
{
    rj_row_real(row, name, (double)rj_histogram_percentile(latency_ns, percent) / 1e3);
}

void rj_row_to_markdown(const struct rj_row *row, rj_buf *out)
{
    for (size_t i = 0; i < row->count; i++)
        rj_buf_printf(out, "%s`%s=%s`", i ? " " : "", row->cells[i].name, row->cells[i].text);
    rj_buf_add_text(out, "\n");
}

static int column_width(const struct rj_results *results, size_t column)
{
    size_t width = strlen(results->rows[0].cells[column].name);
    for (size_t i = 0; i < results->row_count; i++)
        width = RJ_MAX(width, strlen(results->rows[i].cells[column].text));
    return (int)width;
}

static void add_line(const struct rj_results *results, const struct rj_row *row, bool names,
                     rj_buf *out)
{
    for (size_t i = 0; i < row->count; i++) {
        const struct rj_cell *cell = &row->cells[i];
        int width = column_width(results, i);
        rj_buf_printf(out, "| %*s ", cell->is_number ? width : -width,
                      names ? cell->name : cell->text);
    }
    rj_buf_add_text(out, "|\n");
}

void rj_results_to_markdown(const struct rj_results *results, rj_buf *out)
{
    const struct rj_row *first = &results->rows[0];
    rj_row_to_markdown(&results->settings, out);
    rj_buf_add_text(out, "\n");
    add_line(results, first, true, out);
    for (size_t i = 0; i < first->count; i++) {
        rj_buf_add_text(out, "|");
        for (int dashes = column_width(results, i) + 1; dashes > 0; dashes--)
            rj_buf_add_text(out, "-");
        rj_buf_add_text(out, first->cells[i].is_number ? ":" : "-");
    }
    rj_buf_add_text(out, "|\n");
    for (size_t i = 0; i < results->row_count; i++)
        add_line(results, &results->rows[i], false, out);
}

void rj_row_to_json(const struct rj_row *row, rj_buf *out)
{
    for (const struct rj_cell *cell = row->cells; cell < row->cells + row->count; cell++)
        (cell->is_number ? rj_json_put_raw : rj_json_put_str)(out, cell->name,
                                                              rj_str_of(cell->text));
}

void rj_results_to_json(const struct rj_results *results, rj_buf *out)
{
    rj_json_open_object(out, "settings");
    rj_row_to_json(&results->settings, out);
    rj_json_close_object(out);
    rj_json_open_array(out, "rows");
    for (size_t i = 0; i < results->row_count; i++) {
        rj_json_open_object(out, NULL);
        rj_row_to_json(&results->rows[i], out);
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
}
