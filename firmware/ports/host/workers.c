/* Two threads stand for the two cores. The board's clock counts their CPU time, but not waiting. */
#include "host.h"

#include <pthread.h>
#include <stdatomic.h>

#define SPIN_MAX_NS 200000u
#define SPIN_MIN_NS 1000u
#define SPIN_RETRY_EVERY 256u

/* Parallel sections run in three ways, each for a stretch, and steps repeat the same sections.
 * First they are checked against the PSRAM rule, for which the workers take turns. Then the workers
 * run at once, so that races can happen. Then sections that are too short to be worth handing over
 * run on one thread. A new model gets long stretches of the first two, and later only samples. */
#define FIRST_SECTIONS 2048u
#define SAMPLE_SECTIONS 256u
#define SAMPLE_EVERY_SECTIONS 8191u
#define LONG_PARTITION_NS 20000u
#define SECTIONS_AFTER_A_LONG_ONE 4u

/* On a busy computer the other thread is slow to wake, so the workers do not overlap anyway. */
#define MOST_SLOW_HANDOVERS 8u

/* An event that one thread signals and the other waits for. */
typedef struct {
    _Alignas(128) atomic_bool signalled;
    atomic_bool asleep;
    uint32_t spin_ns, waits;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} event;

static event started = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
static event finished = {.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};

static struct {
    void (*work)(void *context, unsigned worker);
    void *context;
    uint64_t start_ns, end_ns; /* when worker 1 started and ended, on the board's clock */
} job;

static _Thread_local uint64_t offset_ns; /* from this thread's CPU time to the board's clock */

uint64_t workers_clock_ns(void) { return host_time_ns(CLOCK_THREAD_CPUTIME_ID) + offset_ns; }

void workers_set_clock_ns(uint64_t ns) { offset_ns = ns - host_time_ns(CLOCK_THREAD_CPUTIME_ID); }

static void signal_event(event *b) {
    b->signalled = true;
    if (!b->asleep) return;
    pthread_mutex_lock(&b->lock); /* once we hold the lock, the sleeper is inside its wait */
    pthread_mutex_unlock(&b->lock);
    pthread_cond_signal(&b->wake);
}

/* Spinning is much faster than sleeping while each thread has a core, but wasted while they share
 * one. So the spin time shrinks after each failure, and is reset now and then. */
static bool spin_for(event *b) {
    if (b->waits++ % SPIN_RETRY_EVERY == 0) b->spin_ns = SPIN_MAX_NS;
    if (b->signalled) return true;
    uint64_t deadline_ns = host_time_ns(CLOCK_MONOTONIC) + b->spin_ns;
    while (!b->signalled)
        if (host_time_ns(CLOCK_MONOTONIC) > deadline_ns) {
            if (b->spin_ns > SPIN_MIN_NS) b->spin_ns /= 4;
            return false;
        }
    b->spin_ns = SPIN_MAX_NS;
    return true;
}

/* Returns whether the thread had to sleep. */
static bool wait_for(event *b) {
    bool sleeps = !spin_for(b);
    if (sleeps) {
        pthread_mutex_lock(&b->lock);
        b->asleep = true;
        while (!b->signalled) pthread_cond_wait(&b->wake, &b->lock);
        b->asleep = false;
        pthread_mutex_unlock(&b->lock);
    }
    b->signalled = false;
    return sleeps;
}

static void serve_jobs(void) {
    for (;;) {
        wait_for(&started);
        workers_set_clock_ns(job.start_ns);
        job.work(job.context, 1);
        job.end_ns = workers_clock_ns();
        signal_event(&finished);
    }
}

/* The sections that remain of each stretch. A long section does not count against `at_once`. */
static struct {
    uint32_t checked, at_once, before_sample;
} left = {.at_once = FIRST_SECTIONS, .before_sample = SAMPLE_EVERY_SECTIONS};

static void begin_stretches(uint32_t sections) {
    if (!left.checked) psram_rule_assume_flushed(); /* Nothing was watching. */
    left.checked = left.at_once = sections;
    left.before_sample = SAMPLE_EVERY_SECTIONS;
}

void machine_allocated(hil_heap heap) {
    if (heap == HIL_PSRAM) begin_stretches(FIRST_SECTIONS);
    left.at_once = FIRST_SECTIONS;
}

void machine_flush_psram(void) {
    if (left.checked) psram_rule_assume_flushed();
}

/* Runs worker 1 on its own thread. Returns whether this thread had to sleep for it at the end. */
static bool hand_over(hil_work *work, void *context, bool checked) {
    job.work = work;
    job.context = context;
    job.start_ns = workers_clock_ns();
    if (checked) psram_rule_before_worker_1();
    signal_event(&started);
    if (checked) {
        wait_for(&finished);
        psram_rule_before_worker_0();
    }
    workers_set_clock_ns(job.start_ns);
    work(context, 0);
    uint64_t end_ns = workers_clock_ns();
    if (checked) psram_rule_after_section();
    bool slept = !checked && wait_for(&finished);
    workers_set_clock_ns(end_ns > job.end_ns ? end_ns : job.end_ns);
    return slept;
}

static void run_at_once(hil_work *work, void *context) {
    static uint32_t slow_handovers;
    bool slept = hand_over(work, context, false);
    if (job.end_ns - job.start_ns >= LONG_PARTITION_NS) return;
    slow_handovers = slept ? slow_handovers + 1 : 0;
    left.at_once = slow_handovers < MOST_SLOW_HANDOVERS ? left.at_once - 1 : 0;
}

/* Runs both workers here, and takes the shorter partition off the board's clock, as if they had run
 * at once. Reading a thread's CPU time costs as much as a short partition does, so those are timed
 * by the wall clock. An interruption makes the first look long, or the second the longer. */
static void run_in_turn(hil_work *work, void *context) {
    uint64_t start_ns = host_time_ns(CLOCK_MONOTONIC);
    work(context, 0);
    uint64_t first_ns = host_time_ns(CLOCK_MONOTONIC) - start_ns;
    bool is_long = first_ns >= LONG_PARTITION_NS;
    start_ns = is_long ? workers_clock_ns() : start_ns + first_ns;
    work(context, 1);
    uint64_t second_ns = (is_long ? workers_clock_ns() : host_time_ns(CLOCK_MONOTONIC)) - start_ns;
    offset_ns -= first_ns < second_ns ? first_ns : second_ns;
    if (is_long) left.at_once = SECTIONS_AFTER_A_LONG_ONE;
}

void port_parallel(hil_work *work, void *context) {
    if (board.modes & MODE_KNOWN_COUNTS) {
        counts_run_parallel(work, context);
        return;
    }
    if (left.checked) {
        hand_over(work, context, true);
        if (--left.checked == 0) machine_psram_watch(0, 0);
        return;
    }
    (left.at_once ? run_at_once : run_in_turn)(work, context);
    if (--left.before_sample == 0) begin_stretches(SAMPLE_SECTIONS);
}

void workers_start(void) {
    stacks_start_worker(1, serve_jobs);
    stacks_start_worker(0, board_run);
}

uint64_t machine_work_us(void) { return workers_clock_ns() / 1000u; }
