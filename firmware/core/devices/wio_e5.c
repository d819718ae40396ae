/* The driver for Seeed's Wio-E5, with the AT firmware that it is sold with. Each task of a
 * hil_modem is a list of AT commands, which are sent one at a time. */
#include "devices/devices.h"

#include "hil/protocol/encoding.h"
#include "hil/scalar.h"

#define ANSWER_MS 3000u
#define TRIES 4u               /* of a command that transmits nothing */
#define TRANSMISSION_MS 30000u /* with both receive windows */
#define LINE_BYTES 80u
#define DAYS_TO_1970 671u /* from 1 March 1968 */

/* A modem in its automatic low-power mode needs these before each command. Seeed does not say that
 * one in its normal mode accepts them, and the board cannot know the mode after either has been
 * reset. So each task starts with a command that transmits nothing, and is tried both ways. */
#define WAKE_BYTES "\xff\xff\xff\xff"

_Static_assert((TRIES - 1) * ANSWER_MS < 1000 * HIL_MODEM_START_S, "waking may take too long");

typedef enum {
    END,
    READ_VERSION,
    SLEEP_WHEN_IDLE,
    USE_OTAA,
    USE_CLASS_A,
    SET_REGION,
    SET_CHANNELS,
    FIX_DATA_RATE,
    SET_DATA_RATE,
    SET_PORT,
    SEND_ONCE,
    CONFIRM_ONCE,
    SET_DEV_EUI,
    SET_JOIN_EUI,
    SET_APP_KEY,
    REQUEST_TIME,
    READ_CLOCK,
    JOIN,
    SEND,
    SEND_CONFIRMED,
} step;

/* Each is sent as AT+NAME=ARGUMENT and a value, and is answered by lines that start "+NAME: ". */
static const struct {
    const char *name, *argument;
} commands[] = {
    [READ_VERSION] = {"VER", NULL},     [SLEEP_WHEN_IDLE] = {"LOWPOWER", "AUTOON"},
    [USE_OTAA] = {"MODE", "LWOTAA"},    [USE_CLASS_A] = {"CLASS", "A"},
    [SET_REGION] = {"DR", ""},          [SET_CHANNELS] = {"CH", "NUM,"},
    [FIX_DATA_RATE] = {"ADR", "OFF"},   [SET_DATA_RATE] = {"DR", "DR"},
    [SET_PORT] = {"PORT", "1"},         [SEND_ONCE] = {"REPT", "1"},
    [CONFIRM_ONCE] = {"RETRY", "1"},    [SET_DEV_EUI] = {"ID", "DevEui,"},
    [SET_JOIN_EUI] = {"ID", "AppEui,"}, [SET_APP_KEY] = {"KEY", "APPKEY,"},
    [REQUEST_TIME] = {"LW", "DTR"},     [READ_CLOCK] = {"RTC", "UTCMS"},
    [JOIN] = {"JOIN", "FORCE"},         [SEND] = {"MSGHEX", ""},
    [SEND_CONFIRMED] = {"CMSGHEX", ""},
};

typedef struct {
    char text[LINE_BYTES];
    uint32_t length;
} line;

static struct {
    const step *step;
    hil_radio_settings settings;
    const hil_radio_keys *keys;
    uint8_t payload[HIL_UPLINK_BYTES];
    uint32_t payload_length;
    uint8_t downlink[HIL_DOWNLINK_BYTES];
    uint32_t downlink_length;

    uint64_t deadline_ms;
    uint32_t tries;
    bool sends_wake_bytes;
    bool network_answered;
    uint32_t utc_s;
    line answer;
} modem;

/* ---- Commands ---- */

static void add(line *to, const char *text) {
    while (*text) to->text[to->length++] = *text++;
}

static void add_number(line *to, uint32_t number) {
    if (number >= 10) to->text[to->length++] = (char)('0' + number / 10);
    to->text[to->length++] = (char)('0' + number % 10);
}

