#include "tests/sim/disk.h"

#include <errno.h>

#include "common/list.h"
#include "tests/unit/unit.h"

struct handle {
    struct sim_node *file;
    enum sim_sync sync;
    bool writable, holds_lock;
    int64_t errors_seen;
};

/* Where a path leads. */
struct place {
    struct sim_node *directory;
    struct sim_node *node; /* NULL if the last name is free. */
    const char *name;
};

static struct sim_disk *disk_of(rj_fs *fs)
{
    return RJ_CONTAINER(fs, struct sim_disk, fs);
}

static uint64_t pick(struct sim_disk *disk, uint64_t bound)
{
    return unit_random(&disk->random, bound);
}

static struct sim_odds pick_odds(struct sim_disk *disk)
{
    static const uint64_t percents[] = {0, 30, 50, 70, 90, 97, 100};
    return (struct sim_odds){&disk->random, percents[pick(disk, RJ_COUNT(percents))]};
}

/* The errno that this call is to give, or 0. */
static int begin_call(struct sim_disk *disk)
{
    int64_t call = ++disk->calls;
    disk->halted |= call == disk->halt_at;
    bool fails = call >= disk->fail_from && call - disk->fail_from < disk->fail_count;
    disk->faults += fails || disk->halted;
    return disk->halted ? EIO : fails ? disk->fail_errno : 0;
}

static int locate(const struct sim_disk *disk, const char *path, struct place *place)
{
    *place = (struct place){.node = disk->root};
    while (*(path += strspn(path, "/"))) {
        if (!place->node || !place->node->is_directory)
            return place->node ? ENOTDIR : ENOENT;
        rj_str name = {path, strcspn(path, "/")};
        *place = (struct place){place->node, sim_node_find(place->node, name), path};
        path += name.size;
    }
    return 0;
}

static int begin_at(struct sim_disk *disk, const char *path, struct place *place)
{
    int errnum = begin_call(disk);
    return errnum ? errnum : locate(disk, path, place);
}

static int begin_at_existing(struct sim_disk *disk, const char *path, struct place *place)
{
    int errnum = begin_at(disk, path, place);
    return errnum ? errnum : place->node ? 0 : ENOENT;
}

static struct sim_node *make_node(struct sim_disk *disk, bool is_directory)
{
    struct sim_node *node = sim_new(sizeof *node);
    *node = (struct sim_node){.older = disk->newest,
                              .is_directory = is_directory,
                              .sector_bytes = disk->sector_bytes,
                              .link_count = 1};
    return disk->newest = node;
}

size_t sim_disk_used_bytes(const struct sim_disk *disk)
{
    size_t used = 0;
    for (const struct sim_node *node = disk->newest; node; node = node->older)
        used += node->link_count + node->open_count > 0 ? node->allocated_bytes : 0;
    return used;
}

/* A file takes room up to the last byte that was written or reserved. */
static int allocate(struct sim_disk *disk, struct sim_node *file, size_t end)
{
    if (end <= file->allocated_bytes)
        return 0;
    if (disk->capacity_bytes > 0 &&
        sim_disk_used_bytes(disk) + end - file->allocated_bytes > disk->capacity_bytes) {
        disk->faults++;
        return ENOSPC;
    }
    file->allocated_bytes = end;
    return 0;
}

static enum sim_sync sync_kind(const char *path)
{
    if (strstr(path, "/commitlog/"))
        return strstr(path, ".tmp") ? SIM_SYNC_SEGMENT_DRAFT : SIM_SYNC_LOG;
    if (strstr(path, "/consumequeue/"))
        return SIM_SYNC_QUEUE_FILE;
    return strstr(path, "/index/") ? SIM_SYNC_INDEX_FILE : SIM_SYNC_OTHER_FILE;
}

