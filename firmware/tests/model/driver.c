/* Runs a generated model's learner in the library, for tests/model/driver.py.
 *
 * Each order is a line on stdin, and any bytes follow it. Each answer is its length on a line, and
 * then its bytes. Unless the order `threads` was given, the workers run in turn, and the virtual
 * board's own code checks the PSRAM rule in every parallel section. */
#include "../../ports/host/host.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "hil/hil.h"
#include "hil/run/dataset.h"
#include "hil/run/model.h"
#include "hil/run/settings.h"
#include "nn/model/model.h"

extern const nn_model *const model_under_test;

static hil_t hil;
static hil_settings settings;
static uint8_t *psram;
static uint32_t psram_used, heap_bytes[HIL_HEAPS];
static bool uses_threads;
static unsigned running_worker;

static _Noreturn void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    _exit(1);
}

/* ---- What ports/host/psram.c and ports/virtual/psram_rule.c need of a board ---- */

board_settings board;
uint64_t workers_clock_ns(void) { return 0; }
void workers_set_clock_ns(uint64_t ns) { (void)ns; }
void heaps_lose_psram_line(void) {}
void report_text(const char *text) { fputs(text, stderr); }
void machine_flush_psram(void) {
    if (!uses_threads) psram_rule_assume_flushed();
}

static void handle_fault(int number, siginfo_t *fault, void *context) {
    (void)number, (void)context;
    if (!psram_holds(fault->si_addr)) fail("the model used a bad address");
    if (psram_allows_fault()) return;
    psram_rule_report(running_worker);
    fail("");
}

/* ---- The platform ---- */

static void identify(hil_identity *identity) {
    *identity = (hil_identity){"virtual", "host-cpu", "esp32s3", "poweron",
                               .psram_bytes = heap_bytes[HIL_PSRAM]};
}

static void reboot(void) { fail("the library rebooted"); }
static uint64_t clock_us(void) { return 0; }
static uint32_t uptime_ms(void) { return 0; }
static void serial_write(const char *bytes, size_t length) { (void)bytes, (void)length; }

static size_t serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms) {
    (void)bytes, (void)capacity, (void)wait_ms;
    return 0;
}

static hil_heap_stats heap_stats(hil_heap heap) {
    uint32_t left = heap_bytes[heap] - (heap == HIL_PSRAM ? psram_used : 0);
    return (hil_heap_stats){left, left, left};
}

static void *allocate(hil_heap heap, size_t bytes) {
    bytes = nn_round_up((uint32_t)bytes, 16);
    if (bytes > heap_stats(heap).free_bytes) return NULL;
    if (heap == HIL_INTERNAL) return aligned_alloc(16, bytes);
    psram_used += (uint32_t)bytes;
    return psram + psram_used - bytes;
}

static void release(void *block) {
    if (!psram_holds(block)) free(block);
}

typedef struct {
    hil_work *work;
    void *context;
} section;

static void *run_worker_1(void *given) {
    const section *s = given;
    s->work(s->context, 1);
    return NULL;
}

static void parallel(hil_work *work, void *context) {
    section s = {work, context};
    if (uses_threads) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, run_worker_1, &s) != 0) fail("no thread");
        work(context, 0);
        pthread_join(thread, NULL);
        return;
    }
    psram_rule_before_worker_1();
    work(context, running_worker = 1);
    psram_rule_before_worker_0();
    work(context, running_worker = 0);
    psram_rule_after_section();
}

const hil_platform *hil_port(void) {
    static const hil_platform platform = {identify,
                                          reboot,
                                          clock_us,
                                          uptime_ms,
                                          .serial_read = serial_read,
                                          .serial_write = serial_write,
                                          .alloc = allocate,
                                          .free = release,
                                          .heap_stats = heap_stats,
                                          .parallel = parallel,
                                          .flush_psram = port_flush_psram};
    return &platform;
}

/* ---- The chip silently drops the low bits of a wide load's address, which a host does not. So
 * these stand in front of the kernels that need aligned rows. ---- */

#define ADDRESS(pointer) ((uintptr_t)(pointer))

static void check_rows(uintptr_t addresses, uint32_t strides, uint32_t n) {
    if (n >= NN_LANES && (addresses % 16 || strides % NN_LANES)) fail("a row is not aligned");
}

static void multiply(const nn_pair_matmul *p) {
    check_rows(ADDRESS(p->out) | ADDRESS(p->pairs) | ADDRESS(p->b), p->out_stride | p->b_stride,
               p->n);
    nn_fast_kernels.multiply(p);
}

static void madd_rows(float *out, const float *a, const float *b, const float *c, uint32_t n) {
    check_rows(ADDRESS(out) | ADDRESS(a) | ADDRESS(b) | ADDRESS(c), 0, n);
    nn_fast_kernels.madd_rows(out, a, b, c, n);
}

static void copy(float *out, const float *in, uint32_t n) {
    check_rows(ADDRESS(out) | ADDRESS(in), 0, n);
    nn_fast_kernels.copy(out, in, n);
}

static void accumulate(float *sums, const float *in, uint32_t n, float decay) {
    check_rows(ADDRESS(sums) | ADDRESS(in), 0, n);
    nn_fast_kernels.accumulate(sums, in, n, decay);
}

static void rectify(float *out, const float *in, const float *gates, uint32_t n) {
    check_rows(ADDRESS(out) | ADDRESS(in) | ADDRESS(gates), 0, n);
    nn_fast_kernels.rectify(out, in, gates, n);
}

