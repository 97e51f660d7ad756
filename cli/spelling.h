/* Finding the name that a mistyped one was meant to be. */
#ifndef RJ_CLI_SPELLING_H
#define RJ_CLI_SPELLING_H

struct rj_guess {
    const char *typed;
    const char *best; /* Borrowed. NULL until a name comes close. */
    int distance;
};

void rj_guess_consider(struct rj_guess *guess, const char *name);

#endif
