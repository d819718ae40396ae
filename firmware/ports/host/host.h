/* Declarations for the host port. Include this first, because it sets libc's feature macros. */
#ifndef HOST_H
#define HOST_H

#define _GNU_SOURCE
#define _DARWIN_C_SOURCE

#include "../virtual/machine.h"

#include <time.h>

uint64_t host_time_ns(clockid_t clock);

/* Runs `body` on a new thread with a painted stack of MACHINE_STACK_BYTES. */
void stacks_start_worker(unsigned worker, void (*body)(void));
unsigned stacks_current_worker(void);
bool stacks_overflowed_into(const void *address);

void workers_start(void);
/* These get and set the calling thread's copy of the board's clock. */
uint64_t workers_clock_ns(void);
void workers_set_clock_ns(uint64_t ns);

/* Runs a parallel section on this thread, for a board with `known_counts`. */
void counts_run_parallel(hil_work *work, void *context);

bool psram_holds(const void *address);
/* Handles a fault in PSRAM. Returns false if that access is forbidden. */
bool psram_allows_fault(void);

/* Call this on each thread. It installs the crash handlers, on a stack of their own. */
void panic_watch(unsigned worker);

/* coverage.c, which is empty unless HIL_COVERAGE is defined */
bool coverage_is_allocating(void); /* whether malloc's caller is the compiler's runtime */
void coverage_start(void);
_Noreturn void coverage_exit(int status);

#endif