static void forward_with_checks(nn_pass *pass, nn_activation_memory memory) {
    static nn_kernel_set checked;
    checked = nn_fast_kernels;
    checked.multiply = multiply, checked.madd_rows = madd_rows, checked.copy = copy;
    checked.accumulate = accumulate, checked.rectify = rectify;
    for (unsigned id = 0; id < NN_WORKERS; id++) pass->pool.workers[id].kernels = &checked;
    model_under_test->training.forward(pass, memory);
}

/* ---- Orders ---- */

static const char *word(void) { return strtok(NULL, " \n"); }
static uint32_t number(void) { return (uint32_t)strtoul(word(), NULL, 10); }

static void *receive(uint32_t length) {
    void *bytes = malloc(length);
    if (fread(bytes, 1, length, stdin) != length) fail("an order was cut short");
    return bytes;
}

static void set(const char *name, const char *text) {
    uint32_t whole = (uint32_t)strtoul(text, NULL, 10);
    uint32_t *libraries = !strcmp(name, "seed")      ? &settings.seed
                          : !strcmp(name, "steps")   ? &settings.steps
                          : !strcmp(name, "workers") ? &settings.workers
                                                     : NULL;
    if (libraries) {
        *libraries = whole;
        return;
    }
    const hil_setting *s = hil.learner.settings;
    while (s->name && strcmp(s->name, name)) s++;
    if (!s->name) fail("there is no such setting");
    hil_value *value = &settings.own[hil_setting_index(s)];
    value->uint = whole;
    if (s->type == HIL_REAL) value->real = strtof(text, NULL);
    if (s->type != HIL_WORD) return;
    for (value->uint = 0; s->words[value->uint] && strcmp(s->words[value->uint], text);)
        value->uint++;
}

static void create(FILE *answer) {
    hil_dataset_label label = {0};
    label.shape[0] = number(), label.shape[1] = number(), label.length = number();
    if (hil_dataset_begin(&hil, &label) != HIL_OK) fail("the dataset does not fit");
    void *data = receive(label.length);
    hil_dataset_append(&hil, data, label.length);
    free(data);
    hil.dataset.ready = true;
    hil_job job = hil_job_of(&hil, &settings, &label);
    const char *conflict = hil.learner.resolve(settings.own);
    if (conflict)
        fputs(conflict, answer);
    else if (!hil_settings_valid(&hil, &settings))
        fputs("settings", answer);
    else if (!hil_dataset_suits(&job) || !hil.learner.validate(&hil, &label, hil.dataset.bytes))
        fputs("dataset", answer);
    else if (hil_model_create(&hil, &settings, &label) != HIL_OK)
        fputs("memory", answer);
    else
        hil_model_seed(&hil, 0);
}

static void obey(const char *order, FILE *answer) {
    const hil_job *job = &hil.model.job;
    if (!strcmp(order, "boot")) {
        heap_bytes[HIL_INTERNAL] = number(), heap_bytes[HIL_PSRAM] = number();
        uses_threads = number();
        static nn_model model;
        model = *model_under_test;
        model.training.forward = forward_with_checks;
        const char *problem =
            hil_init(&hil, &(hil_config){nn_model_learner(&model), hil_port(), 0});
        if (problem) fail(problem);
        settings = hil_settings_default(&hil);
        for (const char *name; (name = word());) set(name, word());
    } else if (!strcmp(order, "create")) {
        create(answer);
    } else if (!strcmp(order, "tensors")) {
        hil_tensor t;
        for (uint32_t i = 0; hil.learner.tensor(job, i, &t); i++)
            fprintf(answer, "%s %u %u %u %u\n", t.name, t.array, t.offset, t.rows * t.columns,
                    t.dtype);
    } else if (!strcmp(order, "read")) {
        uint32_t array = number(), length = hil_array_bytes(&hil, array);
        void *bytes = malloc(length + 1);
        hil.learner.read(job, array, 0, bytes, length);
        fwrite(bytes, 1, length, answer);
        free(bytes);
    } else if (!strcmp(order, "write")) {
        uint32_t offset = number(), length = number();
        void *bytes = receive(length);
        hil.learner.write(job, HIL_WEIGHTS, offset, bytes, length);
        free(bytes);
    } else if (!strcmp(order, "step")) {
        hil.model.examples_drawn = 0;
        hil.model.job.probe = true; /* so that it keeps every gradient */
        fprintf(answer, "%a", hil.learner.step(job, hil.model.progress.step));
        hil.model.progress.step++;
    } else if (!strcmp(order, "evaluate")) {
        uint32_t used;
        fprintf(answer, "loss %a", hil.learner.evaluate(job, UINT32_MAX, &used));
        if (hil.model.metrics[0].name)
            fprintf(answer, " %s %a", hil.model.metrics[0].name, hil.model.metrics[0].value);
    } else if (!strcmp(order, "predict")) {
        float *outputs = malloc(model_under_test->output_size * sizeof *outputs);
        hil.learner.predict(job, job->data + number() * hil.learner.example_bytes, outputs);
        fwrite(outputs, sizeof *outputs, model_under_test->output_size, answer);
        free(outputs);
    } else {
        fail("there is no such order");
    }
    if (!hil_model_intact(&hil)) fail("the model wrote outside a buffer");
}

int main(void) {
    psram = machine_psram();
    struct sigaction on_fault = {.sa_sigaction = handle_fault, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &on_fault, NULL);
    sigaction(SIGBUS, &on_fault, NULL);
    for (char line[1024]; fgets(line, sizeof line, stdin);) {
        char *bytes;
        size_t length;
        FILE *answer = open_memstream(&bytes, &length);
        obey(strtok(line, " \n"), answer);
        fclose(answer);
        printf("%zu\n", length);
        fwrite(bytes, 1, length, stdout);
        fflush(stdout);
        free(bytes);
    }
    _exit(0);
}
