#include "random.h"
#include "tensors.h"
#include "test.h"

#include <tilewright/swiglu.h>

#include <inttypes.h>
#include <math.h>

typedef struct passes {
    tw_tensor x, grad_y, y, grad_x, groups;
    tw_clipped_swiglu_args options;
} passes;

/* A tensor of random rank, whose last axis is short, or long enough to be used in place. */
static passes random_passes(void)
{
    const tw_dtype dtype = (tw_dtype)random_between(TW_FLOAT32, TW_BFLOAT16);
    const int32_t rank = (int32_t)random_between(1, 4), axis = (int32_t)random_between(0, rank - 1);
    int64_t shape[4];
    for (int i = 0; i < rank; i++)
        shape[i] = random_between(1, 3);
    shape[rank - 1] = random_between(0, 1) ? random_between(1, 150) : 8 * random_between(1, 20);

    passes p = {.grad_y = test_tensor(dtype, rank, shape),
                .groups = test_tensor(TW_INT64, SHAPE(random_between(0, 2)))};
    shape[axis] *= 2;
    p.x = test_tensor(dtype, rank, shape);
    p.options = (tw_clipped_swiglu_args){.size = sizeof p.options,
                                         .dim = axis - rank * random_between(0, 1),
                                         .alpha = random_uniform(0.5f, 2),
                                         .limit = random_uniform(1, 7),
                                         .bias = random_uniform(-1, 1),
                                         .interleaved = random_between(0, 1),
                                         .clamp_mode = random_between(0, 1)};
    test_fill_uniform(&p.groups, -1, 5);
    test_fill_uniform(&p.x, -9, 9);
    test_fill_uniform(&p.grad_y, -2, 2);
    return p;
}

static void give_outputs(passes *p)
{
    p->y = test_clone(&p->grad_y);
    p->grad_x = test_clone(&p->x);
}

static void run_passes(const tw_exec *exec, const passes *p)
{
    tw_clipped_swiglu_args o = p->options;
    o.x = &p->x;
    o.y = &p->y;
    o.group_index = test_count(&p->groups) ? &p->groups : NULL;
    CHECK_OK(tw_clipped_swiglu_run(exec, &o));
    const tw_clipped_swiglu_grad_args backward = {sizeof backward, &p->grad_y,   o.x,       o.group_index,
                                                  o.dim,           o.alpha,      o.limit,   o.bias,
                                                  o.interleaved,   o.clamp_mode, &p->grad_x};
    CHECK_OK(tw_clipped_swiglu_grad_run(exec, &backward));
}

static double reference(double a, double b, const tw_clipped_swiglu_args *o)
{
    b = fmax(fmin(b, o->limit), -o->limit);
    if (o->clamp_mode == 1)
        return fmin(a / (1 + exp(-a)), o->limit) * b;
    a = fmin(a, o->limit);
    return a / (1 + exp(-o->alpha * a)) * (b + o->bias);
}

static void check_close(const tw_tensor *tensor, int64_t index, double want, double floor)
{
    const double step = tensor->dtype == TW_FLOAT32 ? 0x1p-19 : tensor->dtype == TW_FLOAT16 ? 0x1.01p-11 : 0x1.01p-8;
    CHECK_THAT(fabs(test_get(tensor, index) - want) <= step * fabs(want) + floor,
               "element %" PRId64 " is %g, but should be %g", index, test_get(tensor, index), want);
}

/* The gradients are checked against differences of the forward formula. */
TEST(swiglu_matches_the_formula_in_double)
{
    for (int trial = 0; trial < 150; trial++) {
        passes p = random_passes();
        give_outputs(&p);
        run_passes(NULL, &p);

        const tw_clipped_swiglu_args *o = &p.options;
        int64_t width = 1, rows = test_count(&p.groups) ? 0 : INT64_MAX;
        for (int64_t axis = (o->dim + p.x.rank) % p.x.rank; axis < p.x.rank; axis++)
            width *= p.y.shape[axis];
        for (int64_t i = 0; i < test_count(&p.groups); i++)
            rows += (int64_t)test_get(&p.groups, i);
        for (int64_t i = 0; i < test_count(&p.y); i++) {
            const int64_t gate = o->interleaved ? 2 * i : i + i / width * width;
            const int64_t linear = gate + (o->interleaved ? 1 : width);
            const double a = test_get(&p.x, gate), b = test_get(&p.x, linear), live = i / width < rows, h = 1e-8;
            const double factor = live * test_get(&p.grad_y, i) / (2 * h);
            check_close(&p.y, i, live * reference(a, b, o), live * 1e-7);
            check_close(&p.grad_x, gate, factor * (reference(a + h, b, o) - reference(a - h, b, o)), live * 2e-5);
            check_close(&p.grad_x, linear, factor * (reference(a, b + h, o) - reference(a, b - h, o)), live * 2e-5);
        }
        test_free_all();
    }
}

static void check_backends_agree(passes dense, bool scatter)
{
    give_outputs(&dense);
    passes other = dense;
    run_passes(&(tw_exec){.size = sizeof(tw_exec), .isa = TW_ISA_SCALAR, .threads = 1}, &dense);
    FOR_EACH_BACKEND (exec) {
        give_outputs(&other);
        tw_tensor *views[] = {&other.x, &other.grad_y, &other.y, &other.grad_x, &other.groups};
        for (int i = 0; scatter && i < 5; i++)
            if (random_between(0, 1))
                *views[i] = test_scattered(views[i]);
        run_passes(&exec, &other);
        CHECK_SAME(&other.y, &dense.y);
        CHECK_SAME(&other.grad_x, &dense.grad_x);
    }
    test_free_all();
}

TEST(swiglu_has_the_same_bits_on_every_backend_and_layout)
{
    for (int trial = 0; trial < 120; trial++) {
        const passes p = random_passes();
        test_fill_awkward(&p.x);
        test_fill_awkward(&p.grad_y);
        check_backends_agree(p, trial % 2);
    }
}

TEST(swiglu_tasks_and_groups_end_within_rows)
{
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        passes p = random_passes();
        p.x = test_tensor(TW_BFLOAT16, SHAPE(131, 2 * 523));
        p.grad_y = test_tensor(TW_BFLOAT16, SHAPE(131, 523));
        p.groups = test_tensor(TW_INT64, SHAPE(TW_SWIGLU_MAX_GROUPS / 64));
        p.options.dim = 1;
        p.options.interleaved = interleaved;
        test_fill_awkward(&p.x);
        test_fill_awkward(&p.grad_y);
        test_fill_uniform(&p.groups, 0, 2.5f);
        check_backends_agree(p, false);
    }
}

TEST(swiglu_counts_cannot_overflow)
{
    passes p = random_passes();
    p.groups = test_tensor(TW_INT64, SHAPE(0));
    give_outputs(&p);
    run_passes(NULL, &p);
    const tw_tensor everything = p.y, nothing = test_tensor(p.y.dtype, p.y.rank, p.y.shape);

    p.groups = test_tensor(TW_INT64, SHAPE(4));
    for (int sign = -1; sign <= 1; sign += 2)
        FOR_EACH_BACKEND (exec) {
            for (int i = 0; i < 4; i++)
                test_set(&p.groups, i, sign * 0x1p62);
            give_outputs(&p);
            run_passes(&exec, &p);
            CHECK_SAME(&p.y, sign > 0 ? &everything : &nothing);
        }
}