static int disk_open(rj_fs *fs, const char *path, enum rj_open_mode mode, void **out)
{
    struct sim_disk *disk = disk_of(fs);
    struct place place;
    int errnum = begin_at(disk, path, &place);
    if (errnum)
        return errnum;
    if (!place.node && mode != RJ_OPEN_CREATE)
        return ENOENT;
    if (!place.node)
        sim_node_link(place.directory, place.name, place.node = make_node(disk, false), NULL);
    if (place.node->is_directory)
        return EISDIR;
    struct handle *handle = *out = sim_new(sizeof *handle);
    *handle = (struct handle){.file = place.node,
                              .sync = sync_kind(path),
                              .writable = mode != RJ_OPEN_READ,
                              .errors_seen = place.node->write_errors};
    place.node->open_count++;
    disk->open_files++;
    return 0;
}

static void disk_close(rj_fs *fs, void *file)
{
    struct handle *handle = file;
    handle->file->locked &= !handle->holds_lock;
    handle->file->open_count--;
    disk_of(fs)->open_files--;
    sim_free(handle);
}

static struct sim_node *readable(void *handle)
{
    return ((struct handle *)handle)->file;
}

static struct sim_node *writable(void *handle)
{
    RJ_ASSERT(((struct handle *)handle)->writable);
    return readable(handle);
}

static int copy_out(const struct sim_node *file, char *out, struct rj_extent extent)
{
    if ((size_t)extent.offset + extent.size > file->cached.size)
        return ENODATA;
    if (extent.size > 0)
        memcpy(out, file->cached.bytes + extent.offset, extent.size);
    return 0;
}

static int disk_read(rj_fs *fs, void *handle, char *out, size_t size, int64_t offset)
{
    int errnum = begin_call(disk_of(fs));
    return errnum ? errnum : copy_out(readable(handle), out, (struct rj_extent){offset, size});
}

static int disk_read_cached(rj_fs *fs, void *handle, char *out, const struct rj_extent *extents,
                            size_t count)
{
    if (begin_call(disk_of(fs)) != 0 || pick(disk_of(fs), 4) == 0)
        return EAGAIN;
    for (size_t i = 0; i < count; out += extents[i++].size) {
        if (copy_out(readable(handle), out, extents[i]) != 0)
            return EAGAIN;
    }
    return 0;
}

/* How much of a change is made by a call that ends in `errnum`. The dead make none. */
static size_t part_done(struct sim_disk *disk, int errnum, size_t size)
{
    if (disk->halted && disk->calls != disk->halt_at)
        return 0;
    return errnum == 0 || pick(disk, 4) == 0 ? size : pick(disk, size + 1);
}

static int disk_write(rj_fs *fs, void *handle, const char *data, size_t size, int64_t offset)
{
    struct sim_disk *disk = disk_of(fs);
    struct sim_node *file = writable(handle);
    int errnum = begin_call(disk);
    size_t at = (size_t)offset, end = at + part_done(disk, errnum, size);
    if (end > at && allocate(disk, file, end) != 0) {
        errnum = ENOSPC;
        end = file->allocated_bytes;
    }
    if (end > at) {
        sim_node_resize(file, RJ_MAX(file->cached.size, end));
        sim_node_write(file, data, end - at, at);
        file->modified_ms = disk->now_ms;
    }
    return errnum;
}

static int disk_resize(rj_fs *fs, void *handle, int64_t size_bytes)
{
    struct sim_node *file = writable(handle);
    int errnum = begin_call(disk_of(fs));
    if (errnum)
        return errnum;
    sim_node_resize(file, (size_t)size_bytes);
    file->allocated_bytes = RJ_MIN(file->allocated_bytes, file->cached.size);
    return 0;
}

static int disk_reserve(rj_fs *fs, void *handle, int64_t size_bytes)
{
    struct sim_disk *disk = disk_of(fs);
    struct sim_node *file = writable(handle);
    int errnum = begin_call(disk);
    size_t size = part_done(disk, errnum, (size_t)size_bytes);
    if (allocate(disk, file, size) != 0)
        return ENOSPC;
    sim_node_resize(file, RJ_MAX(file->cached.size, size));
    return errnum;
}

