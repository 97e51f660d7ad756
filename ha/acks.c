#include "ha/acks.h"

#include "common/clock.h"
#include "storage/replica.h"

bool rj_set_has(const struct rj_set *set, const struct rj_replica *member)
{
    for (size_t i = 0; i < set->count; i++) {
        if (rj_replica_equal(&set->members[i], member))
            return true;
    }
    return false;
}

/* NULL unless it is connected and counts. */
static struct rj_follower *follower_in(rj_ha *ha, const struct rj_seat *seat)
{
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link) {
        if (follower->counts && rj_replica_equal(&follower->member, &seat->member))
            return follower;
    }
    return NULL;
}

/* Its position, or the count. */
static size_t seat_of(const rj_ha *ha, const struct rj_replica *member)
{
    size_t i = 0;
    while (i < ha->seat_count && !rj_replica_equal(&ha->seats[i].member, member))
        i++;
    return i;
}

static void time_follower(const rj_ha *ha, struct rj_follower *follower, int64_t written,
                          int64_t now_ms)
{
    if (follower->counts && follower->acked >= follower->goal) {
        follower->caught_up_ms = follower->acked >= written ? now_ms : follower->goal_ms;
        follower->goal = written;
        follower->goal_ms = now_ms;
    }
    int64_t patience_ms = ha->fails_over ? ha->conf->lag_max_ms : ha->conf->slave_timeout_ms;
    follower->keeps_up =
        follower->caught_up_ms > 0 && now_ms - follower->caught_up_ms <= patience_ms;
}

static void review_sync_master(rj_ha *ha)
{
    int64_t needed = RJ_MAX(ha->conf->copies_needed - 1, 1), keeping_up = 0, acked = ha->acked;
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link) {
        int64_t having_it = 0;
        RJ_LIST_EACH (struct rj_follower, other, &ha->followers, link)
            having_it += other->acked >= follower->acked;
        if (having_it >= needed)
            acked = RJ_MAX(acked, follower->acked);
        keeping_up += follower->keeps_up;
    }
    ha->acked = acked;
    ha->has_quorum = keeping_up >= needed;
    rj_store_limit_confirmed(ha->store, keeping_up >= needed ? acked : INT64_MAX);
}

/* Those that etcd has not been told of come and go here alone. */
static void update_joiners(rj_ha *ha)
{
    for (size_t i = ha->seat_count; i-- > 0;) {
        const struct rj_follower *follower = follower_in(ha, &ha->seats[i]);
        if (ha->seats[i].state == RJ_SEAT_JOINING && !(follower && follower->keeps_up))
            ha->seats[i] = ha->seats[--ha->seat_count];
    }
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link) {
        if (follower->keeps_up && ha->seat_count + 1 < RJ_REPLICAS_MAX &&
            seat_of(ha, &follower->member) == ha->seat_count) {
            ha->seats[ha->seat_count++] = (struct rj_seat){follower->member, RJ_SEAT_JOINING};
            if (ha->elector)
                rj_worker_kick(ha->elector);
        }
    }
}

static void review_set(rj_ha *ha)
{
    update_joiners(ha);
    int64_t acked = INT64_MAX, taken = 1, present = 1;
    for (const struct rj_seat *seat = ha->seats; seat < ha->seats + ha->seat_count; seat++) {
        const struct rj_follower *follower = follower_in(ha, seat);
        acked = RJ_MIN(acked, follower ? follower->acked : 0);
        taken += seat->state == RJ_SEAT_TAKEN;
        present += seat->state == RJ_SEAT_TAKEN && follower && follower->keeps_up;
    }
    ha->has_quorum = present >= ha->conf->set_min;
    rj_store_limit_confirmed(ha->store, taken >= ha->conf->set_min ? acked : 0);
}

static void review(rj_ha *ha)
{
    if (!rj_ha_is_master(ha))
        return;
    int64_t written = rj_store_log_state(ha->store).written, now_ms = rj_monotonic_ms();
    bool has_slave = false;
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link) {
        time_follower(ha, follower, written, now_ms);
        has_slave |= follower->keeps_up;
    }
    ha->has_slave = has_slave;
    if (ha->fails_over)
        review_set(ha);
    else if (ha->role == RJ_SYNC_MASTER)
        review_sync_master(ha);
    pthread_cond_broadcast(&ha->acks_moved);
}

void rj_acks_review(rj_ha *ha)
{
    pthread_mutex_lock(&ha->lock);
    review(ha);
    pthread_mutex_unlock(&ha->lock);
}

void rj_acks_attach(rj_ha *ha, struct rj_follower *follower, int64_t reported)
{
    pthread_mutex_lock(&ha->lock);
    RJ_LIST_EACH (struct rj_follower, other, &ha->followers, link) {
        if (strcmp(other->member.address, follower->member.address) == 0 ||
            (ha->fails_over && rj_replica_equal(&other->member, &follower->member))) {
            rj_list_remove(&other->link);
            other->dismiss(other);
        }
    }
    follower->reported = reported;
    rj_list_append(&ha->followers, &follower->link);
    review(ha);
    pthread_mutex_unlock(&ha->lock);
}

