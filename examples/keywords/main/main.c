/* Listens for words, and learns new ones. Hold the BOOT button while you say a new word a few
 * times, or type `label class=3` and say it once. learner.py computes the same features. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "devices/devices.h"
#include "hil/sensor_reader.h"
#include "hil/teach.h"
#include "model.h"
#include "nn/nn.h"
#ifndef HIL_VIRTUAL
#include "driver/gpio.h"
#endif

enum { RATE_HZ = 8000, WINDOW = 256, HOP = 160, BANDS = 32, CEPSTRA = 16, COMPARISONS = 9 };
/* These count frames of 20 ms. */
enum { FRAMES = 48, BEFORE_PEAK = 20, SHORTEST = 4, PAUSE = 15, HISTORY = 80, LESSON_PAUSE = 150 };
/* Loudness is the natural logarithm of a frame's power, so a step of 1 is 4.3 dB. */
static const float QUIETEST_ROOM = 9.5f, ROOM_SWING = 0.8f, OVER_ROOM = 2, WORD_RANGE = 7;
/* A lower UNKNOWN_DISTANCE rejects more sounds that were not taught, and more of those that were.
 */
static const float UNKNOWN_DISTANCE = 3.05f, DISTANCE_WEIGHT = 6;

typedef struct {
    float cepstra[CEPSTRA][FRAMES]; /* 0 after the word's end */
    int32_t label;
} example;

static hil_t hil;
static float power[HISTORY][BANDS], loudness[HISTORY]; /* frame n is at n % HISTORY */
static float taper[WINDOW], twiddles[WINDOW], bin_place[WINDOW / 2], cosines[CEPSTRA][BANDS];
static int32_t button_class = HIL_NO_CLASS;
static uint32_t frames_to_lesson;

static float smaller(float a, float b) { return a < b ? a : b; }
static float square(float a) { return a * a; }
static float larger(float a, float b) { return a > b ? a : b; }

/* ---- Features: the log-mel spectrum of each frame, compressed into cepstra (MFCCs). ---- */

static void prepare_features(void) {
    nn_fft_prepare(twiddles, WINDOW);
    for (int i = 0; i < WINDOW; i++) taper[i] = 0.5f - 0.5f * cosf(6.2831853f * (float)i / WINDOW);
    /* Each bin lies between two corners of the triangular filters, which are spaced in mels. */
    float ratio = powf(4600.0f / 760, 1.0f / (BANDS + 1)), corner = 760;
    for (int bin = 2, below = 0; bin < WINDOW / 2; bin++) {
        float shifted_hz = 700 + (float)bin * RATE_HZ / WINDOW;
        for (; shifted_hz >= corner * ratio; below++) corner *= ratio;
        bin_place[bin] = (float)below + (shifted_hz - corner) / (corner * ratio - corner);
    }
    for (int c = 0; c < CEPSTRA; c++)
        for (int b = 0; b < BANDS; b++)
            cosines[c][b] = sqrtf(c ? smaller((float)c, 6) : 0.045f) / 24 *
                            cosf(3.1415927f / BANDS * ((float)b + 0.5f) * (float)c);
}

static void analyze(const int16_t *samples, uint32_t frame) {
    float spectrum[WINDOW], corners[BANDS + 3] = {0}, total = 0;
    for (int i = 0; i < WINDOW; i++) spectrum[i] = taper[i] * samples[i];
    nn_fft_power(spectrum, twiddles, WINDOW);
    for (int bin = 2; bin < WINDOW / 2; bin++) {
        int below = (int)bin_place[bin];
        float upper_share = bin_place[bin] - (float)below;
        corners[below] += (1 - upper_share) * spectrum[2 * bin];
        corners[below + 1] += upper_share * spectrum[2 * bin];
    }
    memcpy(power[frame % HISTORY], corners + 1, sizeof power[0]);
    for (int b = 3; b < BANDS; b++) total += corners[b + 1]; /* The lowest bands are rumble. */
    loudness[frame % HISTORY] = nn_real_log(1 + total);
}

/* The top level, half of the word's mean and each frame's scale are taken out, because they differ
 * more between voices and rooms than between words. */
