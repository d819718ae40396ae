#ifndef SHA256_H
#define SHA256_H

#include <stdint.h>

#define SHA256_BYTES 32u

typedef struct {
    uint32_t state[8];
    uint32_t length; /* bytes so far: less than 4 GiB */
    uint8_t block[64];
} sha256;

void sha256_begin(sha256 *hash);
void sha256_add(sha256 *hash, const void *bytes, uint32_t length);
void sha256_end(sha256 *hash, uint8_t digest[SHA256_BYTES]);

#endif
