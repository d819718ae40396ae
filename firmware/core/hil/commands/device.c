/* Commands about the board and its firmware. */
#include "hil/commands/commands.h"
#include "hil/protocol/link.h"
#include "hil/run/memory.h"
#include "hil/run/trainer.h"
#include "hil/scalar.h"

#define PROTOCOL_VERSION 1u

void hil_put_identity(hil_t *h) {
    const hil_identity *board = &h->identity;
    hil_put_uint(h, "protocol", PROTOCOL_VERSION);
    hil_put_hex(h, "build", board->build_id, sizeof board->build_id);
    hil_put_word(h, "kind", board->kind);
    hil_put_word(h, "clock", board->clock);
    hil_put_word(h, "chip", board->chip);
    hil_put_hex(h, "mac", board->mac, sizeof board->mac);
    hil_put_word(h, "reset", board->reset_reason);
    hil_put_uint(h, "flash_bytes", board->flash_bytes);
    hil_put_uint(h, "psram_bytes", board->psram_bytes);
    hil_put_uint(h, "store_bytes", board->store_bytes);
    hil_put_word(h, "kernels", h->kernels);
    hil_put_word(h, "learner", h->learner.name);
    hil_put_uint(h, "example_bytes", h->learner.example_bytes);
    if (h->learner.predict) hil_put_uint(h, "outputs", h->learner.signature.outputs);
    hil_put_uint(h, "rx_bytes", hil_max(board->rx_bytes, HIL_RX_BYTES));
    hil_put_uint(h, "max_baud", h->platform.serial_max_baud ? h->platform.serial_max_baud() : 0);
}

static hil_result hello(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_put_identity(h);
    return HIL_OK;
}

static void put_heap(hil_t *h, hil_heap heap, const char *free_key, const char *min_key,
                     const char *largest_key) {
    hil_heap_stats stats = h->platform.heap_stats(heap);
    hil_put_uint(h, free_key, stats.free_bytes);
    hil_put_uint(h, min_key, stats.free_min_bytes);
    hil_put_uint(h, largest_key, stats.largest_block_bytes);
}

static void put_stack(hil_t *h, unsigned worker, const char *size_key, const char *min_key) {
    hil_stack_stats stats = {0};
    if (h->platform.stack_stats) stats = h->platform.stack_stats(worker);
    hil_put_uint(h, size_key, stats.size_bytes);
    hil_put_uint(h, min_key, stats.free_min_bytes);
}

static hil_result memory(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    put_heap(h, HIL_INTERNAL, "internal_free", "internal_free_min", "internal_largest");
    put_heap(h, HIL_PSRAM, "psram_free", "psram_free_min", "psram_largest");
    put_stack(h, 0, "stack0_size", "stack0_free_min");
    put_stack(h, 1, "stack1_size", "stack1_free_min");
    hil_put_uint(h, "state_bytes", hil_memory_state_bytes(h));
    hil_put_uint(h, "static_bytes", h->identity.static_bytes);
    /* The guard words are only read, and no layer is running, so this is safe within a step. */
    bool heaps_intact = !h->platform.heaps_intact || h->platform.heaps_intact();
    hil_put_uint(h, "intact", heaps_intact && hil_model_intact(h));
    return HIL_OK;
}

static hil_result status(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_put_status(h);
    return HIL_OK;
}

static hil_result reboot(hil_t *h, hil_request *r) {
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_link_reply(h, r, HIL_OK);
    for (;;) h->platform.reboot();
}

static hil_result count_stalls(hil_t *h, hil_request *r) {
    if (!h->platform.count_stalls) return HIL_UNKNOWN_COMMAND;
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    hil_psram_traffic traffic = h->platform.count_stalls();
    hil_put_uint(h, "psram_fills", traffic.fills);
    hil_put_uint(h, "psram_writebacks", traffic.writebacks);
    return HIL_OK;
}

const hil_command hil_device_commands[] = {
    {"hello", hello, HIL_AT_ONCE},
    {"baud", hil_answer_baud, HIL_AT_ONCE},
    {"status", status, HIL_AT_ONCE},
    {"memory", memory, HIL_AT_ONCE},
    {"reboot", reboot, HIL_AT_ONCE},
    {"stalls", count_stalls, HIL_WHEN_FREE},
    {0},
};
