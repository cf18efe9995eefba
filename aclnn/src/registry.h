/*
 * The live objects of one kind, so that a handle which is stale or foreign is an error and not a crash.
 * Records are copied in and out under a lock, so no thread can free one that another is reading.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The first member of a record. It answers to every key from first to last. */
typedef struct keys {
    uintptr_t first, last;
} keys;

typedef struct registry {
    pthread_mutex_t lock;
    void *tree;
} registry;

#define EMPTY_REGISTRY                                                                                                 \
    {                                                                                                                  \
        PTHREAD_MUTEX_INITIALIZER, NULL                                                                                \
    }

/* A key that is never null and, unlike an address, never used again. */
keys fresh_key(void);

/* Adds the record, or replaces the one with its keys. Returns false if memory runs out. */
bool registry_add(registry *records, const void *record, size_t size);

/* Both copy out the first `size` bytes of a record, or return false if there is none. Taking also removes it. */
bool registry_find(registry *records, uintptr_t key, void *record, size_t size);
bool registry_take(registry *records, uintptr_t key, void *record, size_t size);

void registry_clear(registry *records);
