#include "meter.h"

#include "kernels.h"

void nn_meter_clear(nn_meter *m, const nn_platform *platform, const char *const *names,
                    nn_meter_account *accounts, uint32_t layers) {
    __builtin_memset(m, 0, sizeof *m);
    if (layers) __builtin_memset(accounts, 0, layers * sizeof *accounts);
    m->platform = platform;
    m->names = names;
    m->accounts = accounts;
    m->layers = layers;
    nn_tally_clear();
}

static nn_meter_reading begin_partition(const nn_meter *m) {
    nn_meter_reading start;
    start.ticks = nn_platform_counter(m->platform);
    start.counted = nn_cpu_counts_now();
    return start;
}

/* Returns the cost of what one worker did since `start`. */
static nn_meter_account end_partition(const nn_meter *m, const nn_meter_reading *start) {
    uint32_t ticks = nn_platform_counter(m->platform) - start->ticks;
    nn_cpu_counts t = nn_cpu_counts_since(&start->counted);
    /* The chip does a wide load or store in one instruction, where the ticks count NN_LANES. */
    uint64_t cycles = (uint64_t)ticks - (NN_LANES - 1) * (t.loads + t.stores) + t.stalls;
    return (nn_meter_account){{
        [NN_COST_TICKS] = ticks,
        [NN_COST_LOADS] = t.loads,
        [NN_COST_STORES] = t.stores,
        [NN_COST_STALLS] = t.stalls,
        [NN_COST_INT8_MAC] = t.int8_mac,
        [NN_COST_INT8_CYCLES] = t.int8_cycles,
        [NN_COST_INT8_SLACK] = t.int8_slack,
        [NN_COST_READ] = (uint64_t)t.psram_fills * NN_CACHE_LINE_BYTES,
        [NN_COST_WRITTEN] = (uint64_t)t.psram_writebacks * NN_CACHE_LINE_BYTES,
        [NN_COST_FLASH] = (uint64_t)t.flash_fills * NN_CACHE_LINE_BYTES,
        [NN_COST_PATH] = cycles,
        [NN_COST_WAIT] = t.bus_cycles,
        [NN_COST_CAUTIOUS_PATH] = cycles + t.int8_slack + t.bus_cycles,
        [NN_COST_ELAPSED] = ticks,
    }};
}

static void add_account(nn_meter_account *sum, const nn_meter_account *part) {
    for (unsigned field = 0; field < NN_COST_FIELDS; field++)
        sum->costs[field] += part->costs[field];
}

void nn_meter_start(nn_meter *m) {
    if (m->running) return;
    m->running = true;
    m->serial_start = begin_partition(m);
}

void nn_meter_stop(nn_meter *m) {
    if (!m->running) return;
    nn_meter_account serial = end_partition(m, &m->serial_start);
    add_account(&m->serial, &serial);
    nn_tally_close(false);
    m->running = false;
}

static bool overlaps(const nn_platform *platform, nn_partition_order order) {
    return order == NN_PARTITIONS_AT_ONCE && platform->parallel;
}

void nn_run_partitions(const nn_platform *platform, nn_partition_order order,
                       nn_partition_work *work, void *argument) {
    if (overlaps(platform, order)) {
        platform->parallel(platform->context, work, argument);
    } else {
        work(argument, order == NN_PARTITIONS_REVERSED);
        work(argument, order != NN_PARTITIONS_REVERSED);
    }
}

typedef struct {
    nn_meter *m;
    nn_partition_work *work;
    void *argument;
    nn_meter_account partitions[NN_METER_WORKERS];
} counted_section;

static void count_partition(void *argument, unsigned worker) {
    counted_section *p = argument;
    nn_meter_reading start = begin_partition(p->m);
    p->work(p->argument, worker);
    p->partitions[worker] = end_partition(p->m, &start);
}

static uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

/* Returns how long two workers take at once, from the cycles in which each computes and waits for
 * the bus. One worker's waits hide behind the other's arithmetic. If both use the bus, nothing
 * makes them take turns on it, so nothing is hidden. */
