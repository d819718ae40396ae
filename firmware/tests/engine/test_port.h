/* What the engine's tests may set and see of their port. */
#ifndef TEST_PORT_H
#define TEST_PORT_H

#include "port.h"

extern size_t test_heap_limit[HEAP_COUNT]; /* the largest block that each heap gives */
extern int test_blocks_held;
extern bool test_threads; /* the second worker is a thread; otherwise it runs after the first */

#endif
