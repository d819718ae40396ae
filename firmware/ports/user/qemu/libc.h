/* The xtensa board's whole C library: Debian's clang brings none. The build makes math.h, stdlib.h
 * and the rest include this file. Its stdio only writes, to the serial line. */
#ifndef HIL_VIRTUAL_LIBC_H
#define HIL_VIRTUAL_LIBC_H

#include <stddef.h>
#include <stdint.h>

/* ---- stdarg.h ---- */

typedef __builtin_va_list va_list;
#define va_start __builtin_va_start
#define va_copy __builtin_va_copy
#define va_end __builtin_va_end

#ifdef __XTENSA__
/* LLVM 22's own va_arg reads the wrong words, so this follows its callers instead. The first 24
 * bytes of arguments are in saved registers, and the rest are 32 bytes above __va_stk. */
static inline void *hil_next_argument(va_list *list, int bytes) {
    int padding = bytes == 8 ? list->__va_ndx & 4 : 0;
    if (list->__va_ndx + padding + bytes <= 24) {
        list->__va_ndx += padding + bytes;
        list->__va_reg += (padding + bytes) / 4;
        return list->__va_reg - bytes / 4;
    }
    list->__va_ndx = 24;
    if (bytes == 8 && (uintptr_t)list->__va_stk & 4) list->__va_stk++;
    list->__va_stk += bytes / 4;
    return list->__va_stk + (32 - bytes) / 4;
}
#define va_arg(list, type)                                                                         \
    (*(__typeof__(type) *)hil_next_argument(&(list), (sizeof(type) + 3) & ~3))
#endif

/* ---- assert.h, inttypes.h, stdio.h ---- */

#ifdef NDEBUG
#define assert(holds) ((void)0)
#else
#define assert(holds) ((holds) ? (void)0 : abort())
#endif
#define static_assert _Static_assert
#define PRIu32 "u"
#define PRId32 "d"
#define PRIx32 "x"
#define PRIu64 "llu"
#define PRId64 "lld"

typedef struct serial_stream FILE;
#define stdout ((FILE *)1)
#define stderr ((FILE *)2)

int printf(const char *format, ...);
int vprintf(const char *format, va_list arguments);
int fprintf(FILE *stream, const char *format, ...);
int sprintf(char *text, const char *format, ...);
int snprintf(char *text, size_t capacity, const char *format, ...);
int vsnprintf(char *text, size_t capacity, const char *format, va_list arguments);
int puts(const char *text);
int fputs(const char *text, FILE *stream);
int putchar(int letter);
int fflush(FILE *stream);

/* ---- stdlib.h, string.h ---- */

#define RAND_MAX 0x7fffffff
#define abs(x) __builtin_abs(x)

#define EXIT_SUCCESS 0
#define EXIT_FAILURE 1

_Noreturn void abort(void);
_Noreturn void exit(int status);
void *malloc(size_t bytes);
void *calloc(size_t count, size_t size);
void free(void *block);
int rand(void);
void srand(unsigned seed);

void *memcpy(void *to, const void *from, size_t count);
void *memmove(void *to, const void *from, size_t count);
void *memset(void *to, int byte, size_t count);
int memcmp(const void *left, const void *right, size_t count);
size_t strlen(const char *text);
int strcmp(const char *left, const char *right);

/* ---- math.h ---- */

#define M_PI 3.14159265358979323846
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define isnan(x) __builtin_isnan(x)
#define isinf(x) __builtin_isinf(x)
#define isfinite(x) __builtin_isfinite(x)

#define fabsf __builtin_fabsf
#define copysignf __builtin_copysignf
#define fmaf __builtin_fmaf

float fmaxf(float a, float b);
float fminf(float a, float b);
float truncf(float x);
float floorf(float x);
float ceilf(float x);
float roundf(float x);
float sqrtf(float x);
float hypotf(float x, float y);
float expf(float x);
float expm1f(float x);
float logf(float x);
float log1pf(float x);
float log2f(float x);
float log10f(float x);
float powf(float x, float y);
float tanhf(float x);
float sinf(float x);
float cosf(float x);
float atanf(float x);
float atan2f(float y, float x);

#define fabs __builtin_fabs
#define copysign __builtin_copysign

/* hil/build/doubles.py takes from picolibc each function whose first argument is a double. */
double fmax(double a, double b);
double fmin(double a, double b);
double trunc(double x);
double floor(double x);
double ceil(double x);
double round(double x);
long lround(double x);
double fmod(double x, double y);
double frexp(double x, int *exponent);
double ldexp(double x, int exponent);
double sqrt(double x);
double cbrt(double x);
double hypot(double x, double y);
double exp(double x);
double exp2(double x);
double expm1(double x);
double log(double x);
double log1p(double x);
double log2(double x);
double log10(double x);
double pow(double x, double y);
double erf(double x);
double tanh(double x);
double sin(double x);
double cos(double x);
double tan(double x);
double asin(double x);
double acos(double x);
double atan(double x);
double atan2(double y, double x);

#endif
