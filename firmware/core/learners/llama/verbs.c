/* The app's commands, which docs/reference/protocol.md lists. */
#include "app.h"
#include "hil/scalar.h"
#include "nn/hil_platform.h"

#define CHUNK_BYTES 512u
#define TOKENS_PER_REPLY 256u
#define LOGITS_PER_REPLY 160u
#define NEW_TOKENS_PER_REPLY 64u
#define NEW_TEXT_BYTES 480u
#define REPLY_AFTER_MS 100u /* so that the host can stream the text */

static generator *const g = &llama_generator;

static hil_result model(hil_t *h, hil_request *r) {
    static const char *const states[] = {"sound", "absent", "newer", "damaged", "unmapped"};
    static const char *const precisions[] = {"float32", "int8", "int4"};
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    if (g->image == IMAGE_VALID && !g->loaded) {
        h->memory.shortage = g->memories.shortage;
        return HIL_NO_MEMORY;
    }
    hil_put_word(h, "image", states[g->image]);
    if (!g->loaded) return HIL_OK;
    const image_header *header = &g->decoder.model;
    hil_put_hex(h, "sha256", header->sha256, sizeof header->sha256);
    hil_put_word(h, "architecture", header->architecture == ARCHITECTURE_LLAMA ? "llama" : "gpt");
    hil_put_word(h, "precision", precisions[header->precision]);
    hil_put_uint(h, "vocab", header->vocab);
    hil_put_uint(h, "context", header->context);
    hil_put_uint(h, "internal_bytes", g->memories.held[MEMORY_INTERNAL]);
    hil_put_uint(h, "psram_bytes", g->memories.held[MEMORY_PSRAM]);
    hil_put_uint(h, "flash_bytes", g->memories.held[MEMORY_FLASH]);
    return HIL_OK;
}

static hil_result reload(hil_t *h, hil_request *r) {
    static const char *const memory_names[] = {"internal", "psram", "flash", NULL};
    loading how;
    how.fastest = hil_arg_word(r, "memory", memory_names);
    how.one_worker = hil_arg_uint(r, "workers", 1, HIL_WORKERS, HIL_WORKERS) == 1;
    how.plain = hil_arg_flag(r, "plain");
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    llama_generator_load(g, how);
    return model(h, r);
}

static hil_result with_model(hil_request *r) {
    return !hil_args_valid(r) ? HIL_BAD_ARGUMENT : g->loaded ? HIL_OK : HIL_NO_MODEL;
}

static hil_result prompt(hil_t *h, hil_request *r) {
    (void)h;
    uint8_t bytes[CHUNK_BYTES];
    uint32_t offset = hil_arg_needed_uint(r, "offset", 0, g->prompt_bytes);
    uint32_t length =
        hil_arg_base64(r, "data", bytes, hil_min(CHUNK_BYTES, MAX_PROMPT_BYTES - offset));
    hil_result result = with_model(r);
    if (result != HIL_OK) return result;
    __builtin_memcpy(g->prompt + offset, bytes, length);
    g->prompt_bytes = offset + length;
    return HIL_OK;
}

static hil_result generate(hil_t *h, hil_request *r) {
    static const char *const verdicts[] = {"taken", "unknown-character", "too-long"};
    request what;
    uint32_t prompt_bytes = hil_arg_uint(r, "prompt_bytes", 0, g->prompt_bytes, 0);
    what.length = hil_arg_uint(r, "length", 0, UINT32_MAX, 256);
    what.temperature = hil_arg_real(r, "temperature", 0.8f);
    what.seed = hil_arg_uint(r, "seed", 0, UINT32_MAX, 1);
    what.endless = hil_arg_flag(r, "endless");
    what.counted = hil_arg_flag(r, "count");
    hil_arg_check(r, "temperature", what.temperature <= 100);
    hil_result result = with_model(r);
    if (result != HIL_OK) return result;
    g->prompt_bytes = prompt_bytes;
    hil_put_word(h, "prompt", verdicts[llama_generator_start(g, what)]);
    hil_put_uint(h, "tokens", g->prompt_tokens);
    return HIL_OK;
}

