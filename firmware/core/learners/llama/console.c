#include "console.h"

#include "hil/protocol/encoding.h"
#include "hil/protocol/real.h"
#include "hil/scalar.h"

#define LINE_BYTES 1000u /* the chip's port drops lines that are much longer */
#define CRC_TRAILER 9u
#define BACKSPACE 8
#define DELETE 127

typedef enum { LINE_EMPTY, LINE_FRAME, LINE_TYPED, LINE_JUNK } line_kind;

static const hil_platform *port;
static request settings = {.length = 256, .temperature = 0.8f, .seed = 1};

static struct {
    line_kind kind;
    uint32_t length; /* keeps counting past LINE_BYTES */
    bool whole;      /* the line has ended, and waits for its answer */
    char text[LINE_BYTES + 1];
} line;

static bool answering; /* while it is set, the library's heartbeats are suppressed */

/* ---- Input ---- */

/* Detects a frame that lost its start on the wire, which must not be taken for a prompt. */
static bool ends_as_a_frame(void) {
    uint8_t crc[4];
    if (line.length < CRC_TRAILER || line.length > LINE_BYTES) return false;
    const char *trailer = line.text + line.length - CRC_TRAILER;
    return *trailer == '*' && hil_bytes_from_hex(trailer + 1, crc, sizeof crc);
}

static void end_line(void) {
    if (line.kind == LINE_TYPED) {
        line.text[hil_min(line.length, LINE_BYTES)] = '\0';
        line.whole = line.length > 0 && !ends_as_a_frame();
    }
    line.kind = LINE_EMPTY;
}

static void erase_character(void) {
    if (line.length > LINE_BYTES) return; /* Its end was not kept, so the line stays too long. */
    while (line.length > 0 && (line.text[--line.length] & 0xC0) == 0x80) continue;
}

static void type(uint8_t byte) {
    if (byte == BACKSPACE || byte == DELETE)
        erase_character();
    else if ((byte < ' ' && byte != '\t') || byte == 0xC0) /* esptool's frames start with 0xC0 */
        line.kind = LINE_JUNK;
    else if (line.length++ < LINE_BYTES)
        line.text[line.length - 1] = (char)byte;
}

/* Handles one input byte, and returns whether to pass it on to the library. */
static bool take(uint8_t byte) {
    if (byte == '\n' || byte == '\r') {
        end_line();
        return true;
    }
    if (line.kind == LINE_EMPTY) {
        line.kind = byte == '@' ? LINE_FRAME : LINE_TYPED;
        line.length = 0;
        line.whole = answering = false;
    }
    if (line.kind == LINE_TYPED) type(byte);
    return line.kind == LINE_FRAME;
}

/* Bytes that the console consumes are replaced by line ends, which the library ignores. */
static size_t serial_read(uint8_t *bytes, size_t capacity, uint32_t wait_ms) {
    size_t count = port->serial_read(bytes, capacity, wait_ms);
    for (size_t i = 0; i < count; i++)
        if (!take(bytes[i])) bytes[i] = '\n';
    return count;
}

static void serial_write(const char *bytes, size_t length) {
    if (!answering) port->serial_write(bytes, length);
}

const hil_platform *llama_console_open(const hil_platform *platform) {
    static hil_platform filtered;
    port = platform;
    filtered = *platform;
    filtered.serial_read = serial_read;
    filtered.serial_write = serial_write;
    return &filtered;
}

/* ---- Output. A terminal needs CR before LF, and must not be sent a model's control codes ---- */

static void show(piece text) {
    char shown[64];
    uint32_t length = 0;
    for (uint32_t i = 0; i < text.length; i++) {
        uint8_t byte = text.bytes[i];
        if (byte == '\n') shown[length++] = '\r';
        if ((byte >= ' ' && byte != DELETE) || byte == '\n' || byte == '\t')
            shown[length++] = (char)byte;
        if (length + 2 <= sizeof shown && i + 1 < text.length) continue;
        port->serial_write(shown, length);
        length = 0;
    }
}

static void say(const char *text) {
    uint32_t length = 0;
    while (text[length]) length++;
    show((piece){(const uint8_t *)text, length});
}

static void say_number(const char *before, uint32_t number, const char *after) {
    char digits[11] = {0}, *first = digits + sizeof digits - 1;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    say(before);
    say(first);
    say(after);
}

void llama_console_greet(const generator *g) {
    static const char *const problems[] = {
        [IMAGE_VALID] = "The model does not fit this board's RAM. Give it a smaller --context",
        [IMAGE_ABSENT] = "This board holds no model. Give it one",
        [IMAGE_NEWER] = "The model is in a newer format than this firmware knows. Write it again",
        [IMAGE_DAMAGED] = "The model in flash is damaged. Write it again",
        [IMAGE_UNMAPPED] = "The `store` partition cannot be read. Flash the board again",
    };
    if (g->loaded) {
        say("Type a prompt and press Enter. Settings: /length TOKENS, /temperature X, /seed N\n");
    } else {
        say(problems[g->image]);
        say(" with `hil generate --model FILE`.\n");
    }
}

/* ---- Answers ---- */

/* Returns what follows `name` in the line, or NULL if the line does not start with it. */
static const char *after(const char *name) {
    const char *text = line.text;
    while (*name && *name == *text) name++, text++;
    return *name ? NULL : text;
}

static bool change_setting(void) {
    const char *text;
    request changed = settings;
    bool read = ((text = after("/length ")) && hil_uint_from_decimal(text, &changed.length)) ||
                ((text = after("/seed ")) && hil_uint_from_decimal(text, &changed.seed)) ||
                ((text = after("/temperature ")) && hil_real_parse(text, &changed.temperature));
    if (!read || changed.length == 0 || changed.temperature > 100) return false;
    settings = changed;
    return true;
}

static void write_text(generator *g) {
    show((piece){g->prompt, g->prompt_bytes});
    answering = true;
    while (answering && g->state == TEXT_UNDER_WAY)
        if (llama_generator_step(g)) show(llama_generator_newest_text(g));
    answering = false;
    say_number("\n[", g->new_tokens, " tokens");
    if (g->state == TEXT_AT_CONTEXT) say(", which fill the context");
    if (g->state == TEXT_NOT_FINITE) say(", and then the logits overflowed");
    say_number(" in ", (uint32_t)(g->new_us / 1000), " ms]\n");
    g->state = TEXT_NONE;
    settings.seed++; /* so that the same prompt gets another answer */
}

static void answer_prompt(generator *g) {
    __builtin_memcpy(g->prompt, line.text, g->prompt_bytes = line.length);
    prompt_verdict verdict = llama_generator_start(g, settings);
    if (verdict == PROMPT_UNKNOWN_CHARACTER) say("[the model has no token for some of that]\n");
    if (verdict == PROMPT_TOO_LONG) {
        say_number("[that is ", g->prompt_tokens, " tokens");
        say_number(", and the context holds ", g->decoder.model.context, "]\n");
    }
    if (verdict == PROMPT_TAKEN) write_text(g);
}

void llama_console_answer(generator *g) {
    if (!line.whole) return;
    line.whole = false;
    if (line.length > LINE_BYTES)
        say_number("[a prompt may have up to ", LINE_BYTES, " bytes]\n");
    else if (line.text[0] == '/' && change_setting())
        say("[set]\n");
    else if (line.text[0] == '/' || !g->loaded)
        llama_console_greet(g);
    else
        answer_prompt(g);
}