void rj_acks_detach(rj_ha *ha, struct rj_follower *follower)
{
    pthread_mutex_lock(&ha->lock);
    rj_list_remove(&follower->link);
    review(ha);
    if (ha->elector)
        rj_worker_kick(ha->elector);
    pthread_mutex_unlock(&ha->lock);
}

void rj_acks_note(rj_ha *ha, struct rj_follower *follower, int64_t reported, int64_t acked)
{
    pthread_mutex_lock(&ha->lock);
    follower->reported = reported;
    follower->counts = acked >= 0;
    follower->acked = RJ_MAX(acked, 0);
    review(ha);
    pthread_mutex_unlock(&ha->lock);
}

rj_status rj_acks_await(rj_ha *ha, int64_t log_offset, rj_error *err)
{
    if (ha->role == RJ_ASYNC_MASTER)
        return RJ_OK;
    int64_t deadline_ms = rj_monotonic_ms() + ha->conf->slave_timeout_ms;
    pthread_mutex_lock(&ha->lock);
    while (rj_store_log_state(ha->store).confirmed < log_offset &&
           rj_cond_wait_until(&ha->acks_moved, &ha->lock, deadline_ms))
        continue;
    review(ha); /* By now a slave that is silent no longer keeps up. */
    pthread_mutex_unlock(&ha->lock);
    if (rj_store_log_state(ha->store).confirmed >= log_offset)
        return RJ_OK;
    return rj_error_set(err, RJ_EAGAIN, "the slaves have not confirmed it within slaveTimeout");
}

bool rj_acks_is_drained(rj_ha *ha)
{
    int64_t written = rj_store_log_state(ha->store).written;
    bool is_drained = true;
    pthread_mutex_lock(&ha->lock);
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link)
        is_drained &= !follower->keeps_up || follower->acked >= written;
    pthread_mutex_unlock(&ha->lock);
    return is_drained;
}

int64_t rj_acks_least_classic(rj_ha *ha)
{
    int64_t least = INT64_MAX;
    pthread_mutex_lock(&ha->lock);
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link)
        least = follower->is_classic ? RJ_MIN(least, follower->reported) : least;
    pthread_mutex_unlock(&ha->lock);
    return least;
}

void rj_acks_seat(rj_ha *ha, const struct rj_set *set)
{
    pthread_mutex_lock(&ha->lock);
    ha->seat_count = 0;
    for (const struct rj_replica *member = set->members; member < set->members + set->count;
         member++) {
        if (!rj_replica_equal(member, &ha->self))
            ha->seats[ha->seat_count++] = (struct rj_seat){*member, RJ_SEAT_TAKEN};
    }
    review(ha);
    pthread_mutex_unlock(&ha->lock);
}

/* It may be elected once etcd names it, so it must have all that any master has acknowledged. That
 * is what this one has confirmed, and perhaps all that it found when it took over. */
static bool may_join(const rj_ha *ha, const struct rj_follower *follower)
{
    return follower->acked >= RJ_MAX(rj_store_log_state(ha->store).confirmed, ha->epoch_start);
}

bool rj_acks_propose(rj_ha *ha, struct rj_set *set)
{
    bool is_due = false;
    *set = (struct rj_set){1, {ha->self}};
    struct rj_set laggards = {0};
    pthread_mutex_lock(&ha->lock);
    review(ha);
    for (struct rj_seat *seat = ha->seats; seat < ha->seats + ha->seat_count; seat++) {
        const struct rj_follower *follower = follower_in(ha, seat);
        bool keeps_up = follower && follower->keeps_up;
        if (seat->state == RJ_SEAT_JOINING && keeps_up && may_join(ha, follower))
            seat->state = RJ_SEAT_PROPOSED;
        is_due |= seat->state == RJ_SEAT_PROPOSED;
        if (seat->state != RJ_SEAT_JOINING && keeps_up) {
            is_due |= strcmp(follower->member.address, seat->member.address) != 0;
            set->members[set->count++] = follower->member;
        } else if (seat->state == RJ_SEAT_TAKEN) {
            laggards.members[laggards.count++] = seat->member;
        }
    }
    pthread_mutex_unlock(&ha->lock);
    if ((int64_t)set->count >= ha->conf->set_min)
        return is_due || laggards.count > 0;
    /* Too few would be left, so all stay: any of them may be the one that comes back. */
    for (size_t i = 0; i < laggards.count; i++)
        set->members[set->count++] = laggards.members[i];
    return is_due;
}

struct rj_attendance rj_acks_attendance(rj_ha *ha)
{
    pthread_mutex_lock(&ha->lock);
    struct rj_attendance attendance = {.seats = ha->seat_count};
    for (size_t i = 0; i < ha->seat_count; i++)
        attendance.seats_connected += follower_in(ha, &ha->seats[i]) != NULL;
    RJ_LIST_EACH (struct rj_follower, follower, &ha->followers, link)
        attendance.followers++;
    pthread_mutex_unlock(&ha->lock);
    return attendance;
}

bool rj_acks_is_in_sync(const rj_ha *ha, const struct rj_follower *follower)
{
    size_t seat = seat_of(ha, &follower->member);
    return follower->keeps_up &&
           (!ha->fails_over || (seat < ha->seat_count && ha->seats[seat].state == RJ_SEAT_TAKEN));
}
