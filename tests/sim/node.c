#include "tests/sim/node.h"

#include "tests/unit/unit.h"

void sim_node_free(struct sim_node *node)
{
    sim_free(node->cached.bytes);
    sim_free(node->stored.bytes);
    sim_free(node->cached.links.items);
    sim_free(node->stored.links.items);
    sim_free(node->pending.items);
    sim_free(node);
}

void sim_node_write(struct sim_node *file, const char *data, size_t size, size_t offset)
{
    size_t sector_bytes = file->sector_bytes, end = offset + size;
    RJ_ASSERT(end <= file->capacity);
    for (size_t at = offset - offset % sector_bytes; at < end; at += sector_bytes) {
        struct sim_change change;
        size_t from = RJ_MAX(at, offset), count = RJ_MIN(at + sector_bytes, end) - from;
        memcpy(change.sector, file->cached.bytes + at, sector_bytes);
        if (data)
            memcpy(change.sector + (from - at), data + (from - offset), count);
        else
            memset(change.sector + (from - at), 0, count);
        if (memcmp(change.sector, file->cached.bytes + at, sector_bytes) == 0 &&
            memcmp(change.sector, file->stored.bytes + at, sector_bytes) == 0)
            continue;
        memcpy(file->cached.bytes + at, change.sector, sector_bytes);
        change.kind = SIM_SECTOR;
        change.at = at;
        SIM_PUSH(&file->pending, change);
    }
}

void sim_node_resize(struct sim_node *file, size_t size)
{
    if (size == file->cached.size)
        return;
    if (size > file->capacity) {
        size_t capacity = size + SIM_SECTOR_MAX_BYTES - size % SIM_SECTOR_MAX_BYTES;
        file->cached.bytes = sim_resize(file->cached.bytes, file->capacity, capacity);
        file->stored.bytes = sim_resize(file->stored.bytes, file->capacity, capacity);
        file->capacity = capacity;
    }
    if (size < file->cached.size)
        sim_node_write(file, NULL, file->cached.size - size, size);
    file->cached.size = size;
    SIM_PUSH(&file->pending, (struct sim_change){.kind = SIM_SIZE, .at = size});
}

static struct sim_link *find_link(const struct sim_state *state, rj_str name)
{
    for (size_t i = 0; i < state->links.count; i++) {
        if (rj_str_equal(rj_str_of(state->links.items[i].name), name))
            return &state->links.items[i];
    }
    return NULL;
}

struct sim_node *sim_node_find(const struct sim_node *directory, rj_str name)
{
    const struct sim_link *link = find_link(&directory->cached, name);
    return link ? link->node : NULL;
}

static void apply(const struct sim_node *node, struct sim_state *state,
                  const struct sim_change *change)
{
    if (change->kind == SIM_SECTOR)
        memcpy(state->bytes + change->at, change->sector, node->sector_bytes);
    if (change->kind == SIM_SIZE)
        state->size = change->at;
    for (size_t i = 0; change->kind == SIM_NAMES && i < RJ_COUNT(change->links); i++) {
        struct sim_link *old = find_link(state, rj_str_of(change->links[i].name));
        if (old)
            *old = state->links.items[--state->links.count];
        if (change->links[i].node)
            SIM_PUSH(&state->links, change->links[i]);
    }
}

static void set_name(struct sim_link *link, const char *name)
{
    RJ_ASSERT(strlen(name) < sizeof link->name);
    memcpy(link->name, name, strlen(name) + 1);
}

void sim_node_link(struct sim_node *directory, const char *name, struct sim_node *node,
                   const char *old_name)
{
    struct sim_change change = {.kind = SIM_NAMES, .links = {{.node = NULL}, {.node = node}}};
    set_name(&change.links[0], old_name ? old_name : "");
    set_name(&change.links[1], name);
    apply(directory, &directory->cached, &change);
    SIM_PUSH(&directory->pending, change);
}

void sim_node_sync(struct sim_node *node)
{
    for (size_t i = 0; i < node->pending.count; i++)
        apply(node, &node->stored, &node->pending.items[i]);
    node->pending.count = 0;
}

static bool lands(struct sim_odds odds)
{
    return unit_random(odds.random, 100) < odds.percent;
}

void sim_node_fail_sync(struct sim_node *node, struct sim_odds odds, bool evict)
{
    size_t kept = 0;
    for (size_t i = 0; i < node->pending.count; i++) {
        const struct sim_change *change = &node->pending.items[i];
        if (change->kind != SIM_SECTOR)
            node->pending.items[kept++] = *change;
        else if (lands(odds))
            apply(node, &node->stored, change);
    }
    node->write_errors += kept < node->pending.count;
    node->pending.count = kept;
    if (evict && node->cached.size > 0)
        memcpy(node->cached.bytes, node->stored.bytes, node->cached.size);
}

void sim_node_cut_power(struct sim_node *node, struct sim_odds odds)
{
    for (size_t i = 0; i < node->pending.count; i++) {
        if (lands(odds))
            apply(node, &node->stored, &node->pending.items[i]);
    }
    node->pending.count = 0;
    node->cached.size = node->stored.size;
    if (node->capacity > 0) {
        memset(node->stored.bytes + node->stored.size, 0, node->capacity - node->stored.size);
        memcpy(node->cached.bytes, node->stored.bytes, node->capacity);
    }
    node->cached.links.count = 0;
    for (size_t i = 0; i < node->stored.links.count; i++)
        SIM_PUSH(&node->cached.links, node->stored.links.items[i]);
}