static void make_features(example *word, uint32_t first, uint32_t length) {
    float levels[BANDS], mean[CEPSTRA] = {0}, top = 0;
    memset(word, 0, sizeof *word);
    for (uint32_t t = first; t < first + length; t++)
        for (int b = 0; b < BANDS; b++) top = larger(top, power[t % HISTORY][b]);
    float bottom = nn_real_log(1 + top) - 13;
    for (uint32_t t = 0; t < length; t++) {
        for (int b = 0; b < BANDS; b++)
            levels[b] = larger(nn_real_log(1 + power[(first + t) % HISTORY][b]) - bottom, 0);
        for (int c = 0; c < CEPSTRA; c++) {
            float sum = 0;
            for (int b = 0; b < BANDS; b++) sum += cosines[c][b] * levels[b];
            mean[c] += (word->cepstra[c][t] = sum) * (1 / (float)length);
        }
    }
    for (uint32_t t = 0; t < length; t++) {
        float squares = 1;
        for (int c = 0; c < CEPSTRA; c++) squares += square(word->cepstra[c][t] -= mean[c] / 2);
        float scale = 4 * nn_real_rsqrt(squares);
        for (int c = 0; c < CEPSTRA; c++) word->cepstra[c][t] *= scale;
    }
}

/* ---- Recognition. A classifier picks some class for any sound, so the model's favourites are also
 * compared with their stored examples, by dynamic time warping. ---- */

static float warped_distance(const example *a, const example *b) {
    float cheapest[FRAMES + 1] = {0};
    int i = 0, b_length = 0;
    while (b_length < FRAMES && b->cepstra[0][b_length] != 0) cheapest[++b_length] = INFINITY;
    for (; i < FRAMES && a->cepstra[0][i] != 0; i++) {
        float diagonal = cheapest[0];
        cheapest[0] = INFINITY;
        for (int j = 0; j < b_length; j++) {
            float squares = 1e-6f, above = cheapest[j + 1];
#pragma GCC unroll 16
            for (int c = 0; c < CEPSTRA; c++)
                squares += square(a->cepstra[c][i] - b->cepstra[c][j]);
            float cost = squares * nn_real_rsqrt(squares);
            cheapest[j + 1] = cost + smaller(smaller(above, cheapest[j]), diagonal + cost);
            diagonal = above;
        }
    }
    return cheapest[b_length] / (float)(i + b_length);
}

static int32_t recognize(const example *word) {
    float logits[MODEL_OUTPUTS], priority[MODEL_OUTPUTS], best_score = -INFINITY;
    uint32_t compared[MODEL_OUTPUTS] = {0};
    int32_t best = HIL_NO_CLASS;
    if (hil_predict(&hil, word->cepstra, sizeof word->cepstra, logits, MODEL_OUTPUTS)) return best;
    memcpy(priority, logits, sizeof logits);
    for (int left = COMPARISONS; left > 0;) {
        uint32_t c = 0;
        for (uint32_t i = 1; i < MODEL_OUTPUTS; i++) c = priority[i] > priority[c] ? i : c;
        if (!(priority[c] > -INFINITY)) break;
        const example *stored = hil_get_example(&hil, c, compared[c]++);
        priority[c] -= stored ? 0.5f : INFINITY; /* so that a likelier class gets more turns */
        if (!stored) continue;
        left--;
        float distance = warped_distance(word, stored);
        if (logits[c] - DISTANCE_WEIGHT * distance <= best_score) continue;
        best_score = logits[c] - DISTANCE_WEIGHT * distance;
        /* Few examples lie further off, and so do a deployed model's, which are of other voices. */
        float limit = UNKNOWN_DISTANCE + (hil_count_examples(&hil, c) < 3 ? 0.25f : 0);
        best = distance < limit ? (int32_t)c : HIL_NO_CLASS;
    }
    return best;
}

static void recognize_or_learn(uint32_t first, uint32_t length) {
    static example word;
    make_features(&word, first, length);
    word.label = button_class != HIL_NO_CLASS ? button_class : hil_take_label(&hil);
    if (word.label == HIL_NO_CLASS) {
        hil_announce(&hil, recognize(&word));
        return;
    }
    hil_receipt receipt;
    hil_result result = hil_add_example(&hil, &word, sizeof word, &receipt);
    printf("class %d: %s\n", (int)word.label, result ? hil_result_name(result) : "stored");
    if (receipt.dropped_number) printf("dropped one of class %d\n", (int)receipt.dropped_class);
    frames_to_lesson = LESSON_PAUSE;
}

