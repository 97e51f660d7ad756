/* `ramjet doctor`: its examinations, each of which tells what it finds as it goes. */
#ifndef RJ_CLI_DOCTOR_H
#define RJ_CLI_DOCTOR_H

#include "cli/question.h"

struct rj_doctor {
    struct rj_admin *admin;
    json_t *findings;
    int problem_count;
    bool has_apache; /* Whose brokers do not see conflicts themselves. */
};

enum rj_verdict { RJ_WELL, RJ_DOUBTFUL, RJ_ILL };

/* `check` is a stable name for programs. `remedy` is NULL if all is well. */
void rj_doctor_tell(struct rj_doctor *doctor, enum rj_verdict verdict, const char *check,
                    const char *remedy, const char *format, ...) RJ_PRINTF(5, 6);

/* False if there is no broker to examine. */
bool rj_examine_name_servers(struct rj_doctor *doctor);
rj_status rj_examine_brokers(struct rj_doctor *doctor);
rj_status rj_examine_topic(struct rj_doctor *doctor, const char *topic);
/* `only` is NULL for all. */
rj_status rj_examine_groups(struct rj_doctor *doctor, const char *only);

#endif
