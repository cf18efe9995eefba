#include "operands.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ELEMENTS = 1 << 16, MOST_BLOCKS = 256 };

/* An operand's memory has `before`, its first contents, and `writable`, with the bits that outputs hold set. */
typedef struct block {
    uint8_t *bytes, *before, *writable;
    size_t size;
} block;

static block blocks[MOST_BLOCKS];
static size_t block_count;
bool too_large_to_run;

void limit_product(int64_t b, int64_t m, int64_t n, int64_t k)
{
    too_large_to_run |= (double)b * (double)m * (double)n * (double)k > 0x1p20;
}

void *allocate(size_t bytes)
{
    REQUIRE(block_count < MOST_BLOCKS);
    blocks[block_count] = (block){.bytes = calloc(bytes, 1), .size = bytes};
    return blocks[block_count++].bytes;
}

void free_operands(void)
{
    while (block_count > 0) {
        const block *freed = &blocks[--block_count];
        free(freed->bytes);
        free(freed->before);
        free(freed->writable);
    }
    too_large_to_run = false;
}

static bool unchanged(bool but_for_outputs)
{
    for (const block *each = blocks; each < blocks + block_count; each++) {
        if (!each->before || memcmp(each->bytes, each->before, each->size) == 0)
            continue;
        for (size_t i = 0; i < each->size; i++)
            if ((each->bytes[i] ^ each->before[i]) & ~(but_for_outputs ? each->writable[i] : 0))
                return false;
    }
    return true;
}

bool only_outputs_changed(void) { return unchanged(true); }
bool nothing_changed(void) { return unchanged(false); }

tw_tensor any_form(int32_t dtype, int32_t least_rank, int32_t most_rank)
{
    tw_tensor form = {.dtype = dtype, .rank = least_rank + choose(choose(4) == 3 ? most_rank - least_rank + 1 : 4)};
    /* Past a modest size, further axes are short, or else most forms of a high rank could never run. */
    double count = 1;
    for (int axis = 0; axis < form.rank; axis++) {
        form.shape[axis] = count > 4096 && choose(8) < 7 ? 1 + choose(2) : extent();
        count *= (double)form.shape[axis];
    }
    return form;
}

tw_tensor one_element(int32_t dtype) { return (tw_tensor){.dtype = dtype, .rank = choose(2), .shape = {1}}; }

tw_tensor with_dtype(int32_t dtype, tw_tensor form)
{
    form.dtype = dtype;
    return form;
}

tw_tensor nz_form(tw_tensor matrices)
{
    int64_t *last = matrices.shape + matrices.rank - 2;
    const int64_t rows = last[0], columns = last[1], across = 256 / tw_dtype_bits(matrices.dtype);
    memcpy(last, (int64_t[]){blocks_of(columns, across), blocks_of(rows, 16), 16, across}, 4 * sizeof *last);
    matrices.rank += 2;
    return matrices;
}

int64_t element_count(const tw_tensor *form)
{
    if (form->rank < 0 || form->rank > TW_MAX_RANK)
        return INT64_MAX;
    int64_t count = 1;
    for (int axis = 0; axis < form->rank; axis++)
        if (form->shape[axis] < 0 || __builtin_mul_overflow(count, form->shape[axis], &count))
            count = INT64_MAX;
    return count;
}

int64_t blocks_of(int64_t count, int64_t block_size) { return count / block_size + (count % block_size != 0); }

/* Dense, or with axes exchanged, reversed and spread out. A 4-bit tensor keeps whole bytes along its last axis. */
static void lay_out(tw_tensor *view, role role)
{
    const bool is_dense = choose(2) == 0, has_nibbles = tw_dtype_bits(view->dtype) == 4;
    int order[TW_MAX_RANK] = {0};
    for (int i = 0; i < view->rank; i++) {
        const int other = is_dense || (has_nibbles && i == view->rank - 1) ? i : choose(i + 1);
        order[i] = other == i ? i : order[other];
        order[other] = i;
    }
    uint64_t stride = 1;
    double span = 1;
    for (int i = view->rank - 1; i >= 0; i--) {
        const int32_t factor = is_dense || (has_nibbles && i == view->rank - 1) ? 1 : PICK(1, 1, 1, -1, 2, role);
        view->strides[order[i]] = (int64_t)(stride * (uint64_t)factor);
        const uint64_t growth = (factor == 2 ? 2 : 1) * (uint64_t)(view->shape[order[i]] ? view->shape[order[i]] : 1);
        stride *= growth;
        span *= (double)growth;
    }
    may_be_refused |= span > 0x1p40;
}

