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

enum {
    RATE_HZ = 8000,
    WINDOW = 256,
    HOP = 160,
    BANDS = 32,
    FRAMES = 48,
    HISTORY = 80,
    CANDIDATES = 3
};
enum { BEFORE_PEAK = 20, SHORTEST = 4, PAUSE = 15, LESSON_PAUSE = 150 }; /* in frames of 20 ms */
/* Loudness is the natural logarithm of a frame's power, so a step of 1 is 4.3 dB. */
static const float QUIETEST_ROOM = 11.5f, OVER_ROOM = 2.5f, WORD_RANGE = 8, ROOM_RISE = 0.02f;
static const float DISTANCE_WEIGHT = 33; /* in logits */

typedef struct {
    float levels[BANDS][FRAMES]; /* from 0 to 2, and 0 after the word's end */
    int32_t label;
} example;

static hil_t hil;
static float power[HISTORY][BANDS], loudness[HISTORY]; /* frame n is at n % HISTORY */
static float taper[WINDOW], twiddles[WINDOW], bin_place[WINDOW / 2];
static int32_t button_class = HIL_NO_CLASS;
static uint32_t frames_to_lesson;

static float smaller(float a, float b) { return a < b ? a : b; }
static float larger(float a, float b) { return a > b ? a : b; }

/* ---- Log-mel features ---- */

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
    for (int b = 0; b < BANDS; b++) total += power[frame % HISTORY][b] = corners[b + 1];
    loudness[frame % HISTORY] = nn_real_log(1 + total);
}

static void make_features(example *word, uint32_t first, uint32_t length) {
    float top = 0;
    memset(word, 0, sizeof *word);
    for (uint32_t t = 0; t < length; t++)
        for (int b = 0; b < BANDS; b++)
            top =
                larger(top, word->levels[b][t] = nn_real_log(1 + power[(first + t) % HISTORY][b]));
    for (uint32_t t = 0; t < length; t++)
        for (int b = 0; b < BANDS; b++)
            word->levels[b][t] = larger(2 + (word->levels[b][t] - top) * (1.0f / 6), 0);
}

/* ---- Recognition. A classifier picks some class for any sound, so the model's favourites are also
 * compared with their stored examples, by dynamic time warping. ---- */

typedef struct {
    float frames[FRAMES][BANDS / 2]; /* pairs of bands, less most of the frame's mean */
    int length;
} outline;

static void trace(outline *o, const example *word) {
    o->length = 1;
    for (int t = 0; t < FRAMES; t++) {
        float sum = 0;
        for (int b = 0; b < BANDS; b += 2)
            sum += o->frames[t][b / 2] = 0.5f * (word->levels[b][t] + word->levels[b + 1][t]);
        for (int b = 0; b < BANDS / 2; b++) o->frames[t][b] -= sum * (0.7f / (BANDS / 2));
        if (sum > 0) o->length = t + 1;
    }
}

static float warped_distance(const outline *a, const outline *b) {
    float cheapest[FRAMES + 1] = {0};
    for (int j = 1; j <= b->length; j++) cheapest[j] = INFINITY;
    for (int i = 0; i < a->length; i++) {
        float diagonal = cheapest[0];
        cheapest[0] = INFINITY;
        for (int j = 0; j < b->length; j++) {
            float cost = 0, above = cheapest[j + 1];
            for (int k = 0; k < BANDS / 2; k++) cost += fabsf(a->frames[i][k] - b->frames[j][k]);
            cheapest[j + 1] = cost + smaller(smaller(above, cheapest[j]), diagonal + cost);
            diagonal = above;
        }
    }
    return cheapest[b->length] / (float)((a->length + b->length) * BANDS / 2);
}

static int32_t recognize(const example *word) {
    static outline heard, stored;
    float logits[MODEL_OUTPUTS], best_score = -INFINITY;
    int32_t best = HIL_NO_CLASS;
    if (hil_predict(&hil, word->levels, sizeof word->levels, logits, MODEL_OUTPUTS)) return best;
    trace(&heard, word);
    for (int rank = 0; rank < CANDIDATES; rank++) {
        uint32_t c = 0, taught;
        for (uint32_t i = 1; i < MODEL_OUTPUTS; i++) c = logits[i] > logits[c] ? i : c;
        float logit = logits[c], distance = INFINITY;
        logits[c] = -INFINITY;
        const example *each;
        for (uint32_t i = 0; logit > best_score && i < 5 && (each = hil_get_example(&hil, c, i));
             i++) {
            trace(&stored, each);
            distance = smaller(distance, warped_distance(&heard, &stored));
        }
        if (!(logit - DISTANCE_WEIGHT * distance > best_score)) continue;
        best_score = logit - DISTANCE_WEIGHT * distance;
        /* Few examples lie further off, and so do a deployed model's, which are of other voices. */
        float limit =
            (taught = hil_count_examples(&hil, c)) ? 0.165f + 0.025f / (float)taught : 0.22f;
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

static void hear(const int16_t *samples, bool gap) {
    static uint32_t frame, start, peak, last_loud; /* `start` is 0 between words */
    static float room;
    if (gap) frame = start = 0, room = QUIETEST_ROOM;
    analyze(samples, ++frame);
    float now = loudness[frame % HISTORY];
    room = larger(smaller(now, room + ROOM_RISE), QUIETEST_ROOM);
    if (!start && now < room + OVER_ROOM) return;
    if (!start) start = peak = frame;
    if (now > loudness[peak % HISTORY]) peak = frame;
    float loud = larger(room + OVER_ROOM, loudness[peak % HISTORY] - WORD_RANGE);
    if (now >= loud) last_loud = frame;
    if (frame - last_loud < PAUSE && frame - peak < HISTORY - BEFORE_PEAK - 1) return;
    if (frame - last_loud < PAUSE) room = now; /* A sound that goes on is the room's. */
    uint32_t first = peak - start > BEFORE_PEAK ? peak - BEFORE_PEAK : start, end = peak + 1;
    while (first < peak && loudness[first % HISTORY] < loud) first++;
    for (uint32_t t = end; t <= last_loud && t < peak + FRAMES - BEFORE_PEAK; t++)
        if (loudness[t % HISTORY] >= loud) end = t + 1;
    start = 0;
    if (end - first >= SHORTEST) recognize_or_learn(first, end - first);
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
    static int16_t buffer[RATE_HZ], window[WINDOW];
    const hil_stream_plan microphone = {.channels = 1, .rate_hz = RATE_HZ, .sensor = &hil_inmp441};
    hil_init(&hil, &(hil_config){nn_model_learner(&keywords_model), hil_port(), 20});
    hil_open_sensor(&hil, &reader, hil_port_buses(), microphone, buffer, RATE_HZ);
    prepare_features();
#ifndef HIL_VIRTUAL
    gpio_config(&(gpio_config_t){1ull << GPIO_NUM_0, GPIO_MODE_INPUT, GPIO_PULLUP_ENABLE});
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
