// What the threads of one block work out together. Blocks are whole warps, and all threads call.

typedef long long Index;

constexpr int WARP = 32;
constexpr unsigned ALL = 0xffffffffu;

// The entries of the one array that the host fetches in a round.
enum Report { TOP, BOTTOM, FREE_TOTAL, SQUARES, N_FREE, N_CHOSEN, STEPS, STUCK };

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ffLL << 52); }

struct Larger {
  template <typename V>
  __device__ V operator()(V a, V b) const { return b > a ? b : a; }
};

struct Plus {
  __device__ double operator()(double a, double b) const { return a + b; }
};

template <typename V, typename Join>
__device__ __forceinline__ V across_warp(V value, Join join) {
#pragma unroll
  for (int step = WARP / 2; step; step /= 2) value = join(value, __shfl_xor_sync(ALL, value, step));
  return value;
}

__device__ __forceinline__ unsigned warp_largest(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(ALL, value);
#else
  return across_warp(value, Larger());
#endif
}

template <typename Join>
__device__ double across_block(double value, Join join) {
  __shared__ double parts[WARP];
  value = across_warp(value, join);
  __syncthreads();  // the last call's parts are used up
  if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = value;
  __syncthreads();
  value = parts[0];
  for (int warp = 1; warp < blockDim.x / WARP; ++warp) value = join(value, parts[warp]);
  return value;
}

// This thread's place in a list of `length` items, to which the threads that `join` are appended.
__device__ int append(bool join, int &length) {
  __shared__ int counts[WARP];
  const unsigned votes = __ballot_sync(ALL, join), lane = threadIdx.x % WARP;
  __syncthreads();  // the last call's counts are used up
  if (lane == 0) counts[threadIdx.x / WARP] = __popc(votes);
  __syncthreads();
  int place = length + __popc(votes & ((1u << lane) - 1));
  for (int warp = 0; warp < blockDim.x / WARP; ++warp) {
    if (warp < threadIdx.x / WARP) place += counts[warp];
    length += counts[warp];
  }
  return place;
}
