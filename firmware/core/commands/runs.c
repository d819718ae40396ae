/* Commands that set a model up, train it, and follow its progress. */
#include "commands/commands.h"
#include "scalar.h"
#include "store/job.h"
#include "trainer/trainer.h"

#define STEPS_A_REPLY 64u
#define POINTS_A_REPLY 40u

static engine_config read_sizes(request *r, uint32_t vocab) {
    engine_config config = {.vocab = vocab};
    config.width = arg_uint(r, "width", 2, ENGINE_MAX_WIDTH, 160);
    config.ffn = arg_uint(r, "ffn", 2, ENGINE_MAX_FFN, 4 * config.width);
    config.context = arg_uint(r, "context", 2, ENGINE_MAX_CONTEXT, 32);
    config.compact = arg_flag(r, "compact");
    return config;
}

outcome command_plan(request *r) {
    corpus_label label = corpus.ready ? corpus.label : (corpus_label){0};
    arg_require(r, "width");
    engine_config config = read_sizes(r, arg_uint(r, "vocab", 2, ENGINE_MAX_VOCAB, label.vocab));
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    if (config.vocab == 0) return OUTCOME_NO_CORPUS;
    engine_plan plan = engine_plan_for(&config);
    put_uint("params", plan.params);
    put_uint("internal_bytes", plan.internal_bytes);
    put_uint("psram_bytes", plan.psram_bytes);
    put_uint("checkpoint_bytes", slot_used_bytes(&config));
    put_uint("flash_needed", manifest_flash_needed(&config, &label));
    return OUTCOME_OK;
}

static model_settings read_settings(request *r) {
    model_settings s = {.config = read_sizes(r, corpus.label.vocab)};
    s.config.plain = arg_flag(r, "plain");
    s.config.one_worker = arg_uint(r, "workers", 1, PORT_WORKERS, PORT_WORKERS) == 1;
    s.recipe.seed = arg_uint(r, "seed", 0, UINT32_MAX, 1);
    s.recipe.batch = arg_uint(r, "batch", 1, ENGINE_MAX_BATCH, 8);
    s.recipe.steps = arg_uint(r, "steps", 1, MODEL_MAX_STEPS, 1000);
    s.recipe.lr = arg_real(r, "lr", 0.05f);
    return s;
}

outcome command_configure(request *r) {
    static const char *const starts[] = {
        [ENGINE_FRESH] = "fresh", [ENGINE_STRESSED] = "stressed", NULL};
    model_settings settings = read_settings(r);
    engine_start start = (engine_start)arg_word(r, "start", starts);
    uint32_t step = arg_uint(r, "step", 0, settings.recipe.steps, 0);
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    if (!corpus.ready) return OUTCOME_NO_CORPUS;
    if (!corpus_suits(&corpus.label, settings.config.context)) return OUTCOME_BAD_CORPUS;
    trainer_release();
    outcome result = model_create(&settings);
    if (result != OUTCOME_OK) return result;
    model_seed(start, step);
    put_uint("params", engine_plan_for(&settings.config).params);
    put_uint("state_bytes", model_state_bytes());
    return OUTCOME_OK;
}

outcome command_release(request *r) {
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    trainer_release();
    return OUTCOME_OK;
}

outcome command_train(request *r) {
    uint32_t steps = arg_uint(r, "steps", 0, UINT32_MAX, UINT32_MAX), until;
    step_options options;
    options.probe = arg_flag(r, "probe");
    options.count = arg_flag(r, "count");
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    outcome result = trainer_start(steps, options, &until);
    if (result == OUTCOME_OK) put_uint("until", until);
    return result;
}

outcome command_stop(request *r) {
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    trainer_stop();
    return OUTCOME_OK;
}

outcome command_status(request *r) {
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    trainer_put_status();
    return OUTCOME_OK;
}

outcome command_steps(request *r) {
    uint32_t first = arg_needed_uint(r, "first", 1, UINT32_MAX);
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    if (!model.engine && !trainer_is_running()) return OUTCOME_NO_MODEL;
    uint32_t last = model.progress.step, oldest = last + 1 - model.recent_count, count = 0;
    if (first < oldest) first = oldest;
    step_record records[STEPS_A_REPLY];
    for (; count < STEPS_A_REPLY && first + count <= last; count++)
        records[count] = model.recent[(first + count) % MODEL_RECENT_STEPS];
    put_uint("first", first);
    put_base64("data", records, count * sizeof records[0]);
    return OUTCOME_OK;
}

outcome command_history(request *r) {
    uint32_t first = arg_needed_uint(r, "first", 0, UINT32_MAX);
    if (!args_sound(r)) return OUTCOME_BAD_ARGUMENT;
    if (!model.engine && !trainer_is_running()) return OUTCOME_NO_MODEL;
    uint32_t total = model.history.count;
    first = least(first, total);
    put_uint("total", total);
    put_base64("data", model.history.points + first,
               least(POINTS_A_REPLY, total - first) * sizeof(history_point));
    return OUTCOME_OK;
}