static void add_hex(line *to, const uint8_t *bytes, uint32_t length) {
    add(to, "\"");
    for (uint32_t i = 0; i < 2 * length; i++)
        to->text[to->length++] = "0123456789ABCDEF"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    add(to, "\"");
}

static void add_value(line *to, step which) {
    uint32_t first_channel = 8 * (modem.settings.sub_band - 1u);
    if (which == SET_REGION) add(to, hil_region_name(modem.settings.region));
    if (which == SET_DATA_RATE) add_number(to, hil_data_rate(modem.settings));
    if (which == SET_CHANNELS) {
        add_number(to, first_channel);
        add(to, "-");
        add_number(to, first_channel + 7);
    }
    if (which == SET_DEV_EUI) add_hex(to, modem.keys->dev_eui, sizeof modem.keys->dev_eui);
    if (which == SET_JOIN_EUI) add_hex(to, modem.keys->join_eui, sizeof modem.keys->join_eui);
    if (which == SET_APP_KEY) add_hex(to, modem.keys->app_key, sizeof modem.keys->app_key);
    if (which >= SEND) add_hex(to, modem.payload, modem.payload_length);
}

/* Erases a line, since both a command and its answer may hold the AppKey. */
static void wipe(line *l) {
    for (volatile char *c = l->text; c < l->text + LINE_BYTES; c++) *c = 0;
    l->length = 0;
}

static void send_command(const hil_buses *buses) {
    step which = *modem.step;
    line command = {.length = 0};
    while (buses->uart_read(command.text, sizeof command.text) > 0) continue;
    wipe(&modem.answer);
    if (modem.sends_wake_bytes) add(&command, WAKE_BYTES);
    add(&command, "AT+");
    add(&command, commands[which].name);
    if (commands[which].argument && (which < SEND || modem.payload_length)) {
        add(&command, "=");
        add(&command, commands[which].argument);
        add_value(&command, which);
    }
    add(&command, "\r\n");
    buses->uart_write(command.text, command.length);
    wipe(&command);
    modem.deadline_ms = buses->now_ms() + (which >= JOIN ? TRANSMISSION_MS : ANSWER_MS);
    modem.network_answered = false;
}

static bool is_needed(step which) {
    hil_region region = modem.settings.region;
    if (which == SET_CHANNELS) return region == HIL_US915 || region == HIL_AU915;
    return modem.keys || which < SET_DEV_EUI || which > SET_APP_KEY;
}

static void start_step(const hil_buses *buses) {
    modem.tries = 1;
    send_command(buses);
}

static void start_task(const hil_buses *buses, const step *steps) {
    modem.step = steps;
    modem.sends_wake_bytes = true;
    start_step(buses);
}

/* The region is set before the channels and the data rate, since setting it resets them. */
static void configure(const hil_buses *buses, hil_radio_settings settings,
                      const hil_radio_keys *keys) {
    static const step steps[] = {
        READ_VERSION, SLEEP_WHEN_IDLE, USE_OTAA,      USE_CLASS_A, SET_REGION,
        SET_CHANNELS, FIX_DATA_RATE,   SET_DATA_RATE, SET_PORT,    SEND_ONCE,
        CONFIRM_ONCE, SET_DEV_EUI,     SET_JOIN_EUI,  SET_APP_KEY, END};
    modem.settings = settings;
    modem.keys = keys;
    start_task(buses, steps);
}

/* A join may leave the stack at a data rate of its own choosing. */
static void join(const hil_buses *buses, hil_radio_settings settings) {
    static const step steps[] = {SLEEP_WHEN_IDLE, JOIN, SET_DATA_RATE, END};
    modem.settings = settings;
    modem.keys = NULL;
    start_task(buses, steps);
}

