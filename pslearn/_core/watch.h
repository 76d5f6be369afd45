/* How a long kernel hears of Ctrl-C and of a time limit, without knowing Python. */
#ifndef PSLEARN_WATCH_H
#define PSLEARN_WATCH_H

#include <stddef.h>

/* Visits to a node, at 10 to 200 ns each. Asking takes the GIL, so it must be rare. */
#define PS_WORK_BETWEEN_ASKS (1 << 20)

enum { PS_ABORT = -1, PS_GO_ON, PS_HURRY };

/* One for each call of a kernel. Start from zeros; without `ask`, nothing ever stops it. */
typedef struct {
    int (*ask)(void);
    ptrdiff_t work;
    int verdict;
} ps_watch;

/* Count some work. True if the kernel should abort, or else hand over the best that it has. */
static inline int ps_should_stop(ps_watch *watch, ptrdiff_t work)
{
    if ((watch->work += work) >= PS_WORK_BETWEEN_ASKS) {
        watch->work = 0;
        if (watch->ask && watch->verdict != PS_ABORT) {
            const int verdict = watch->ask();
            watch->verdict = verdict == PS_GO_ON ? watch->verdict : verdict;
        }
    }
    return watch->verdict != PS_GO_ON;
}

/* The same, for work that is of no use until it is finished. */
static inline int ps_should_abort(ps_watch *watch, ptrdiff_t work)
{
    return ps_should_stop(watch, work) && watch->verdict == PS_ABORT;
}

#endif