static int disk_erase(rj_fs *fs, void *handle, struct rj_extent extent)
{
    struct sim_node *file = writable(handle);
    int errnum = begin_call(disk_of(fs));
    size_t at = (size_t)extent.offset;
    size_t end = at + part_done(disk_of(fs), errnum, extent.size);
    end = RJ_MIN(end, file->cached.size);
    if (end > at)
        sim_node_write(file, NULL, end - at, at);
    return errnum;
}

static void fail_sync(struct sim_disk *disk, struct sim_node *node)
{
    if (disk->halted || node->pending.count == 0 || pick(disk, 4) == 0)
        return;
    struct sim_odds odds = pick_odds(disk);
    sim_node_fail_sync(node, odds, pick(disk, 3) == 0);
}

static int disk_sync(rj_fs *fs, void *file)
{
    struct sim_disk *disk = disk_of(fs);
    struct handle *handle = file;
    int errnum = begin_call(disk);
    if (errnum)
        fail_sync(disk, handle->file);
    else if (handle->sync != disk->ignored_sync)
        sim_node_sync(handle->file);
    if (!errnum && handle->errors_seen != handle->file->write_errors) {
        disk->faults++;
        errnum = EIO;
    }
    handle->errors_seen = handle->file->write_errors;
    disk->sync_faults += errnum != 0 && !disk->halted;
    return errnum;
}

static int disk_lock(rj_fs *fs, void *file)
{
    struct handle *handle = file;
    int errnum = begin_call(disk_of(fs));
    if (errnum || handle->file->locked)
        return errnum ? errnum : EBUSY;
    handle->file->locked = handle->holds_lock = true;
    return 0;
}

static int disk_stat(rj_fs *fs, const char *path, struct rj_file_info *info)
{
    struct place place;
    int errnum = begin_at_existing(disk_of(fs), path, &place);
    if (errnum)
        return errnum;
    *info = (struct rj_file_info){.size_bytes = (int64_t)place.node->cached.size,
                                  .modified_ms = place.node->modified_ms,
                                  .is_directory = place.node->is_directory};
    return 0;
}

static int disk_list(rj_fs *fs, const char *path, rj_buf *names)
{
    struct place place;
    int errnum = begin_at_existing(disk_of(fs), path, &place);
    if (errnum || !place.node->is_directory)
        return errnum ? errnum : ENOTDIR;
    size_t count = place.node->cached.links.count, first = pick(disk_of(fs), count + 1);
    for (size_t i = 0; i < count; i++) {
        const char *name = place.node->cached.links.items[(first + i) % count].name;
        rj_buf_add(names, name, strlen(name) + 1);
    }
    return 0;
}

static int disk_make_directory(rj_fs *fs, const char *path)
{
    struct place place;
    int errnum = begin_at(disk_of(fs), path, &place);
    if (errnum || place.node)
        return errnum ? errnum : EEXIST;
    sim_node_link(place.directory, place.name, make_node(disk_of(fs), true), NULL);
    return 0;
}

static int disk_remove(rj_fs *fs, const char *path)
{
    struct place place;
    int errnum = begin_at_existing(disk_of(fs), path, &place);
    if (errnum || place.node->cached.links.count > 0)
        return errnum ? errnum : ENOTEMPTY;
    place.node->link_count--;
    sim_node_link(place.directory, place.name, NULL, NULL);
    return 0;
}

/* Across directories, each half needs its own directory's sync. */
static int disk_rename(rj_fs *fs, const char *from_path, const char *to_path)
{
    struct place from, to;
    int errnum = begin_at_existing(disk_of(fs), from_path, &from);
    if (errnum == 0)
        errnum = locate(disk_of(fs), to_path, &to);
    if (errnum || to.node == from.node)
        return errnum;
    if (to.node)
        to.node->link_count--;
    bool local = from.directory == to.directory;
    sim_node_link(to.directory, to.name, from.node, local ? from.name : NULL);
    if (!local)
        sim_node_link(from.directory, from.name, NULL, NULL);
    return 0;
}

static int disk_sync_directory(rj_fs *fs, const char *path)
{
    struct place place;
    int errnum = begin_at_existing(disk_of(fs), path, &place);
    if (errnum == 0 && disk_of(fs)->ignored_sync != SIM_SYNC_DIRECTORY)
        sim_node_sync(place.node);
    return errnum;
}