static uint64_t duration(const uint64_t computing[], const uint64_t waiting[]) {
    if (waiting[0] && waiting[1])
        return larger(computing[0], computing[1]) + waiting[0] + waiting[1];
    return larger(computing[0] + waiting[0], computing[1] + waiting[1]);
}

/* Replaces the sums in `both` by what two workers take when they run at once. */
static void overlap(nn_meter_account *both, const nn_meter_account partitions[]) {
    uint64_t computing[NN_METER_WORKERS], cautious[NN_METER_WORKERS], waiting[NN_METER_WORKERS];
    for (unsigned worker = 0; worker < NN_METER_WORKERS; worker++) {
        computing[worker] = partitions[worker].costs[NN_COST_PATH];
        cautious[worker] = computing[worker] + partitions[worker].costs[NN_COST_INT8_SLACK];
        waiting[worker] = partitions[worker].costs[NN_COST_WAIT];
    }
    both->costs[NN_COST_PATH] = larger(computing[0], computing[1]);
    both->costs[NN_COST_WAIT] = duration(computing, waiting) - both->costs[NN_COST_PATH];
    both->costs[NN_COST_CAUTIOUS_PATH] = duration(cautious, waiting);
    both->costs[NN_COST_CONCURRENT] = cautious[cautious[1] < cautious[0]];
}

static void add_section(nn_meter *m, const nn_meter_account partitions[], bool overlapped,
                        uint32_t elapsed) {
    nn_meter_account both = partitions[0];
    add_account(&both, &partitions[1]);
    unsigned busier = partitions[1].costs[NN_COST_PATH] > partitions[0].costs[NN_COST_PATH];
    add_account(&m->busier, overlapped ? &partitions[busier] : &both);
    if (overlapped) overlap(&both, partitions);
    both.costs[NN_COST_ELAPSED] = elapsed;
    both.costs[NN_COST_HANDOVERS] = overlapped;
    add_account(m->layer < m->layers ? &m->accounts[m->layer] : &m->serial, &both);
    m->sections++;
    nn_tally_close(overlapped);
}

void nn_meter_section(nn_meter *m, nn_partition_order order, nn_partition_work *work,
                      void *argument) {
    if (!m->running) {
        nn_run_partitions(m->platform, order, work, argument);
        return;
    }
    nn_meter_stop(m);
    counted_section p = {.m = m, .work = work, .argument = argument};
    uint32_t start = nn_platform_counter(m->platform);
    nn_run_partitions(m->platform, order, count_partition, &p);
    add_section(m, p.partitions, overlaps(m->platform, order),
                nn_platform_counter(m->platform) - start);
    nn_meter_start(m);
}

static char *append(char *at, const char *end, const char *text) {
    while (*text && at < end) *at++ = *text++;
    *at = '\0';
    return at;
}

bool nn_meter_counter(const void *source, uint32_t index, char name[NN_METER_NAME_BYTES],
                      uint64_t *value) {
    static const char *const endings[NN_COST_FIELDS] = {
        "_ticks",         "_loads",      "_stores",  "_stalls",    "_int8_mac", "_int8_cycles",
        "_int8_slack",    "_read",       "_written", "_flash",     "_path",     "_wait",
        "_cautious_path", "_concurrent", "_elapsed", "_handovers",
    };
#ifdef NN_TALLIES
    if (index >= NN_FIRST_TALLY) return nn_tally_read(index - NN_FIRST_TALLY, name, value);
#endif
    const nn_meter *m = source;
    const char *end = name + NN_METER_NAME_BYTES - 1;
    uint32_t account = index / NN_COST_FIELDS, field = index % NN_COST_FIELDS;
    if (!m->platform || index > (m->layers + 2) * NN_COST_FIELDS) return false;
    if (account == m->layers + 2) {
        append(name, end, "phases");
        *value = m->sections;
        return true;
    }
    const char *own_name = account == m->layers ? "serial" : "busier";
    const nn_meter_account *own = account == m->layers ? &m->serial : &m->busier;
    bool is_layer = account < m->layers;
    append(append(name, end, is_layer ? m->names[account] : own_name), end, endings[field]);
    *value = (is_layer ? &m->accounts[account] : own)->costs[field];
    return true;
}
