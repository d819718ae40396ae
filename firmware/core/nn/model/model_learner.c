#include "model_learner.h"

#include "hil/teach/signature.h"
#include "nn/hil_platform.h"

#define MAX_BATCH 4096u
#define ACCOUNT_NAME_BYTES 12u

typedef enum { LINEAR, COSINE, CONSTANT } lr_schedule;

typedef struct {
    uint32_t batch;
    float lr, momentum, weight_decay, label_smoothing;
    uint32_t loss, optimizer, schedule, precision;
    uint32_t fingerprint; /* A stored job holds this, so no other model takes its checkpoints. */
    uint32_t rounding_log_bytes; /* Only the lock-step check asks for one (quantization.h). */
} model_settings;

/* Each list is in the order of its enum. */
static const char *const losses[] = {"cross_entropy", "binary_cross_entropy", "mse", NULL};
static const char *const optimizers[] = {"adam", "adamw", "sgd", NULL};
static const char *const schedules[] = {"linear", "cosine", "constant", NULL};
static const char *const precisions[] = {"float32", "int8", NULL};

static const hil_setting setting_table[] = {
    HIL_UINT_SETTING(model_settings, batch, 1, MAX_BATCH, 16),
    HIL_REAL_SETTING(model_settings, lr, 0, 1000, 1e-3f),
    HIL_REAL_SETTING(model_settings, momentum, 0, 1, 0),
    HIL_REAL_SETTING(model_settings, weight_decay, 0, 1000, 0),
    HIL_REAL_SETTING(model_settings, label_smoothing, 0, 1, 0),
    HIL_WORD_SETTING(model_settings, loss, losses),
    HIL_WORD_SETTING(model_settings, optimizer, optimizers),
    HIL_WORD_SETTING(model_settings, schedule, schedules),
    HIL_WORD_SETTING(model_settings, precision, precisions),
    HIL_UINT_SETTING(model_settings, fingerprint, 0, UINT32_MAX, 0),
    {"rounding_log_bytes", HIL_UINT, offsetof(model_settings, rounding_log_bytes),
     .max.uint = 1u << 30, .unstored = true},
    HIL_SETTINGS_END,
};

/* The meter has an account for each layer, and then these. */
enum { INPUT_ACCOUNT, LOSS_ACCOUNT, OPTIMIZER_ACCOUNT, OWN_ACCOUNTS };

/* These buffers lie in the model's arena. */
typedef struct {
    nn_activation_memory activations;
    nn_buffer scratch, rounding_log;
    const void **examples; /* those of the current pass, or after the gathering their targets */
    nn_output_sums *probes;
    bool probed; /* whether a step has filled the probes */
    nn_meter_account *accounts;
    const char **account_names;
    char (*name_texts)[ACCOUNT_NAME_BYTES];
} buffers;

static const nn_model *model;
static uint32_t layer_count;
static buffers memory;
static nn_pass pass;

static const char *resolve(void *settings) {
    model_settings *s = settings;
    if (s->fingerprint == 0) s->fingerprint = model->fingerprint;
    if (s->fingerprint != model->fingerprint) return "fingerprint";
    if (s->loss != model->loss) return "loss";
    if (s->precision != model->precision) return "precision";
    if (s->label_smoothing != 0 && model->loss != NN_CROSS_ENTROPY) return "label_smoothing";
    return model->whole_batch && s->batch > model->training.examples_per_pass ? "batch" : NULL;
}

static nn_loss loss_of(float label_smoothing) {
    return (nn_loss){model->loss, model->output_size, model->classes, label_smoothing};
}

static nn_optimizer optimizer_of(const hil_job *job, uint32_t step) {
    const model_settings *s = job->settings;
    float left = (float)(job->steps - nn_min(step, job->steps)) / (float)job->steps;
    float sine = nn_real_sin_pi(left / 2); /* Its square is (1 + cos(pi step / steps)) / 2. */
    float factor = s->schedule == LINEAR ? left : s->schedule == COSINE ? sine * sine : 1;
    return (nn_optimizer){(nn_optimizer_kind)s->optimizer, s->lr * factor, s->momentum,
                          s->weight_decay};
}

/* ---- Memory ---- */

static void *take(hil_arena *arena, hil_placement place, uint32_t bytes) {
    return bytes ? hil_arena_take(arena, place, bytes) : NULL;
}

/* PyTorch's names are too long for a counter, so the host finds them by these numbers. */
static void name_accounts(void) {
    for (uint32_t layer = 0; layer < layer_count; layer++) {
        char *text = memory.name_texts[layer] + ACCOUNT_NAME_BYTES - 1;
        uint32_t rest = layer;
        do *--text = (char)('0' + rest % 10);
        while (rest /= 10);
        text -= sizeof "layer" - 1;
        memory.account_names[layer] = __builtin_memcpy(text, "layer", sizeof "layer" - 1);
    }
    memory.account_names[layer_count + INPUT_ACCOUNT] = "input";
    memory.account_names[layer_count + LOSS_ACCOUNT] = "loss";
    memory.account_names[layer_count + OPTIMIZER_ACCOUNT] = "optimizer";
}

