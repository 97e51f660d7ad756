/* Sends arguments that consumers see only later: the first after the broker's first delay level,
 * which is a second, and the others by a timer, which Apache 4.x lacks.
 *
 *     cc send_delayed.c $(pkg-config --cflags --libs ramjet-client) -o send_delayed
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_delayed one two
 */
#include <stdio.h>
#include <string.h>

#include <ramjet/client.h>

int main(int argc, char **argv)
{
    rj_error err;
    rj_producer *producer = NULL;
    rj_outgoing *message = NULL;
    rj_status status = rj_producer_new(NULL, &producer, &err);
    if (status == RJ_OK)
        status = rj_outgoing_new(&message, &err);

    for (int i = 1; i < argc && status == RJ_OK; i++) {
        rj_outgoing_begin(message, "greetings", argv[i], strlen(argv[i]));
        if (i == 1)
            rj_outgoing_set_delay_level(message, 1);
        else
            rj_outgoing_set_delay_ms(message, 1500);
        status = rj_producer_send(producer, message, &err);
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_delayed: %s\n", err.text);
    return status != RJ_OK;
}
