#include "registry.h"

#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Ranges that meet are equal. */
static int compare(const void *left, const void *right)
{
    const keys *a = left, *b = right;
    return (a->first > b->last) - (a->last < b->first);
}

keys fresh_key(void)
{
    static atomic_uintptr_t count;
    const uintptr_t key = ++count * _Alignof(max_align_t); /* Clients hold it as a pointer. */
    return (keys){key, key};
}

bool registry_add(registry *records, const void *record, size_t size)
{
    void *copy = malloc(size);
    if (!copy)
        return false;
    memcpy(copy, record, size);
    pthread_mutex_lock(&records->lock);
    void **node = tsearch(copy, &records->tree, compare);
    void *unused = !node ? copy : *node != copy ? *node : NULL;
    if (node)
        *node = copy;
    pthread_mutex_unlock(&records->lock);
    free(unused);
    return node != NULL;
}

static bool look_up(registry *records, keys wanted, bool take, void *record, size_t size)
{
    pthread_mutex_lock(&records->lock);
    void *const *node = tfind(&wanted, &records->tree, compare);
    void *found = node ? *node : NULL;
    if (found && size)
        memcpy(record, found, size);
    if (found && take) {
        tdelete(found, &records->tree, compare);
        free(found);
    }
    pthread_mutex_unlock(&records->lock);
    return node != NULL;
}

bool registry_find(registry *records, uintptr_t key, void *record, size_t size)
{
    return look_up(records, (keys){key, key}, false, record, size);
}

bool registry_take(registry *records, uintptr_t key, void *record, size_t size)
{
    return look_up(records, (keys){key, key}, true, record, size);
}

void registry_clear(registry *records)
{
    while (look_up(records, (keys){0, UINTPTR_MAX}, true, NULL, 0))
        continue;
}
