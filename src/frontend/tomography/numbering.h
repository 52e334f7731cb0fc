/* A hash table that numbers distinct keys. */
#ifndef GPUSPK_FRONTEND_TOMOGRAPHY_NUMBERING_H
#define GPUSPK_FRONTEND_TOMOGRAPHY_NUMBERING_H

#include "frontend/call.h"

typedef struct {
    uint64_t high, low;
} gpuspk_key;

/* Numbers keys from 0 in the order in which they first come. */
typedef struct {
    gpuspk_key *keys;
    int32_t *slots; /* a number plus 1, by open addressing */
    int64_t count, mask;
} gpuspk_numbering;

/* The finaliser of SplitMix64. */
static inline uint64_t scramble(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

static inline uint64_t gpuspk_hash_of(gpuspk_key k) {
    return scramble(scramble(k.high + 0x9E3779B97F4A7C15U) + k.low);
}

static inline gpuspk_status gpuspk_start_numbering(gpuspk_context *ctx, int64_t most,
                                                   gpuspk_numbering *n) {
    *n = (gpuspk_numbering){.mask = ((int64_t)1 << bits_for(most + most / 2 + 1)) - 1};
    TRY(HOST_SCRATCH(ctx, most, n->keys));
    return HOST_SCRATCH(ctx, n->mask + 1, n->slots);
}

/* The slot that has a key, or else the empty one that would get it. */
static inline int32_t *slot_of(const gpuspk_numbering *n, gpuspk_key k) {
    for (int64_t slot = (int64_t)(gpuspk_hash_of(k) >> 1) & n->mask;; slot = (slot + 1) & n->mask) {
        const int32_t number = n->slots[slot] - 1;
        if (number < 0 || (n->keys[number].high == k.high && n->keys[number].low == k.low))
            return &n->slots[slot];
    }
}

/* -1 if the key has not come. */
static inline int32_t gpuspk_find_number(const gpuspk_numbering *n, gpuspk_key k) {
    return *slot_of(n, k) - 1;
}

static inline int32_t gpuspk_number_of(gpuspk_numbering *n, gpuspk_key k) {
    int32_t *slot = slot_of(n, k);
    if (*slot == 0) {
        n->keys[n->count++] = k;
        *slot = (int32_t)n->count;
    }
    return *slot - 1;
}

#endif
