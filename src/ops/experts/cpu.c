#include "core/parallel.h"
#include "formats/floats.h"
#include "simd/half.h"

#define TW_CHUNK_PARTS (32 / TW_LANES)
#include "ops/experts/formula.h"

enum { SMALLEST_TASK = 1 << 15 }; /* In features. */

/* Copies the elements of a strided chunk, or a single one, in or out. */
static void copy_elements(void *dense, const tw_tensor *matrix, int64_t row, int64_t column, int count, bool inward)
{
    const int64_t bytes = tw_float_bytes(matrix->dtype);
    for (int i = 0; i < count; i++) {
        char *here = (char *)dense + i * bytes;
        char *there = (char *)matrix->data + (row * matrix->strides[0] + (column + i) * matrix->strides[1]) * bytes;
        memcpy(inward ? here : there, inward ? there : here, (size_t)bytes);
    }
}

TW_INLINE void *dense_chunk(const tw_tensor *matrix, int64_t row, int64_t column)
{
    return (char *)matrix->data + (row * matrix->strides[0] + column) * tw_float_bytes(matrix->dtype);
}

TW_INLINE tw_chunk tw_load_chunk(const tw_tensor *matrix, int64_t row, int64_t column)
{
    tw_chunk chunk, staged;
    const void *data = matrix->strides[1] == 1 ? dense_chunk(matrix, row, column) : &staged;
    if (matrix->strides[1] != 1)
        copy_elements(&staged, matrix, row, column, TW_CHUNK, true);
    for (int64_t i = 0; i < TW_CHUNK_PARTS; i++)
        chunk.parts[i] = tw_load_as_float(data, i * TW_LANES, matrix->dtype);
    return chunk;
}

TW_INLINE void tw_store_chunk(const tw_tensor *matrix, int64_t row, int64_t column, tw_chunk chunk)
{
    tw_chunk staged;
    void *data = matrix->strides[1] == 1 ? dense_chunk(matrix, row, column) : &staged;
    for (int64_t i = 0; i < TW_CHUNK_PARTS; i++)
        tw_store_from_float(data, i * TW_LANES, matrix->dtype, chunk.parts[i]);
    if (matrix->strides[1] != 1)
        copy_elements(&staged, matrix, row, column, TW_CHUNK, false);
}

TW_INLINE tw_vf tw_splat_element(const tw_tensor *matrix, int64_t row, int64_t column)
{
    const int64_t offset = row * matrix->strides[0] + column * matrix->strides[1];
    if (matrix->dtype == TW_FLOAT32)
        return tw_splat(((const float *)matrix->data)[offset]);
    const uint16_t bits = ((const uint16_t *)matrix->data)[offset];
    return tw_splat(matrix->dtype == TW_FLOAT16 ? tw_half_to_float(bits) : tw_float_of_bits((uint32_t)bits << 16));
}

static void sort_choices(const tw_routing_step *step)
{
    const tw_routes *routes = &step->routes;
    memset(routes->sizes, 0, (size_t)routes->experts * sizeof *routes->sizes);
    for (int64_t choice = 0; choice < tw_choice_count(routes); choice++) {
        const int64_t expert = tw_chosen_expert(step, choice);
        routes->row_of_choice[choice] = expert < routes->experts ? routes->sizes[expert]++ : -1;
    }
    for (int64_t expert = 0, start = 0; expert < routes->experts; start += routes->sizes[expert++])
        routes->starts[expert] = start;
    for (int64_t choice = 0; choice < tw_choice_count(routes); choice++) {
        const int64_t expert = tw_chosen_expert(step, choice);
        if (expert < routes->experts)
            routes->row_of_choice[choice] += routes->starts[expert];
    }
}

static void dot_rows(const tw_routing_step *step, int64_t token)
{
    for (int64_t slot = 0; slot < step->routes.choices_per_token; slot++) {
        const tw_chunk products = tw_dot_chunks(step, token, slot, 0, 1);
        float lanes[TW_CHUNK], sum = 0;
        memcpy(lanes, &products, sizeof lanes);
        for (int i = 0; i < TW_CHUNK; i++)
            sum += lanes[i];
        tw_vf rounded;
        tw_store_from_float(&rounded, 0, step->output.dtype, tw_splat(sum));
        copy_elements(&rounded, &step->output, token, slot, 1, false);
    }
}

/* A line is an expert when summing groups, and otherwise a token. */
static void run_line(const tw_routing_step *step, int64_t line)
{
    if (step->kind == TW_DOT_ROWS) {
        dot_rows(step, line);
        return;
    }
    for (int64_t column = 0; column < step->input.shape[1]; column += TW_CHUNK)
        if (step->kind == TW_SPREAD)
            tw_spread_chunk(step, line, column);
        else if (step->kind == TW_COMBINE)
            tw_combine_chunk(step, line, column);
        else
            tw_store_chunk(&step->output, line, column, tw_sum_rows(step, line, column, 0, 1));
}

typedef struct job {
    const tw_routing_step *step;
    int64_t lines, per_task;
} job;

static void run_task(void *context, int64_t task, int32_t worker)
{
    (void)worker;
    const job *work = context;
    for (int64_t line = task * work->per_task; line < tw_min64((task + 1) * work->per_task, work->lines); line++)
        run_line(work->step, line);
}

void TW_PER_ISA(tw_routing_cpu)(const tw_exec *exec, const tw_routing_step *step)
{
    if (step->kind == TW_SORT_CHOICES) {
        sort_choices(step);
        return;
    }
    job work = {step, step->routes.experts, 1};
    if (step->kind != TW_SUM_GROUPS)
        work = (job){step, step->routes.tokens, tw_ceil_div(SMALLEST_TASK, step->input.shape[1])};
    tw_parallel_for(exec->threads, tw_ceil_div(work.lines, work.per_task), run_task, &work);
}