static void send_uplink(const hil_buses *buses, const uint8_t *bytes, uint32_t length,
                        bool confirmed) {
    static const step steps[2][3] = {{READ_VERSION, SEND, END},
                                     {READ_VERSION, SEND_CONFIRMED, END}};
    modem.payload_length = hil_min(length, sizeof modem.payload);
    __builtin_memcpy(modem.payload, bytes, modem.payload_length);
    start_task(buses, steps[confirmed]);
}

/* The request waits in the modem for an uplink, and the answer sets the modem's clock. */
static void ask_time(const hil_buses *buses) {
    static const step steps[] = {REQUEST_TIME, SEND, READ_CLOCK, END};
    modem.payload_length = modem.utc_s = 0;
    start_task(buses, steps);
}

static uint32_t network_utc_s(void) { return modem.utc_s; }

static uint32_t last_downlink(uint8_t bytes[HIL_DOWNLINK_BYTES]) {
    __builtin_memcpy(bytes, modem.downlink, HIL_DOWNLINK_BYTES);
    return modem.downlink_length;
}

/* ---- Answers ---- */

/* Returns what follows `prefix`, or NULL if `text` is NULL or does not start with it. */
static const char *skip_prefix(const char *text, const char *prefix) {
    for (; text && *prefix; text++, prefix++)
        if (*text != *prefix) return NULL;
    return text;
}

/* Returns what follows "+NAME: ", or NULL if the line does not answer this command. The answers to
 * an uplink may be named MSG, CMSG, MSGHEX or CMSGHEX. */
static const char *body_of(const char *text, step which) {
    const char *name = skip_prefix(text, "+");
    if (which < SEND) return skip_prefix(skip_prefix(name, commands[which].name), ": ");
    const char *rest = skip_prefix(skip_prefix(name, "C") ? name + 1 : name, "MSG");
    return skip_prefix(skip_prefix(rest, "HEX") ? rest + 3 : rest, ": ");
}

static void parse_downlink(const char *body, uint8_t *order) {
    const char *digits = skip_prefix(body, "PORT: 1; RX: \"");
    if (!digits) return;
    char hex[2 * HIL_DOWNLINK_BYTES + 1] = {0};
    uint32_t count = 0;
    for (; digits[count] >= '0' && count < 2 * HIL_DOWNLINK_BYTES; count++)
        hex[count] = digits[count] | ('a' - 'A'); /* lower case, which leaves a digit as it is */
    if (digits[count] != '"' || !count || !hil_bytes_from_hex(hex, modem.downlink, count / 2))
        return;
    modem.downlink_length = count / 2;
    *order = modem.downlink[0];
}

/* Returns the seconds since 1970 of a time such as "2026-04-30 12:30:49.465", or else 0. */
static uint32_t parse_clock(const char *text) {
    static const struct {
        uint16_t low, high;
        char end;
    } parts[] = {{2000, 2099, '-'}, {1, 12, '-'}, {1, 31, ' '},
                 {0, 23, ':'},      {0, 59, ':'}, {0, 59, '.'}};
    uint32_t n[HIL_COUNT_OF(parts)] = {0};
    for (unsigned i = 0; i < HIL_COUNT_OF(parts); i++) {
        while (*text >= '0' && *text <= '9' && n[i] <= parts[i].high)
            n[i] = 10 * n[i] + (uint32_t)(*text++ - '0');
        if (n[i] < parts[i].low || n[i] > parts[i].high || *text++ != parts[i].end) return 0;
    }
    /* Years are counted from March 1968, so that a leap day comes last. */
    uint32_t years = n[0] - 1968 - (n[1] < 3), month = (n[1] + 9) % 12;
    uint32_t days = 365 * years + years / 4 + (153 * month + 2) / 5 + n[2] - 1 - DAYS_TO_1970;
    return ((days * 24 + n[3]) * 60 + n[4]) * 60 + n[5];
}

