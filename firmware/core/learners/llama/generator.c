#include "generator.h"

#include "hil/protocol/link.h"
#include "nn/hil_platform.h"
#include "sampler.h"

/* This holds START_TOKEN, a space and a token for each prompt byte; or a full context plus one. */
#define MAX_TOKENS (MAX_PROMPT_BYTES + 3)

static const char *const layer_names[COST_LAYERS] = {"products", "attention", "classifier"};

static void clear_meter(generator *g) {
    nn_meter_clear(&g->meter, &g->platform, layer_names, g->accounts, COST_LAYERS);
}

void llama_generator_init(generator *g, hil_t *hil) {
    g->hil = hil;
    g->platform = nn_platform_of(hil);
    clear_meter(g);
}

/* Allocates a rarely used buffer, in PSRAM if possible, to leave internal RAM to the weights. */
static void *take_cold(generator *g, uint32_t bytes) {
    memory in = g->hil->identity.psram_bytes ? MEMORY_PSRAM : MEMORY_INTERNAL;
    return llama_memories_take(&g->memories, bytes, in, in).at;
}

static bool place(generator *g, image_reader *image, bool plain) {
    const image_header *model = &g->decoder.model;
    g->prompt = take_cold(g, MAX_PROMPT_BYTES);
    g->tokens = take_cold(g, MAX_TOKENS * sizeof *g->tokens);
    g->spare = take_cold(g, MAX_TOKENS * sizeof *g->spare);
    llama_tokenizer_find(&g->tokenizer, model, image);
    if (!llama_decoder_place(&g->decoder, &g->memories, image, plain)) return false;
    if (image->left != 0 || !llama_tokenizer_is_sane(&g->tokenizer, model))
        g->image = IMAGE_DAMAGED;
    return g->image == IMAGE_VALID;
}

void llama_generator_load(generator *g, loading how) {
    g->loaded = false;
    g->state = TEXT_NONE;
    g->prompt_bytes = 0;
    llama_memories_close(&g->memories);
    llama_memories_open(&g->memories, &g->hil->platform, how.fastest);
    g->decoder = (decoder){.hil = g->hil, .meter = &g->meter, .two_workers = !how.one_worker};
    image_reader image;
    g->image = llama_image_open(g->hil, &g->decoder.model, &image);
    g->loaded = g->image == IMAGE_VALID && place(g, &image, how.plain);
    if (g->loaded)
        llama_decoder_stage(&g->decoder, &g->memories);
    else
        llama_memories_close(&g->memories);
}

/* Learned positions restart from 0 when the window slides, which invalidates the whole cache. The
 * text learner samples in the same way. */
static void slide_window(generator *g) {
    uint32_t context = g->decoder.model.context;
    if (g->count <= context) return;
    __builtin_memmove(g->tokens, g->tokens + g->count - context, context * sizeof *g->tokens);
    g->count = context;
    g->cached = 0;
}

static bool past_context(const generator *g) {
    const image_header *model = &g->decoder.model;
    return model->architecture == ARCHITECTURE_LLAMA && g->count > model->context;
}

prompt_verdict llama_generator_start(generator *g, request what) {
    g->state = TEXT_NONE;
    g->request = what;
    g->cached = g->new_tokens = 0;
    g->prompt_us = g->new_us = 0;
    clear_meter(g);
    piece prompt = {g->prompt, g->prompt_bytes};
    g->prompt_tokens = g->count =
        llama_tokenizer_encode(&g->tokenizer, prompt, g->tokens, g->spare);
    if (g->count == 0) return PROMPT_UNKNOWN_CHARACTER;
    if (past_context(g)) return PROMPT_TOO_LONG;
    g->state = what.length ? TEXT_UNDER_WAY : TEXT_AT_LENGTH;
    return PROMPT_TAKEN;
}

static bool accept(generator *g, uint32_t token) {
    if (token == NOT_FINITE) {
        g->state = TEXT_NOT_FINITE;
        return false;
    }
    g->tokens[g->count++] = (uint16_t)token;
    g->new_tokens++;
    if (g->tokenizer.sentencepiece && token == START_TOKEN && !g->request.endless)
        g->state = TEXT_AT_END;
    else if (g->new_tokens == g->request.length)
        g->state = TEXT_AT_LENGTH;
    else if (past_context(g))
        g->state = TEXT_AT_CONTEXT;
    return true;
}

bool llama_generator_step(generator *g) {
    slide_window(g);
    const request *what = &g->request;
    bool last = g->cached + 1 == g->count, in_prompt = !last && g->new_tokens == 0;
    uint64_t started_us = hil_work_clock_us(g->hil);
    if (what->counted && !in_prompt) nn_meter_start(&g->meter);
    llama_decoder_feed(&g->decoder, g->tokens[g->cached], g->cached, last);
    g->cached++;
    bool gave = last && accept(g, llama_sample_token(&g->decoder, what->temperature, what->seed,
                                                     g->new_tokens));
    nn_meter_stop(&g->meter);
    *(in_prompt ? &g->prompt_us : &g->new_us) += hil_work_clock_us(g->hil) - started_us;
    hil_yield(g->hil);
    return gave;
}

piece llama_generator_newest_text(const generator *g) {
    uint32_t token = g->tokens[g->count - 1];
    if (g->state == TEXT_AT_END) return (piece){0};
    return llama_tokenizer_decode(&g->tokenizer, g->tokens[g->count - 2], token);
}