static void layout(const hil_job *job, hil_layout *l) {
    hil_arena *arena = hil_layout_arena(l);
    nn_optimizer optimizer = optimizer_of(job, 0);
    for (nn_parameter *const *p = model->parameters; *p; p++)
        nn_parameter_declare(l, *p, &optimizer);
    uint32_t examples =
        nn_max(model->training.examples_per_pass, model->inference.examples_per_pass);
    uint32_t accounts = layer_count + OWN_ACCOUNTS;
    buffers b = {.scratch.bytes = model->scratch_bytes};
    b.scratch.at = hil_arena_take(arena, HIL_IN_INTERNAL, model->scratch_bytes);
    b.activations.internal = take(arena, HIL_IN_INTERNAL, model->activation_bytes[HIL_INTERNAL]);
    b.activations.psram = take(arena, HIL_IN_PSRAM, model->activation_bytes[HIL_PSRAM]);
    b.examples = take(arena, HIL_IN_INTERNAL, examples * (uint32_t)sizeof *b.examples);
    b.probes = take(arena, HIL_IN_EITHER, model->probes * (uint32_t)sizeof *b.probes);
    b.accounts = take(arena, HIL_IN_EITHER, accounts * (uint32_t)sizeof *b.accounts);
    b.account_names = take(arena, HIL_IN_EITHER, accounts * (uint32_t)sizeof *b.account_names);
    b.name_texts = take(arena, HIL_IN_EITHER, layer_count * ACCOUNT_NAME_BYTES);
    b.rounding_log.bytes = ((const model_settings *)job->settings)->rounding_log_bytes;
    if (b.rounding_log.bytes)
        hil_buffer(l, HIL_GRADIENTS, "_roundings", &b.rounding_log.at, HIL_BYTES,
                   HIL_SHAPE(b.rounding_log.bytes));
    if (!hil_arena_is_allocated(arena)) return; /* Measuring may interrupt a step. */

    memory = b;
    name_accounts();
    pass = (nn_pass){.scratch = b.scratch};
    for (unsigned id = 0; id < NN_WORKERS; id++) pass.pool.workers[id].id = id;
    nn_platform platform = nn_platform_of(job->hil);
    nn_pool_start(&pass.pool, arena, &platform, nn_trusted_kernels());
    if (job->workers == 1) pass.pool.order = NN_PARTITIONS_IN_ORDER;
}

static void start(const hil_job *job) {
    for (uint32_t i = 0; model->parameters[i]; i++)
        nn_parameter_start(job, model->parameters[i], i);
}

/* ---- Passes ---- */

static float *address_of(nn_location place) {
    return (place.heap == HIL_PSRAM ? memory.activations.psram : memory.activations.internal) +
           place.offset;
}

static void gather_inputs(nn_worker *w, const void *input) {
    (void)w;
    uint32_t bytes = model->input_size * (uint32_t)sizeof(float);
    for (uint32_t e = 0; e < pass.examples; e++) {
        const uint8_t *example = memory.examples[e];
        nn_pool_copy(&pass.pool,
                     &(nn_transfer){(uint8_t *)input + e * bytes, example, bytes, bytes, 1, bytes});
        memory.examples[e] = example + bytes;
    }
    /* An example's ids are int32_t, and the layers take only floats. */
    float *values = (float *)input;
    for (uint32_t i = 0; model->id_limit && i < pass.examples * model->input_size; i++)
        values[i] = (float)nn_bits_of(values[i]);
}

/* Runs the first `count` of memory.examples forward, and returns their outputs. */
static float *run_forward(const nn_schedule *schedule, uint32_t first, uint32_t count) {
    pass.first_example = first;
    pass.examples = count;
    if (first == 0) pass.rounding_log = memory.rounding_log;
    nn_pass_enter(&pass, layer_count + INPUT_ACCOUNT);
    nn_pool_run_once(&pass.pool, gather_inputs, address_of(schedule->input));
    schedule->forward(&pass, memory.activations);
    nn_pass_enter(&pass, layer_count + LOSS_ACCOUNT);
    return address_of(schedule->output);
}

static void begin_count(const hil_job *job) {
    if (job->count)
        nn_pool_count(&pass.pool, memory.account_names, memory.accounts,
                      layer_count + OWN_ACCOUNTS);
}

