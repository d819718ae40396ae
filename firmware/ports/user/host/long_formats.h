/* Follows the host's <inttypes.h>. Since printf.c gives %ld the chip's 32 bits, the formats of
 * 64-bit numbers must be spelled as on the chip. */
#undef PRId64
#undef PRIi64
#undef PRIu64
#undef PRIx64
#undef PRIX64
#define PRId64 "lld"
#define PRIi64 "lli"
#define PRIu64 "llu"
#define PRIx64 "llx"
#define PRIX64 "llX"
