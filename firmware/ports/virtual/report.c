/* Crash reports, worded as ESP-IDF words them so that one decoder reads both. */
#include "machine.h"

void report_text(const char *text) {
    for (; *text; text++) {
        static char line[160];
        static size_t length;
        line[length++] = *text;
        if (*text != '\n' && length < sizeof line) continue;
        machine_write((int)board.serial_fd, line, length);
        length = 0;
    }
}

void report_hex(const char *before, uintptr_t value) {
    char digits[] = "0x00000000";
    for (int at = 9; at > 1; at--, value >>= 4) digits[at] = "0123456789abcdef"[value & 15];
    report_text(before);
    report_text(digits);
}

void report_exception(unsigned worker, const char *name, uintptr_t pc, uintptr_t address) {
    const char *core = worker ? "Core  1" : "Core  0";
    report_text("Guru Meditation Error: ");
    report_text(core);
    report_text(" panic'ed (");
    report_text(name);
    report_text("). Exception was unhandled.\r\n\r\n");
    report_text(core);
    report_hex(" register dump:\r\nPC      : ", pc);
    report_hex("  EXCVADDR: ", address);
    report_text("\r\n\r\n\r\nBacktrace:");
}

void report_abort(unsigned worker, uintptr_t pc) {
    report_hex("\r\nabort() was called at PC ", pc);
    report_text(worker ? " on core 1" : " on core 0");
    report_text("\r\n\r\n\r\nBacktrace:");
}

void report_stack_overflow(unsigned worker) {
    report_text("\r\n***ERROR*** A stack overflow in task ");
    report_text(worker ? "worker1" : "worker0");
    report_text(" has been detected.\r\n\r\n\r\nBacktrace:");
}

void report_frame(uintptr_t pc, uintptr_t sp) {
    report_hex(" ", pc);
    report_hex(":", sp);
}

void report_end(void) {
    char id[] = "0123456789abcdef";
    for (int at = 0; at < 16; at++)
        id[at] = "0123456789abcdef"[board.build_id[at / 2] >> (at % 2 ? 0 : 4) & 15];
    report_text("\r\n\r\n\r\nELF file SHA256: ");
    report_text(id);
    report_text("\r\n\r\nRebooting...\r\n");
    machine_exit(EXIT_PANIC);
}
