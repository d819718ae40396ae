#include "hil/display/view.h"

#include "hil/scalar.h"

#define STEP_Y 0u
#define PROGRESS_Y 10u
#define LOSS_Y 14u
#define CURVE_TOP 24u
#define CURVE_BOTTOM 50u
#define RULE_Y 52u
#define CAPTION_Y 55u

#define GAP 4u /* the least between a line's left and right parts */
#define SMOOTHING_REACH 2u
#define MINUTE_S 60u
#define HOUR_S 3600u
#define DAY_S 86400u

typedef struct {
    char text[HIL_CAPTION_LENGTH + 1];
    unsigned length;
} label;

static void append(label *to, const char *text) {
    while (*text && to->length < HIL_CAPTION_LENGTH) to->text[to->length++] = *text++;
}

static void append_number(label *to, uint32_t number, unsigned least_digits, const char *unit) {
    char digits[11] = {0};
    unsigned first = 10;
    for (; number || 10 - first < least_digits; number /= 10)
        digits[--first] = (char)('0' + number % 10);
    append(to, digits + first);
    append(to, unit);
}

/* Draws right-aligned text. Returns false and draws nothing if it would touch the left text. */
static bool draw_right(hil_canvas *picture, unsigned y, const char *left, const char *right) {
    unsigned width = hil_canvas_text_width(right);
    if (hil_canvas_text_width(left) + GAP + width > HIL_CANVAS_WIDTH) return false;
    hil_canvas_text(picture, HIL_CANVAS_WIDTH - width, y, right);
    return true;
}

static void draw_step(hil_canvas *picture, const hil_display_view *view) {
    label step = {0};
    append_number(&step, view->step, 1, "");
    label fraction = step;
    append(&fraction, "/");
    append_number(&fraction, view->steps, 1, "");
    if (!draw_right(picture, STEP_Y, view->state, fraction.text))
        draw_right(picture, STEP_Y, view->state, step.text);
}

static void draw_dotted_line(hil_canvas *picture, unsigned y) {
    for (unsigned x = 1; x < HIL_CANVAS_WIDTH; x += 2) hil_canvas_dot(picture, x, y);
}

static void draw_progress(hil_canvas *picture, const hil_display_view *view) {
    for (unsigned x = 0; x < HIL_CANVAS_WIDTH; x++)
        if ((uint64_t)(x + 1) * view->steps <= (uint64_t)view->step * HIL_CANVAS_WIDTH)
            hil_canvas_column(picture, x, PROGRESS_Y, PROGRESS_Y + 1);
}

static label loss_label(const hil_display_view *view) {
    label loss = {0};
    append(&loss, view->note ? "score " : "loss ");
    if (view->step == 0) {
        append(&loss, "-");
    } else if (!hil_real_is_finite(view->loss) || view->loss < 0) {
        append(&loss, "nan");
    } else if (view->loss >= 9999) {
        append(&loss, ">9999");
    } else if (view->loss >= 9.999f) {
        append_number(&loss, (uint32_t)(view->loss + 0.5f), 1, "");
    } else {
        uint32_t thousandths = (uint32_t)(view->loss * 1000 + 0.5f);
        append_number(&loss, thousandths / 1000, 1, ".");
        append_number(&loss, thousandths % 1000, 3, "");
    }
    return loss;
}

static label duration_label(uint32_t seconds) {
    label text = {0};
    if (seconds >= 100 * DAY_S) {
        append_number(&text, seconds / DAY_S, 1, "d");
    } else if (seconds >= DAY_S) {
        append_number(&text, seconds / DAY_S, 1, "d");
        append_number(&text, seconds % DAY_S / HOUR_S, 2, "h");
    } else if (seconds >= HOUR_S) {
        append_number(&text, seconds / HOUR_S, 1, "h");
        append_number(&text, seconds % HOUR_S / MINUTE_S, 2, "m");
    } else if (seconds >= MINUTE_S) {
        append_number(&text, seconds / MINUTE_S, 1, "m");
        append_number(&text, seconds % MINUTE_S, 2, "s");
    } else {
        append_number(&text, seconds, 1, "s");
    }
    return text;
}

