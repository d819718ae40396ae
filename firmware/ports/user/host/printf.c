/* The chip's long has 32 bits, so its programs print an int32_t with %ld. Here that needs %d. GNU
 * ld's --wrap sends the printf functions here; on macOS only Serial.printf() does this. */
#include "../idf.h"

#include <stdarg.h>
#include <string.h>

char *format_without_long(char *format) {
    for (char *at = format; (at = strchr(at, '%')); at += *at != 0) {
        at += 1 + strspn(at + 1, "-+ #0123456789.*");
        if (at[0] == 'l' && strspn(at + 1, "diouxX")) memmove(at, at + 1, strlen(at));
    }
    return format;
}

#ifndef __APPLE__

int __real_vfprintf(FILE *stream, const char *format, va_list arguments);
int __real_vsnprintf(char *text, size_t capacity, const char *format, va_list arguments);

int __wrap_vfprintf(FILE *stream, const char *format, va_list arguments) {
    char copy[strlen(format) + 1];
    return __real_vfprintf(stream, format_without_long(strcpy(copy, format)), arguments);
}

int __wrap_vsnprintf(char *text, size_t capacity, const char *format, va_list arguments) {
    char copy[strlen(format) + 1];
    return __real_vsnprintf(text, capacity, format_without_long(strcpy(copy, format)), arguments);
}

int __wrap_vprintf(const char *format, va_list arguments) {
    return __wrap_vfprintf(stdout, format, arguments);
}

int __wrap_vsprintf(char *text, const char *format, va_list arguments) {
    return __wrap_vsnprintf(text, INT32_MAX, format, arguments);
}

/* The body of a function whose variable arguments follow `format`. */
#define PASS_ARGUMENTS_TO(function, ...)                                                           \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    int length = function(__VA_ARGS__, arguments);                                                 \
    va_end(arguments);                                                                             \
    return length

int __wrap_printf(const char *format, ...) { PASS_ARGUMENTS_TO(__wrap_vprintf, format); }

int __wrap_fprintf(FILE *stream, const char *format, ...) {
    PASS_ARGUMENTS_TO(__wrap_vfprintf, stream, format);
}

int __wrap_sprintf(char *text, const char *format, ...) {
    PASS_ARGUMENTS_TO(__wrap_vsprintf, text, format);
}

int __wrap_snprintf(char *text, size_t capacity, const char *format, ...) {
    PASS_ARGUMENTS_TO(__wrap_vsnprintf, text, capacity, format);
}

#endif
