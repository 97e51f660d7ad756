#include "ha/epochs.h"

enum { EPOCH_NUMBERS = sizeof(struct rj_epoch) / sizeof(int64_t) };

int64_t rj_epochs_term_below(const struct rj_epochs *epochs, int64_t end)
{
    size_t count = epochs->count;
    while (count > 0 && epochs->items[count - 1].start >= end)
        count--;
    return count > 0 ? epochs->items[count - 1].term : 0;
}

int64_t rj_epochs_term(const struct rj_epochs *epochs)
{
    return rj_epochs_term_below(epochs, INT64_MAX);
}

void rj_epochs_open(struct rj_epochs *epochs, struct rj_epoch epoch)
{
    /* Those that have nothing in this log go, but not the first: it shows whose history this is. */
    while (epochs->count > 1 && epochs->items[epochs->count - 1].start >= epoch.start)
        epochs->count--;
    if (epochs->count == 1)
        epochs->items[0].start = RJ_MIN(epochs->items[0].start, epoch.start);
    if (epochs->count == RJ_EPOCHS_MAX)
        memmove(epochs->items, epochs->items + 1, --epochs->count * sizeof epoch);
    epochs->items[epochs->count++] = epoch;
}

bool rj_epochs_set(struct rj_epochs *epochs, const int64_t *numbers, size_t count)
{
    epochs->count = 0;
    if (count % EPOCH_NUMBERS != 0 || count / EPOCH_NUMBERS > RJ_EPOCHS_MAX)
        return false;
    struct rj_epoch last = {0};
    for (size_t at = 0; at < count; at += EPOCH_NUMBERS) {
        struct rj_epoch epoch = {numbers[at], numbers[at + 1], numbers[at + 2]};
        if (epoch.term < last.term || epoch.term > INT32_MAX || epoch.start < last.start)
            return false;
        epochs->items[epochs->count++] = last = epoch;
    }
    return true;
}

/* Where the epoch at `position` begins, or the log ends if that is sooner. */
static int64_t start_of(const struct rj_epochs *epochs, size_t position, int64_t end)
{
    return position < epochs->count ? RJ_MIN(epochs->items[position].start, end) : end;
}

int64_t rj_epochs_common_end(const struct rj_epochs *ours, int64_t our_end,
                             const struct rj_epochs *theirs, int64_t their_end, bool *share_one)
{
    for (size_t i = ours->count; i > 0; i--) {
        for (size_t j = theirs->count; j > 0; j--) {
            if ((*share_one = ours->items[i - 1].id == theirs->items[j - 1].id))
                return RJ_MIN(start_of(ours, i, our_end), start_of(theirs, j, their_end));
        }
    }
    *share_one = false;
    return RJ_MIN(start_of(ours, 0, our_end), start_of(theirs, 0, their_end));
}