static hil_result with_text(hil_request *r) {
    hil_result result = with_model(r);
    return result == HIL_OK && g->state == TEXT_NONE ? HIL_NO_JOB : result;
}

static hil_result next(hil_t *h, hil_request *r) {
    static const char *const states[] = {"none", "more", "length", "end", "context", "not-finite"};
    uint32_t most = hil_arg_uint(r, "most", 1, NEW_TOKENS_PER_REPLY, NEW_TOKENS_PER_REPLY);
    hil_result result = with_text(r);
    if (result != HIL_OK) return result;
    uint16_t made[NEW_TOKENS_PER_REPLY];
    uint8_t text[NEW_TEXT_BYTES];
    uint32_t count = 0, length = 0, started_ms = h->platform.uptime_ms();
    while (g->state == TEXT_UNDER_WAY && count < most && length + MAX_TOKEN_BYTES <= sizeof text) {
        if (llama_generator_step(g)) {
            piece newest = llama_generator_newest_text(g);
            made[count++] = g->tokens[g->count - 1];
            for (uint32_t i = 0; i < newest.length; i++) text[length++] = newest.bytes[i];
        }
        if (h->platform.uptime_ms() - started_ms >= REPLY_AFTER_MS) break;
    }
    hil_put_word(h, "state", states[g->state]);
    hil_put_base64(h, "tokens", made, count * sizeof *made);
    hil_put_base64(h, "text", text, length);
    hil_put_uint(h, "prompt_us", g->prompt_us);
    hil_put_uint(h, "us", g->new_us);
    return HIL_OK;
}

/* Replies with one page of an array, and with the array's total length. */
static hil_result put_page(hil_t *h, hil_request *r, const void *items, uint32_t count,
                           uint32_t item_bytes, uint32_t most) {
    uint32_t first = hil_arg_needed_uint(r, "first", 0, count);
    hil_result result = with_text(r);
    if (result != HIL_OK) return result;
    hil_put_base64(h, "data", (const uint8_t *)items + first * item_bytes,
                   hil_min(most, count - first) * item_bytes);
    hil_put_uint(h, "total", count);
    return HIL_OK;
}

static hil_result tokens(hil_t *h, hil_request *r) {
    return put_page(h, r, g->tokens, g->count, sizeof *g->tokens, TOKENS_PER_REPLY);
}

static hil_result logits(hil_t *h, hil_request *r) {
    const decoder *d = &g->decoder;
    return put_page(h, r, d->logits.at, d->model.vocab, sizeof(float), LOGITS_PER_REPLY);
}

static hil_result counters(hil_t *h, hil_request *r) {
    return hil_answer_counters(h, r, nn_meter_counter, &g->meter);
}

static hil_result selftest(hil_t *h, hil_request *r) {
    static const char *const names[] = {"kernels", "library", NULL};
    bool of_library = hil_arg_word(r, "name", names);
    uint32_t seed = hil_arg_uint(r, "seed", 0, UINT32_MAX, 1);
    if (!hil_args_valid(r)) return HIL_BAD_ARGUMENT;
    nn_selftest_checksums checksums = {0};
    nn_selftest_result result = of_library
                                    ? nn_selftest_kernels(&g->platform, seed, &checksums)
                                    : llama_selftest_row_kernels(&g->platform, seed, &checksums);
    nn_put_selftest(h, result, &checksums);
    return HIL_OK;
}

const hil_command llama_commands[] = {
    {"model", model, HIL_BETWEEN_STEPS},       {"reload", reload, HIL_BETWEEN_STEPS},
    {"prompt", prompt, HIL_BETWEEN_STEPS},     {"generate", generate, HIL_BETWEEN_STEPS},
    {"next", next, HIL_BETWEEN_STEPS},         {"tokens", tokens, HIL_BETWEEN_STEPS},
    {"logits", logits, HIL_BETWEEN_STEPS},     {"counters", counters, HIL_BETWEEN_STEPS},
    {"selftest", selftest, HIL_BETWEEN_STEPS}, {0},
};