static int disk_sync_all(rj_fs *fs, const char *path)
{
    struct sim_disk *disk = disk_of(fs);
    struct place place;
    int errnum = begin_at_existing(disk, path, &place);
    for (struct sim_node *node = disk->newest; node; node = node->older) {
        if (errnum)
            fail_sync(disk, node);
        else if (disk->ignored_sync != SIM_SYNC_FILE_SYSTEM)
            sim_node_sync(node);
    }
    disk->sync_faults += errnum != 0 && !disk->halted;
    return errnum;
}

static int disk_set_modified(rj_fs *fs, void *handle, int64_t wall_ms)
{
    int errnum = begin_call(disk_of(fs));
    if (errnum == 0)
        writable(handle)->modified_ms = wall_ms;
    return errnum;
}

static int disk_space(rj_fs *fs, const char *path, struct rj_space *space)
{
    struct sim_disk *disk = disk_of(fs);
    struct place place;
    int64_t used = (int64_t)sim_disk_used_bytes(disk);
    int64_t capacity = disk->capacity_bytes > 0 ? (int64_t)disk->capacity_bytes : INT64_MAX / 4;
    *space = (struct rj_space){used, RJ_MAX(capacity - used, 0)};
    return begin_at_existing(disk, path, &place);
}

static int64_t disk_now_ms(rj_fs *fs)
{
    return disk_of(fs)->now_ms;
}

static int disk_before_commit(rj_fs *fs)
{
    return begin_call(disk_of(fs));
}

static const struct rj_fs_ops disk_ops = {
    .open = disk_open,
    .close = disk_close,
    .read = disk_read,
    .read_cached = disk_read_cached,
    .write = disk_write,
    .resize = disk_resize,
    .reserve = disk_reserve,
    .erase = disk_erase,
    .sync = disk_sync,
    .lock = disk_lock,
    .stat = disk_stat,
    .list = disk_list,
    .make_directory = disk_make_directory,
    .remove = disk_remove,
    .rename = disk_rename,
    .sync_directory = disk_sync_directory,
    .sync_all = disk_sync_all,
    .set_modified = disk_set_modified,
    .space = disk_space,
    .before_commit = disk_before_commit,
    .now_ms = disk_now_ms,
};

void sim_disk_init(struct sim_disk *disk, uint64_t seed, const char *directory)
{
    *disk =
        (struct sim_disk){.fs.ops = &disk_ops, .random = seed, .now_ms = INT64_C(1700000000000)};
    /* Small sectors tear the small files of a simulation in more places. */
    disk->sector_bytes = pick(disk, 2) ? SIM_SECTOR_MAX_BYTES : 64;
    disk->root = make_node(disk, true);
    RJ_ASSERT(rj_fs_make_directories(&disk->fs, directory, true, NULL) == RJ_OK);
    disk->calls = 0;
}

void sim_disk_destroy(struct sim_disk *disk)
{
    while (disk->newest) {
        struct sim_node *node = disk->newest;
        disk->newest = node->older;
        sim_node_free(node);
    }
}

void sim_disk_kill(struct sim_disk *disk)
{
    RJ_ASSERT(disk->open_files == 0);
    disk->halted = false;
    disk->halt_at = 0;
}

static void count_links(struct sim_node *node)
{
    node->link_count++;
    for (size_t i = 0; i < node->cached.links.count; i++)
        count_links(node->cached.links.items[i].node);
}

void sim_disk_cut_power(struct sim_disk *disk)
{
    sim_disk_kill(disk);
    for (struct sim_node *node = disk->newest; node; node = node->older) {
        sim_node_cut_power(node, pick_odds(disk));
        node->allocated_bytes = RJ_MIN(node->allocated_bytes, node->cached.size);
        node->link_count = 0;
    }
    count_links(disk->root);
}

const struct sim_node *sim_disk_peek(const struct sim_disk *disk, const char *path)
{
    struct place place;
    return locate(disk, path, &place) == 0 ? place.node : NULL;
}
