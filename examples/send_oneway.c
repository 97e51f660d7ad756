/* Sends each argument and asks for no answer, as suits a metric that may be lost.
 *
 *     cc send_oneway.c $(pkg-config --cflags --libs ramjet-client) -o send_oneway
 *     NAMESRV_ADDR=127.0.0.1:9876 ./send_oneway one two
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
    if (status == RJ_OK) /* Or not even a wrong address would show. */
        status = rj_producer_connect(producer, "greetings", &err);

    for (int i = 1; i < argc && status == RJ_OK; i++) {
        rj_outgoing_begin(message, "greetings", argv[i], strlen(argv[i]));
        status = rj_producer_send_oneway(producer, message, &err);
    }

    rj_outgoing_free(message);
    rj_producer_close(producer);
    if (status != RJ_OK)
        fprintf(stderr, "send_oneway: %s\n", err.text);
    return status != RJ_OK;
}