/* ---- Word detection. A word is the loud frames around a peak, and ends with a pause. ---- */

/* The room is the quietest that the recent frames have been, if enough of them were that quiet. A
 * loudness of 0 is a frame that is missing, or a recording's padding. */
static float room_loudness(uint32_t frame) {
    float room = INFINITY;
    for (uint32_t t = frame + 1; t < frame + HISTORY - 1; t++) {
        float a = loudness[t % HISTORY], b = loudness[(t + 1) % HISTORY];
        float c = loudness[(t + 2) % HISTORY];
        if (a > 0 && c > 0) room = smaller(room, larger(a, larger(b, c)));
    }
    int quiet = 0;
    for (int t = 0; t < HISTORY; t++) quiet += loudness[t] > 0 && loudness[t] < room + ROOM_SWING;
    return quiet >= PAUSE - 1 ? larger(room, QUIETEST_ROOM) : QUIETEST_ROOM;
}

static void hear(const int16_t *samples, bool gap) {
    static uint32_t frame = HISTORY, peak, last_loud, last_end; /* `peak` is 0 between words */
    if (gap) peak = 0, memset(loudness, 0, sizeof loudness);
    analyze(samples, ++frame);
    float now = loudness[frame % HISTORY], room = room_loudness(frame);
    if (!peak && now < room + OVER_ROOM) return;
    if (!peak || now > loudness[peak % HISTORY]) peak = frame;
    float top = loudness[peak % HISTORY], edge = larger(room + ROOM_SWING, top - WORD_RANGE);
    if (now >= larger(room + OVER_ROOM, edge)) last_loud = frame;
    if (frame - last_loud < PAUSE && frame - peak < HISTORY - BEFORE_PEAK - 1) return;
    uint32_t first = peak - BEFORE_PEAK, last = first + FRAMES - 1;
    while (first < peak && (first <= last_end || loudness[first % HISTORY] < edge)) first++;
    while (last > peak && (last > frame || loudness[last % HISTORY] < edge)) last--;
    peak = 0;
    if (top < room + OVER_ROOM || last + 1 - first < SHORTEST) return;
    last_end = last;
    recognize_or_learn(first, last + 1 - first);
}

/* While the button is held, words are examples of the first class that had none. */
static void read_button(void) {
#ifndef HIL_VIRTUAL
    if (gpio_get_level(GPIO_NUM_0))
        button_class = HIL_NO_CLASS;
    else if (button_class == HIL_NO_CLASS)
        for (button_class = 0; hil_count_examples(&hil, (uint32_t)button_class);) button_class++;
#endif
}

void app_main(void) {
    static hil_sensor_reader reader;
    static int16_t buffer[RATE_HZ / 2], window[WINDOW];
    const hil_stream_plan microphone = {.channels = 1, .rate_hz = RATE_HZ, .sensor = &hil_inmp441};
    hil_init(&hil, &(hil_config){nn_model_learner(&keywords_model), hil_port(), 20});
    hil_open_sensor(&hil, &reader, hil_port_buses(), microphone, buffer, RATE_HZ / 2);
    prepare_features();
#ifndef HIL_VIRTUAL
    gpio_config(&(gpio_config_t){.pin_bit_mask = 1, .mode = GPIO_MODE_INPUT, .pull_up_en = 1});
#endif
    for (bool gap;; hil_poll(&hil)) {
        read_button();
        while (hil_read_sensor(&hil, window + WINDOW - HOP, HOP, &gap)) {
            if (gap) memset(window, 0, (WINDOW - HOP) * sizeof *window);
            hear(window, gap);
            memcpy(window, window + HOP, (WINDOW - HOP) * sizeof *window);
            bool due =
                frames_to_lesson && --frames_to_lesson == 0 && hil_get_progress(&hil).new_examples;
            if (due && hil_start_lesson(&hil, (hil_lesson){0}) == HIL_BUSY)
                frames_to_lesson = PAUSE;
        }
    }
}