static float step(const hil_job *job, uint32_t number) {
    const model_settings *s = job->settings;
    const nn_schedule *training = &model->training;
    nn_loss loss = loss_of(s->label_smoothing);
    nn_optimizer optimizer = optimizer_of(job, number);
    nn_update update = nn_update_of(&optimizer, number);
    pass.keeps_gradients = job->probe;
    pass.seed = job->seed;
    pass.step = number;
    pass.probes = job->probe ? memory.probes : NULL;
    if (pass.probes) __builtin_memset(pass.probes, 0, model->probes * sizeof *pass.probes);
    begin_count(job);
    nn_pass_enter(&pass, layer_count + OPTIMIZER_ACCOUNT);
    for (nn_parameter *const *p = model->parameters; *p; p++) nn_parameter_begin_step(&pass, *p);

    float sum = 0;
    for (uint32_t first = 0; first < s->batch; first += training->examples_per_pass) {
        uint32_t count = nn_min(training->examples_per_pass, s->batch - first);
        for (uint32_t e = 0; e < count; e++) memory.examples[e] = hil_next_example(job);
        pass.update = first + count == s->batch ? &update : NULL;
        float *outputs = run_forward(training, first, count);
        float *gradient = training->backward ? address_of(training->output_gradient) : outputs;
        sum += nn_loss_run(&pass, &loss, gradient, outputs, memory.examples, s->batch).loss;
        if (training->backward) training->backward(&pass, memory.activations);
    }
    memory.probed |= job->probe;
    pass.probes = NULL;
    pass.update = NULL;

    nn_pass_enter(&pass, layer_count + OPTIMIZER_ACCOUNT);
    for (nn_parameter *const *p = model->parameters; *p; p++)
        nn_parameter_update(&pass, *p, &optimizer);
    nn_meter_stop(&pass.pool.meter);
    return sum / ((float)s->batch * (float)nn_target_size(&loss));
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    const nn_schedule *inference = &model->inference;
    nn_loss loss = loss_of(((const model_settings *)job->settings)->label_smoothing);
    uint32_t total = *used = hil_heldout_count(job, most), correct = 0;
    float sum = 0;
    begin_count(job);
    for (uint32_t first = 0; first < total; first += inference->examples_per_pass) {
        uint32_t count = nn_min(inference->examples_per_pass, total - first);
        for (uint32_t e = 0; e < count; e++)
            memory.examples[e] = hil_heldout_example(job, first + e, total);
        float *outputs = run_forward(inference, first, count);
        nn_score score = nn_loss_run(&pass, &loss, outputs, outputs, memory.examples, 0);
        sum += score.loss;
        correct += score.correct;
    }
    nn_meter_stop(&pass.pool.meter);
    float targets = (float)total * (float)nn_target_size(&loss);
    if (model->loss != NN_MSE) hil_report(job, "accuracy", 100 * (float)correct / targets);
    return sum / targets;
}

const float *nn_model_infer(const void *input) {
    memory.examples[0] = input;
    return run_forward(&model->inference, 0, 1);
}

static void predict(const hil_job *job, const void *input, float *outputs) {
    (void)job;
    __builtin_memcpy(outputs, nn_model_infer(input), model->output_size * sizeof *outputs);
}

nn_model_records nn_model_inspect(void) {
    return (nn_model_records){model, &pass.pool.meter, memory.probed ? memory.probes : NULL};
}

/* ---- The dataset ---- */

static bool validate(hil_t *hil, const hil_dataset_label *label, const uint8_t *data) {
    uint32_t bytes = hil->learner.example_bytes;
    for (uint32_t e = 0; e < label->length / bytes; e++) {
        if (hil_check_example(&hil->learner, data + e * bytes, bytes) != HIL_OK) return false;
        hil_yield(hil);
    }
    return true;
}

static hil_signature signature(void) {
    static const hil_label_kind labels[] = {[NN_CROSS_ENTROPY] = HIL_CLASS_LABEL,
                                            [NN_BINARY_CROSS_ENTROPY] = HIL_BINARY_LABELS,
                                            [NN_MSE] = HIL_REAL_LABELS};
    return (hil_signature){.inputs = model->input_size,
                           .input_dtype = model->id_limit ? HIL_INT32 : HIL_FLOAT32,
                           .input_ids = model->id_limit,
                           .outputs = model->output_size,
                           .classes = model->classes,
                           .label = labels[model->loss]};
}

const hil_learner *nn_model_learner(const nn_model *given) {
    static hil_learner learner;
    model = given;
    for (layer_count = 0; model->layer_names[layer_count];) layer_count++;
    nn_loss loss = loss_of(0);
    learner = (hil_learner){
        .name = model->name,
        .settings = setting_table,
        .example_bytes = (model->input_size + nn_target_size(&loss)) * (uint32_t)sizeof(float),
        .layout = layout,
        .start = start,
        .step = step,
        .evaluate = evaluate,
        .boot = nn_boot,
        .resolve = resolve,
        .validate = validate,
        .commands = nn_model_commands,
        .predict = predict,
        .signature = signature(),
    };
    return &learner;
}
