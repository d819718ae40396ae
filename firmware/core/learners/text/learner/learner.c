/* Implements the library's callbacks with the engine. */
#include "learners/text/learner/learner.h"

#include "hil/app_kind.h"
#include "hil/scalar.h"
#include "nn/hil_platform.h"

#define IDLE_WAIT_MS 100u
#define PIECE_TOKENS 4096u

nn_platform text_platform(hil_t *hil) { return nn_platform_of(hil); }

static const char *boot(hil_t *hil) {
    nn_platform platform = text_platform(hil);
    return text_engine_boot(&platform);
}

/* A corpus is accepted only if its held-out tenth holds a whole window. */
static bool accepts(const hil_job *job) {
    const text_settings *s = job->settings;
    uint32_t tokens = corpus_length(&job->dataset), vocab = corpus_vocab(&job->dataset);
    return vocab >= 2 && vocab <= ENGINE_MAX_VOCAB && tokens <= TEXT_MAX_TOKENS &&
           job->dataset.length == corpus_label(tokens, vocab).length &&
           tokens >= 10 * (s->context + 1);
}

static bool validate(hil_t *hil, const hil_dataset_label *label, const uint8_t *data) {
    uint32_t vocab = corpus_vocab(label);
    if (vocab > ENGINE_MAX_VOCAB || label->length != corpus_length(label) + 4ull * vocab)
        return false;
    for (uint32_t at = 4 * vocab; at < label->length;) {
        for (uint32_t end = hil_min(at + PIECE_TOKENS, label->length); at < end; at++)
            if (data[at] >= vocab) return false;
        hil_yield(hil);
    }
    return true;
}

static hil_plan plan(const hil_job *job) {
    const text_settings *s = job->settings;
    engine_config config = text_config(job);
    engine_plan sizes = text_engine_plan_for(&config);
    hil_dtype real_type = s->compact ? HIL_BFLOAT16 : HIL_FLOAT32;
    bool floats = s->recipe == RECIPE_CLASSIC;
    return (hil_plan){
        .params = sizes.params,
        .heap_bytes = {[HIL_INTERNAL] = sizes.internal_bytes, [HIL_PSRAM] = sizes.psram_bytes},
        .arrays = {{sizes.array_bytes[ENGINE_WEIGHTS], floats ? real_type : HIL_INT16},
                   {sizes.array_bytes[ENGINE_MOMENTUM], floats ? real_type : HIL_BYTES}},
        .batch = s->batch,
        .heldout = (corpus_length(&job->dataset) / 10 - 1) / s->context,
        .header_bytes = 4 * config.vocab,
    };
}

static void *create(const hil_job *job) {
    static text_model model;
    nn_platform platform = text_platform(job->hil);
    engine_config config = text_config(job);
    model = (text_model){.engine = text_engine_create(&platform, &config)};
    return model.engine ? &model : NULL;
}

static void destroy(const hil_job *job) { text_engine_destroy(engine_of(job)); }

static bool intact(const hil_job *job) { return text_engine_guards_intact(engine_of(job)); }

static void start(const hil_job *job) {
    const text_settings *s = job->settings;
    text_engine_seed(engine_of(job), job->seed, (engine_start)s->start);
    engine_corpus corpus = corpus_of(job);
    if (s->start == ENGINE_FRESH) text_engine_count_symbols(engine_of(job), &corpus);
}

static float step(const hil_job *job, uint32_t number) {
    text_model *model = job->model;
    engine_recipe recipe = text_recipe(job);
    engine_corpus corpus = corpus_of(job);
    text_engine_set_probing(model->engine, job->probe);
    text_engine_set_counting(model->engine, job->count);
    float loss = text_engine_step(model->engine, &recipe, &corpus, number);
    model->probed |= job->probe;
    return loss;
}

static float evaluate(const hil_job *job, uint32_t most, uint32_t *used) {
    engine_corpus corpus = corpus_of(job);
    if (job->count) text_engine_begin_count(engine_of(job));
    float loss = text_engine_evaluate(engine_of(job), &corpus, most, used);
    if (job->count) text_engine_end_count(engine_of(job));
    return loss;
}

static void read_array(const hil_job *job, uint32_t array, uint32_t offset, void *bytes,
                       uint32_t length) {
    text_engine_read(engine_of(job), (engine_array)array, offset, bytes, length);
}

static void write_array(const hil_job *job, uint32_t array, uint32_t offset, const void *bytes,
                        uint32_t length) {
    text_engine_write(engine_of(job), (engine_array)array, offset, bytes, length);
}

static const hil_learner text_learner = {
    .name = "text",
    .settings = text_setting_table,
    .start = start,
    .step = step,
    .evaluate = evaluate,
    .plan = plan,
    .create = create,
    .destroy = destroy,
    .read = read_array,
    .write = write_array,
    .intact = intact,
    .boot = boot,
    .resolve = text_resolve,
    .accepts = accepts,
    .validate = validate,
    .caption = text_caption,
    .commands = text_commands,
    .old_format = &text_format_1,
};

void text_main(const hil_platform *platform) {
    static hil_t hil;
    hil_init_as(&hil, &(hil_config){&text_learner, platform, IDLE_WAIT_MS}, &hil_trainer_app);
    for (;;) hil_poll(&hil);
}
