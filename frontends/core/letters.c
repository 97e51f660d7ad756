#include "frontends/core/letters.h"

static void deliver(rj_task *task)
{
    struct rj_letter *letter = RJ_CONTAINER(task, struct rj_letter, task);
    rj_client *client = letter->to;
    rj_core *core = client->lane->core;
    size_t bytes = letter->bytes;
    letter->arrive(letter);
    bool congested = !client->closed && client->lane->handler->is_congested(client);
    pthread_mutex_lock(&core->groups_lock);
    core->letter_bytes -= bytes;
    client->letter_bytes -= bytes;
    client->was_congested = congested;
    bool was_last = client->closed && client->letter_bytes == 0;
    pthread_mutex_unlock(&core->groups_lock);
    if (was_last)
        rj_client_release(client);
}

void rj_letter_post(struct rj_letter *letter, rj_client *to)
{
    RJ_ASSERT(!to->closed && letter->bytes > 0);
    letter->to = to;
    letter->task.run = deliver;
    to->letter_bytes += letter->bytes;
    to->lane->core->letter_bytes += letter->bytes;
    rj_mailbox_post(to->lane->mailbox, &letter->task);
}

void rj_letters_note_congestion(rj_client *client)
{
    bool congested = client->lane->handler->is_congested(client);
    if (congested == client->was_congested) /* Only this thread writes it. */
        return;
    pthread_mutex_lock(&client->lane->core->groups_lock);
    client->was_congested = congested;
    pthread_mutex_unlock(&client->lane->core->groups_lock);
}

void rj_letters_close(rj_client *client)
{
    pthread_mutex_lock(&client->lane->core->groups_lock);
    if (client->letter_bytes > 0)
        rj_client_retain(client);
    pthread_mutex_unlock(&client->lane->core->groups_lock);
}
