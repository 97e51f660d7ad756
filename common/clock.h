/* Due times and stored times are wall-clock; leases and timeouts are monotonic. */
#ifndef RJ_COMMON_CLOCK_H
#define RJ_COMMON_CLOCK_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

int64_t rj_wall_ms(void);
int64_t rj_monotonic_ms(void);
int64_t rj_monotonic_ns(void);
int64_t rj_process_cpu_ns(void);
int64_t rj_thread_cpu_ns(void);

/* A condition variable whose timed waits ignore steps of the wall clock. */
void rj_cond_init(pthread_cond_t *cond);
/* False once rj_monotonic_ms() has reached `deadline_ms`. */
bool rj_cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline_ms);

#endif