static hil_modem_outcome parse_answer(const char *text, uint8_t *order) {
    step which = *modem.step;
    const char *body = body_of(text, which);
    if (skip_prefix(body, "ERROR") || skip_prefix(body, "DR error") ||
        skip_prefix(text, "+AT: ERROR"))
        return HIL_MODEM_ERROR;
    if (!body) return HIL_MODEM_WORKING;
    if (skip_prefix(body, "LoRaWAN modem is busy") || skip_prefix(body, "No band in") ||
        skip_prefix(body, "No free channel"))
        return HIL_MODEM_BUSY;
    if (which == READ_CLOCK) modem.utc_s = parse_clock(body);
    if (which < JOIN) return HIL_MODEM_DONE;
    if (skip_prefix(body, "Please join")) return HIL_MODEM_NOT_JOINED;
    if (skip_prefix(body, "Length error")) return HIL_MODEM_NO_ROOM;
    if (skip_prefix(body, "Joined already")) return HIL_MODEM_DONE;
    modem.network_answered |= skip_prefix(body, "NetID") || skip_prefix(body, "Network joined") ||
                              skip_prefix(body, "ACK Received");
    parse_downlink(body, order);
    if (!skip_prefix(body, "Done")) return HIL_MODEM_WORKING;
    if (which == SEND) return HIL_MODEM_DONE;
    return !modem.network_answered ? HIL_MODEM_UNANSWERED
           : which == JOIN         ? HIL_MODEM_DONE
                                   : HIL_MODEM_ACKNOWLEDGED;
}

/* Bytes before a line's "+" are skipped: a modem in low-power mode sends wake bytes too. */
static hil_modem_outcome read_answer(const hil_buses *buses, uint8_t *order) {
    line *answer = &modem.answer;
    for (char c; buses->uart_read(&c, 1);) {
        if (c == '\n') {
            hil_modem_outcome outcome = parse_answer(answer->text, order);
            wipe(answer);
            if (outcome != HIL_MODEM_WORKING) return outcome;
        } else if ((answer->length > 0 || c == '+') && answer->length < LINE_BYTES - 1) {
            answer->text[answer->length++] = c;
        }
    }
    return buses->now_ms() >= modem.deadline_ms ? HIL_MODEM_SILENT : HIL_MODEM_WORKING;
}

static hil_modem_outcome poll_task(const hil_buses *buses, uint8_t *order) {
    hil_modem_outcome outcome = read_answer(buses, order);
    if (outcome == HIL_MODEM_WORKING) return outcome;
    /* The first command after a reset may follow half of another. A transmission is never repeated
     * here, since its airtime has to be paid for. */
    if (outcome != HIL_MODEM_DONE && *modem.step < JOIN && modem.tries++ < TRIES) {
        modem.sends_wake_bytes = !modem.sends_wake_bytes;
        send_command(buses);
        return HIL_MODEM_WORKING;
    }
    /* It is no failure if the modem's firmware lacks the commands for the time. */
    if (outcome == HIL_MODEM_ERROR && *modem.step == REQUEST_TIME) return HIL_MODEM_DONE;
    if (*modem.step == READ_CLOCK) return HIL_MODEM_DONE;
    /* BUSY would promise that this task transmitted nothing, but its join may have. */
    if (outcome == HIL_MODEM_BUSY && *modem.step == SET_DATA_RATE) return HIL_MODEM_ERROR;
    if (outcome != HIL_MODEM_DONE) return outcome;
    if (*modem.step == SLEEP_WHEN_IDLE) modem.sends_wake_bytes = true;
    do modem.step++;
    while (!is_needed(*modem.step));
    if (*modem.step == END) return HIL_MODEM_DONE;
    start_step(buses);
    return HIL_MODEM_WORKING;
}

const hil_modem hil_wio_e5 = {
    .configure = configure,
    .join = join,
    .send = send_uplink,
    .ask_time = ask_time,
    .poll = poll_task,
    .utc_s = network_utc_s,
    .downlink = last_downlink,
};
