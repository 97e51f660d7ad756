#include "frontends/native/registrar_lookup.h"

#include <stdlib.h>

#include "common/bytes.h"

struct rj_lookup {
    rj_task task;
    pthread_mutex_t lock;
    rj_loop *loop; /* NULL once abandoned. Under the lock. */
    rj_lookup_done *done;
    void *context;
    rj_status status;
    struct rj_address address;
    rj_error err;
    int port;
    char host[];
};

static void lookup_free(rj_lookup *lookup)
{
    pthread_mutex_destroy(&lookup->lock);
    free(lookup);
}

static void deliver(rj_task *task)
{
    rj_lookup *lookup = RJ_CONTAINER(task, rj_lookup, task);
    pthread_mutex_lock(&lookup->lock); /* Also waits for the thread to let go. */
    bool wanted = lookup->loop != NULL;
    pthread_mutex_unlock(&lookup->lock);
    if (wanted)
        lookup->done(lookup->context, lookup->status == RJ_OK ? &lookup->address : NULL,
                     &lookup->err);
    lookup_free(lookup);
}

static void *resolve(void *argument)
{
    rj_lookup *lookup = argument;
    lookup->status =
        rj_address_resolve(rj_str_of(lookup->host), lookup->port, &lookup->address, &lookup->err);
    pthread_mutex_lock(&lookup->lock);
    bool wanted = lookup->loop != NULL;
    if (wanted)
        rj_mailbox_post(&lookup->loop->mailbox, &lookup->task);
    pthread_mutex_unlock(&lookup->lock);
    if (!wanted)
        lookup_free(lookup);
    return NULL;
}

rj_status rj_lookup_start(rj_loop *loop, rj_str host, int port, rj_lookup_done *done, void *context,
                          rj_lookup **out, rj_error *err)
{
    *out = NULL;
    rj_lookup *lookup = malloc(sizeof *lookup + host.size + 1);
    if (!lookup)
        return rj_error_nomem(err);
    *lookup = (rj_lookup){
        .task.run = deliver, .loop = loop, .done = done, .context = context, .port = port};
    *rj_put_str(lookup->host, host) = '\0';
    pthread_mutex_init(&lookup->lock, NULL);
    pthread_t thread;
    rj_status rc = rj_thread_start(&thread, "lookup", resolve, lookup, err);
    if (rc != RJ_OK) {
        lookup_free(lookup);
        return rc;
    }
    pthread_detach(thread);
    *out = lookup;
    return RJ_OK;
}

void rj_lookup_abandon(rj_lookup *lookup)
{
    if (!lookup)
        return;
    pthread_mutex_lock(&lookup->lock);
    lookup->loop = NULL;
    pthread_mutex_unlock(&lookup->lock);
}
