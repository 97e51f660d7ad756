#include "frontends/http/listing.h"

#include <stdlib.h>
#include <strings.h>

enum { LIMIT_DEFAULT = 200, LIMIT_MAX = 5000 };

rj_refusal rj_api_listing_begin(struct rj_exchange *exchange, const char *const *orders,
                                struct rj_api_listing *listing)
{
    *listing = (struct rj_api_listing){
        .exchange = exchange,
        .search = rj_optional_text(exchange, "search"),
        .with_system = rj_optional_switch(exchange, "system"),
        .order = -1,
        .limit = (size_t)rj_optional_number(exchange, "limit", LIMIT_DEFAULT, 1, LIMIT_MAX)};
    rj_str order = rj_optional_text(exchange, "order");
    RJ_REQUIRE_PARAMETERS(exchange);
    for (int i = 0; orders[i]; i++) {
        if (rj_str_equal(order, rj_str_of(orders[i])))
            listing->order = i;
    }
    if (listing->order < 0 && order.data && !rj_str_equal(order, RJ_STR("name")))
        return rj_refuse(&exchange->err, RJ_REFUSED_INVALID, "this list has no order \"%.*s\"",
                         RJ_SHOW(order));
    return RJ_ACCEPTED;
}

static bool contains(rj_str name, rj_str part)
{
    bool found = part.size == 0;
    for (size_t at = 0; !found && at + part.size <= name.size; at++)
        found = strncasecmp(name.data + at, part.data, part.size) == 0;
    return found;
}

void rj_api_listing_offer(struct rj_api_listing *listing, rj_str name, bool is_system)
{
    if ((is_system && !listing->with_system) || !contains(name, listing->search))
        return;
    rj_buf_add_str(&listing->names, name);
    rj_buf_add(&listing->names, "", 1);
    listing->count++;
}

struct row {
    const char *name;
    double weight;
};

static int by_weight_and_name(const void *a, const void *b)
{
    const struct row *left = a, *right = b;
    if (left->weight != right->weight)
        return left->weight > right->weight ? -1 : 1;
    return strcmp(left->name, right->name);
}

void rj_api_listing_end(struct rj_api_listing *listing, const char *key, rj_row_scale *weigh,
                        rj_row_writer *put, void *context)
{
    rj_buf *out = &listing->exchange->out;
    struct row *rows = listing->names.failed ? NULL : calloc(listing->count + 1, sizeof *rows);
    size_t count = rows ? listing->count : 0;
    out->failed |= !rows;
    const char *name = listing->names.data;
    for (size_t i = 0; i < count; i++, name += strlen(name) + 1)
        rows[i] = (struct row){
            name, listing->order >= 0 ? weigh(context, rj_str_of(name), listing->order) : 0};
    if (count > 0)
        qsort(rows, count, sizeof *rows, by_weight_and_name);
    rj_json_begin(out);
    rj_json_put_int(out, "total", (int64_t)count);
    rj_json_open_array(out, key);
    for (size_t i = 0; i < RJ_MIN(count, listing->limit); i++) {
        rj_json_open_object(out, NULL);
        rj_json_put_str(out, "name", rj_str_of(rows[i].name));
        put(context, rj_str_of(rows[i].name));
        rj_json_close_object(out);
    }
    rj_json_close_array(out);
    rj_json_close_object(out);
    free(rows);
    rj_buf_free(&listing->names);
}