static void draw_loss(hil_canvas *picture, const hil_display_view *view) {
    label loss = loss_label(view), left = duration_label(view->left_s);
    append(&left, " left");
    hil_canvas_text(picture, 0, LOSS_Y, loss.text);
    if (view->left_s) draw_right(picture, LOSS_Y, loss.text, left.text);
}

static void draw_endless(hil_canvas *picture, const hil_display_view *view) {
    label score = loss_label(view);
    draw_right(picture, STEP_Y, view->state, duration_label(view->age_s).text);
    if (draw_right(picture, LOSS_Y, score.text, view->note))
        hil_canvas_text(picture, 0, LOSS_Y, score.text);
    else
        hil_canvas_text(picture, 0, LOSS_Y, view->note);
}

/* The curve at a column, with its points spread over the whole width. */
static float curve_at(const hil_display_view *view, unsigned x) {
    uint32_t position = x * (hil_min(view->curve_points, HIL_DISPLAY_CURVE_POINTS) - 1);
    const float *point = view->curve + position / (HIL_CANVAS_WIDTH - 1);
    float fraction = (float)(position % (HIL_CANVAS_WIDTH - 1)) * (1.0f / (HIL_CANVAS_WIDTH - 1));
    return fraction > 0 ? point[0] + fraction * (point[1] - point[0]) : point[0];
}

/* Averages nearby columns, to hide the noise between batches. The two ends are not smoothed. */
static float smoothed_at(const hil_display_view *view, unsigned x) {
    unsigned reach = hil_min(SMOOTHING_REACH, hil_min(x, HIL_CANVAS_WIDTH - 1 - x));
    float sum = 0;
    for (unsigned near = x - reach; near <= x + reach; near++) sum += curve_at(view, near);
    return sum / (float)(2 * reach + 1);
}

/* Draws the curve, scaled to fill its band. A loss that is not finite leaves a gap. */
static void draw_curve(hil_canvas *picture, const hil_display_view *view) {
    if (view->curve_points < 2) return;
    float low = __builtin_inff(), high = -low;
    for (unsigned x = 0; x < HIL_CANVAS_WIDTH; x++) {
        float loss = smoothed_at(view, x);
        if (hil_real_is_finite(loss) && loss < low) low = loss;
        if (hil_real_is_finite(loss) && loss > high) high = loss;
    }
    unsigned previous = 0;
    for (unsigned x = 0; x < HIL_CANVAS_WIDTH; x++) {
        float depth = (high - smoothed_at(view, x)) / (high - low + 1e-6f);
        unsigned y = 0;
        if (depth >= 0 && depth <= 1) {
            y = CURVE_TOP + (unsigned)(depth * (CURVE_BOTTOM - CURVE_TOP) + 0.5f);
            /* Joined to the column before at a corner, which keeps the line one pixel thin. */
            unsigned from = !previous ? y : previous + (previous < y) - (previous > y);
            hil_canvas_column(picture, x, from, y);
        }
        previous = y;
    }
}

static void draw_caption(hil_canvas *picture, const hil_display_view *view) {
    if (view->text_length == 0) return;
    draw_dotted_line(picture, RULE_Y);
    unsigned x = 0;
    for (uint32_t i = 0; i < view->text_length; i++)
        x = hil_canvas_glyph(picture, x, CAPTION_Y, view->text[i] < ' ' ? ' ' : view->text[i]);
}

static void draw_common_parts(hil_canvas *picture, const hil_display_view *view) {
    hil_canvas_text(picture, 0, STEP_Y, view->state);
    draw_dotted_line(picture, PROGRESS_Y + 1);
    draw_curve(picture, view);
    draw_caption(picture, view);
}

void hil_draw_view(hil_canvas *picture, const hil_display_view *view) {
    draw_common_parts(picture, view);
    if (view->steps == 0) return;
    draw_step(picture, view);
    draw_progress(picture, view);
    draw_loss(picture, view);
}

void hil_draw_endless_view(hil_canvas *picture, const hil_display_view *view) {
    draw_common_parts(picture, view);
    draw_endless(picture, view);
}
