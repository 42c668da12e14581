// Just enough of CUDA C for the package's kernels to compile as C++. blocks.cpp runs them.
#pragma once
#include <math.h>

struct Dim { unsigned x, y; };
extern Dim blockIdx, blockDim, gridDim;
Dim thread_index() __attribute__((pure));
bool block_barrier(bool vote);
const unsigned long long *warp_exchange(unsigned long long mine);
// 0, or 1 if the threads of a block or a warp did not all reach the same barrier.
int run_grid(Dim grid, unsigned threads, void (*kernel)(void **), void **arguments);

#define threadIdx thread_index()
#define __global__
#define __device__
#define __shared__ static
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __popc __builtin_popcount
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __uint_as_float(x) __builtin_bit_cast(float, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)

inline void __syncthreads() { block_barrier(false); }
inline bool __syncthreads_or(bool vote) { return block_barrier(vote); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int atomicAdd(int *at, int value) { return __atomic_fetch_add(at, value, __ATOMIC_RELAXED); }
inline int atomicExch(int *at, int value) { return __atomic_exchange_n(at, value, __ATOMIC_RELAXED); }

inline int atomicCAS(int *at, int expected, int value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}

inline unsigned __shfl_xor_sync(unsigned, unsigned value, int mask) {
  return warp_exchange(value)[threadIdx.x % 32 ^ mask];
}

inline double __shfl_xor_sync(unsigned, double value, int mask) {
  const auto *all = warp_exchange(__builtin_bit_cast(unsigned long long, value));
  return __builtin_bit_cast(double, all[threadIdx.x % 32 ^ mask]);
}

// After the lanes' values come their largest, and a bit for each that is not zero.
inline unsigned __reduce_max_sync(unsigned, unsigned value) { return warp_exchange(value)[32]; }
inline unsigned __ballot_sync(unsigned, bool vote) { return warp_exchange(vote)[33]; }

// A parameter's NumPy type code, after a star for an array.
template <typename T> constexpr const char *code = nullptr;
template <> constexpr const char *code<long long> = "int64";
template <> constexpr const char *code<double> = "float64";
template <> constexpr const char *code<long long *> = "*int64";
template <> constexpr const char *code<int *> = "*int32";
template <> constexpr const char *code<bool *> = "*bool";
template <> constexpr const char *code<float *> = "*float32";
template <> constexpr const char *code<double *> = "*float64";
template <typename T> constexpr const char *code<const T *> = code<T *>;

struct Entry {
  void (*call)(void **);
  const char *const *codes;
};

template <auto kernel> struct Caller;

template <typename... Parameters, void (*kernel)(Parameters...)>
struct Caller<kernel> {
  static constexpr const char *codes[] = {code<Parameters>..., nullptr};

  template <int... I>
  static void unpack(void **arguments) { kernel(*static_cast<Parameters *>(arguments[I])...); }

  static constexpr Entry entry = {unpack<__integer_pack(int(sizeof...(Parameters)))...>, codes};
};

extern const Entry entries[];