static void spoil_description(tw_tensor *view)
{
    const int32_t part = choose(4), axis = view->rank > 0 ? choose(view->rank) : 0;
    if (part == 0)
        view->dtype = (int32_t)wild_integer();
    else if (part == 1)
        view->rank = (int32_t)wild_integer();
    else
        (part == 2 ? view->shape : view->strides)[axis] = wild_integer();
}

/* The offsets of the lowest and the highest element, if they are near enough to be given memory. */
static bool find_span(const tw_tensor *view, int64_t *lowest, int64_t *highest)
{
    *lowest = *highest = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach) || reach > 4 * MOST_ELEMENTS ||
            reach < -4 * MOST_ELEMENTS)
            return false;
        *(reach < 0 ? lowest : highest) += reach;
    }
    return true;
}

/* Zeros, any bits, or moderate floats. Integers may be counts that kernels act on, so the fuzzer chooses the first. */
static void fill(const block *memory, int32_t dtype)
{
    const uint8_t mask = (uint8_t)PICK(0, 0xff, 0x3f);
    uint32_t state = (uint32_t)choose(256);
    for (size_t i = 0; mask && i < memory->size; i++)
        memory->bytes[i] = (state = state * 1664525 + 1013904223) >> 24 & mask;
    const size_t width = dtype == TW_INT32 ? 4 : dtype == TW_INT64 ? 8 : 0;
    for (size_t i = 0; width && i < 8 * width && i < memory->size; i += width)
        memcpy(memory->bytes + i, &(int64_t){choose(4) == 3 ? wild_integer() : choose(8)}, width);
}

static const block *new_memory(size_t size, int32_t dtype)
{
    allocate(size);
    block *memory = &blocks[block_count - 1];
    fill(memory, dtype);
    memory->before = memcpy(malloc(size), memory->bytes, size);
    memory->writable = calloc(size, 1);
    return memory;
}

static void mark_writable(uint8_t *writable, const tw_tensor *view, int axis, int64_t first_bit)
{
    const int32_t bits = tw_dtype_bits(view->dtype);
    if (axis < view->rank)
        for (int64_t i = 0; i < view->shape[axis]; i++)
            mark_writable(writable, view, axis + 1, first_bit + i * view->strides[axis] * bits);
    else
        for (int64_t bit = first_bit; bit < first_bit + bits; bit += 4)
            writable[bit / 8] |= 0xf << bit % 8;
}

/* A spoiled operand shares an earlier one's memory, or else starts a byte into its own. */
static const block *place(size_t size, int32_t dtype, size_t *offset)
{
    *offset = 0;
    if (!spoil())
        return new_memory(size, dtype);
    const block *earlier = &blocks[choose((int32_t)block_count)];
    if (!earlier->before || earlier->size < size)
        return new_memory(size + (*offset = 1), TW_UINT8);
    *offset = (size_t)choose(256) % (earlier->size - size + 1);
    return earlier;
}

static void give_memory(tw_tensor *view, role role)
{
    const int64_t count = element_count(view), bits = tw_dtype_bits(view->dtype);
    int64_t lowest = 0, highest = 0;
    if (count == 0)
        return;
    if (count > MOST_ELEMENTS || bits == 0 || !find_span(view, &lowest, &highest)) {
        view->data = (void *)((uintptr_t)(block_count % 15 + 1) << 59);
        too_large_to_run = may_be_refused = true;
        return;
    }
    const size_t below = (size_t)blocks_of(-lowest * bits, 8);
    size_t offset = 0;
    const block *memory = place(below + (size_t)blocks_of((highest + 1) * bits, 8), view->dtype, &offset);
    view->data = memory->bytes + offset + below;
    if (role == WRITTEN)
        mark_writable(memory->writable, view, 0, (int64_t)(offset + below) * 8);
}

const tw_tensor *operands(role role, size_t count, const tw_tensor *forms)
{
    tw_tensor *views = allocate(count * sizeof *views);
    for (size_t i = 0; i < count; i++) {
        views[i] = forms[i];
        lay_out(&views[i], role);
        if (spoil())
            spoil_description(&views[i]);
        if (views[i].dtype != TW_DTYPE_NONE)
            give_memory(&views[i], role);
    }
    if (!spoil())
        return views;
    if (count == 0 || choose(2))
        return NULL;
    views[choose((int32_t)count)].data = NULL;
    return views;
}

const tw_tensor *input(tw_tensor form) { return operands(READ, 1, &form); }
const tw_tensor *output(tw_tensor form) { return operands(WRITTEN, 1, &form); }
const tw_tensor *optional(role role, tw_tensor form) { return choose(2) ? operands(role, 1, &form) : NULL; }
