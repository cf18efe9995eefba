/* Runs a block's threads as fibers. */
#include "cuda_runtime.h"

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <ucontext.h>
#include <vector>

thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;
alignas(16) thread_local unsigned char tw_shared_memory[cudaDevAttrMaxSharedMemoryPerBlockOptin];

namespace
{
constexpr size_t STACK_BYTES = 128 * 1024;
constexpr unsigned MAX_THREADS = 1024;

/* Threads that have returned no longer count, as on a GPU. */
struct barrier {
    unsigned members = 0, waiting = 0, round = 0;

    void open_if_full()
    {
        if (waiting == members)
            waiting = 0, round++;
    }
};

struct fiber {
    ucontext_t context;
    std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
    const barrier *awaited;
    unsigned awaited_round, exchanges;
    bool done;
    unsigned char offered[2][64]; /* Used in turn: a fast lane may offer again while a slow one still reads. */
};

thread_local std::vector<fiber> fibers(MAX_THREADS);
thread_local barrier block_barrier, warp_barriers[MAX_THREADS / 32];
thread_local ucontext_t scheduler;
thread_local const std::function<void()> *running_kernel;

[[noreturn]] void fault(const char *message)
{
    fprintf(stderr, "CUDA emulator, block %u: %s\n", blockIdx.x, message);
    abort();
}

void wait_at(barrier &gate)
{
    fiber &self = fibers[threadIdx.x];
    self.awaited = &gate;
    self.awaited_round = gate.round;
    gate.waiting++;
    gate.open_if_full();
    swapcontext(&self.context, &scheduler);
}

void run_thread()
{
    (*running_kernel)();
    fibers[threadIdx.x].done = true;
    for (barrier *gate : {&block_barrier, &warp_barriers[threadIdx.x / 32]}) {
        gate->members--;
        gate->open_if_full();
    }
}

void start_thread(unsigned thread)
{
    fiber &started = fibers[thread];
    started.awaited = nullptr, started.exchanges = 0, started.done = false;
    getcontext(&started.context);
    started.context.uc_stack = {started.stack.get(), 0, STACK_BYTES};
    started.context.uc_link = &scheduler;
    makecontext(&started.context, run_thread, 0);
    block_barrier.members++;
    warp_barriers[thread / 32].members++;
}

/* Odd blocks run their threads backwards, so that a missing barrier shows whichever way its data flows. */
void run_block()
{
    for (unsigned thread = 0; thread < blockDim.x; thread++)
        start_thread(thread);
    while (block_barrier.members > 0) {
        bool progressed = false;
        for (unsigned turn = 0; turn < blockDim.x; turn++) {
            threadIdx.x = blockIdx.x % 2 ? blockDim.x - 1 - turn : turn;
            fiber &next = fibers[threadIdx.x];
            if (next.done || (next.awaited && next.awaited->round == next.awaited_round))
                continue;
            swapcontext(&scheduler, &next.context);
            progressed = true;
        }
        if (!progressed)
            fault("its threads wait at different barriers");
    }
}
} // namespace

void emulator::wait_for_block() { wait_at(block_barrier); }

void emulator::wait_for_warp(unsigned mask)
{
    if (mask != ~0U)
        fault("only whole warps are emulated");
    wait_at(warp_barriers[threadIdx.x / 32]);
}

void emulator::exchange_bytes(unsigned mask, const void *mine, size_t bytes, void *all)
{
    const unsigned slot = fibers[threadIdx.x].exchanges++ % 2;
    memcpy(fibers[threadIdx.x].offered[slot], mine, bytes);
    wait_for_warp(mask);
    for (unsigned lane = 0; lane < 32; lane++)
        memcpy(static_cast<char *>(all) + lane * bytes, fibers[threadIdx.x / 32 * 32 + lane].offered[slot], bytes);
}

cudaError_t emulator::launch(const cudaLaunchConfig_t &config, const std::function<void()> &kernel)
{
    if (config.gridDim.x == 0 || config.blockDim.x == 0 || config.blockDim.x > MAX_THREADS)
        return cudaErrorInvalidValue;
    gridDim = config.gridDim, blockDim = config.blockDim;
    running_kernel = &kernel;
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        memset(tw_shared_memory, 0xff, config.dynamicSmemBytes);
        run_block();
    }
    return cudaSuccess;
}
