/* The commands of docs/protocol.md, and when each may run. */
#ifndef COMMANDS_H
#define COMMANDS_H

#include "port.h"
#include "protocol/frame.h"
#include "protocol/link.h"

void commands_boot(void);

/* The link's handler. Answers what is quick at once, and keeps one other request waiting. */
void commands_receive(request *r);

bool commands_waiting(void);
void commands_run_waiting(void);

/* Reads its arguments, does its work, and only then puts the reply's fields. */
typedef outcome command(request *r);

/* device.c */
command command_hello, command_memory, command_reboot, command_selftest;
void device_introduce(const port_identity *identity, const char *kernels);
void put_memory_shortage(void);

/* upload.c */
command command_corpus, command_chunk, command_commit, command_symbols;

/* runs.c */
command command_plan, command_configure, command_release, command_train, command_stop,
    command_status, command_steps, command_history;

/* inspection.c */
command command_eval, command_sample, command_hash, command_weights, command_probe,
    command_counters;

/* jobs.c */
command command_store, command_checkpoint, command_load, command_job, command_exported,
    command_discard;

#endif
