/* The consumer's rows of the table in client/conf.h. */
#ifndef RJ_CLIENT_CONSUMER_OPTIONS_H
#define RJ_CLIENT_CONSUMER_OPTIONS_H

#define RJ_CONSUMER_OPTIONS(X)

#endif
