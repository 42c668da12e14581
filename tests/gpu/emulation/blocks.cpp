// Runs a grid on the CPU: one block at a time, one fiber for each of its threads.
//
// A warp runs as far ahead of the next as barriers allow. With RACES, ThreadSanitizer is told that
// the fibers are threads which only __syncthreads orders. This file is never instrumented itself.

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>

#include "cuda.h"

#ifdef RACES
#include <sanitizer/tsan_interface.h>
#define SANITIZER(...) __VA_ARGS__
#else
#define SANITIZER(...)
#endif

Dim blockIdx, blockDim, gridDim;

namespace {

enum State { AT_WARP, AT_BLOCK, DONE };

struct Fiber {
  void *context[5], *identity, *stack;
  State state;
};

constexpr int STACK_BYTES = 1 << 16;
Fiber fibers[1024], scheduler;
unsigned current, barriers;
unsigned long long offered[32], exchanged[34];
bool votes, verdict;
void (*running)(void **), **running_arguments;
char block_start, block_end, barrier_order[2];

[[gnu::noinline]] void resume(Fiber &to) {
  SANITIZER(__tsan_switch_to_fiber(to.identity, __tsan_switch_to_fiber_no_sync));
  __builtin_longjmp(to.context, 1);
}

// Not swapcontext, which makes a system call.
[[gnu::noinline]] void hand_over(Fiber &from, Fiber &to) {
  if (!__builtin_setjmp(from.context)) resume(to);
}

void wait(State state) {
  fibers[current].state = state;
  hand_over(fibers[current], scheduler);
}

void live() {
  for (;;) {
    SANITIZER(__tsan_acquire(&block_start));
    running(running_arguments);
    SANITIZER(__tsan_release(&block_end));
    wait(DONE);
  }
}

[[gnu::noinline]] void start(Fiber &fiber) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = fiber.stack = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
  makecontext(&context, live, 0);
  SANITIZER(fiber.identity = __tsan_create_fiber(0));
  if (__builtin_setjmp(scheduler.context)) return;
  SANITIZER(__tsan_switch_to_fiber(fiber.identity, __tsan_switch_to_fiber_no_sync));
  setcontext(&context);
}

// To its next barrier of the block, or its end. False if its lanes part ways.
bool run_warp(unsigned first) {
  for (;;) {
    for (current = first; current < first + 32; ++current) {
      fibers[current].stack ? hand_over(scheduler, fibers[current]) : start(fibers[current]);
      if (fibers[current].state != fibers[first].state) return false;
    }
    if (fibers[first].state != AT_WARP) return true;
    exchanged[32] = exchanged[33] = 0;
    for (int lane = 0; lane < 32; ++lane) {
      exchanged[lane] = offered[lane];
      if (offered[lane] > exchanged[32]) exchanged[32] = offered[lane];
      exchanged[33] |= (offered[lane] != 0 ? 1ull : 0) << lane;
    }
  }
}

bool run_block() {
  SANITIZER(__tsan_release(&block_start));
  do {
    for (unsigned first = 0; first < blockDim.x; first += 32)
      if (!run_warp(first) || fibers[first].state != fibers[0].state) return false;
    verdict = votes, votes = false, ++barriers;
  } while (fibers[0].state != DONE);
  SANITIZER(__tsan_acquire(&block_end));
  return true;
}

}  // namespace

Dim thread_index() { return {current, 0}; }

bool block_barrier(bool vote) {
  [[maybe_unused]] char *order = barrier_order + barriers % 2;
  votes |= vote;
  SANITIZER(__tsan_release(order));
  wait(AT_BLOCK);
  SANITIZER(__tsan_acquire(order));
  return verdict;
}

const unsigned long long *warp_exchange(unsigned long long mine) {
  offered[current % 32] = mine;
  wait(AT_WARP);
  return exchanged;
}

int run_grid(Dim grid, unsigned threads, void (*kernel)(void **), void **arguments) {
  SANITIZER(scheduler.identity = __tsan_get_current_fiber());
  gridDim = grid, blockDim = {threads, 1}, running = kernel, running_arguments = arguments;
  for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
    for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x)
      if (!run_block()) {
        for (Fiber &fiber : fibers) free(fiber.stack), fiber.stack = nullptr;
        return 1;
      }
  return 0;
}

extern "C" const char *const *parameter_codes(int kernel) { return entries[kernel].codes; }

extern "C" int launch(int kernel, unsigned x, unsigned y, unsigned threads, void **arguments) {
  return run_grid({x, y}, threads, entries[kernel].call, arguments);
}

// Replays the launches on standard input, each array in an allocation of just its size.
int main() {
  for (long long head[4]; fread(head, sizeof head, 1, stdin);) {
    const char *const *codes = parameter_codes(head[0]);
    void *data[32], *arguments[32];
    for (long long k = 0, bytes; codes[k]; ++k) {
      if (!fread(&bytes, sizeof bytes, 1, stdin)) return 2;
      if (bytes != (long long)fread(data[k] = malloc(bytes), 1, bytes, stdin)) return 2;
      arguments[k] = codes[k][0] == '*' ? &data[k] : data[k];
    }
    if (launch(head[0], head[1], head[2], head[3], arguments)) return 1;
  }
}
