// The tile and the weighted sums. blockIdx.x numbers the tiles of targets. The gridDim.y blocks
// of one such tile share out the sources, so that a few targets still fill the GPU.

#include "compare.cu"

constexpr int RUN = 8;  // terms added in float32 before the float64 total

#define EACH_SOURCE_TILE(first) \
  for (Index first = Index(blockIdx.y) * SIDE * S; first < m; first += Index(gridDim.y) * SIDE * S)

// out[s * stride + t] = k(source s, target t)
template <typename T, int METHOD>
__global__ void __launch_bounds__(THREADS, 2) tile(OPERANDS, T *out, Index stride, Index start) {
  constexpr int S = 16 / sizeof(T);
  EACH_SOURCE_TILE(first) {
    T v[S][OWN];
    compare<T, METHOD, S>(v, first, PASS_OPERANDS);
    EACH_VALUE {
      const Index source = first + own_source<S>(s);
      const Index target = Index(blockIdx.x) * TARGETS + own_target(t);
      if (source < m && target < n) out[source * stride + start + target] = v[s][t];
    }
  }
}

// out[blockIdx.y, t] += sum over this block's sources s of weights[s] * k(source s, target t)
template <typename T, int METHOD>
__global__ void __launch_bounds__(THREADS, 2) sum(OPERANDS, const double *weights, double *out) {
  constexpr int S = 32 / sizeof(T);
  static_assert(S <= RUN, "a thread adds its sources in one run");
  __shared__ T factors[SIDE * S];
  // In shared memory, since sixteen more registers would halve the blocks that run at once.
  __shared__ double totals[OWN][THREADS];
  const int me = threadIdx.x;
  for (int t = 0; t < OWN; ++t) totals[t][me] = 0;

  EACH_SOURCE_TILE(first) {
    const T weight = me < SIDE * S && first + me < m ? T(weights[first + me]) : T(0);
    // The solver pads its changes with zeros, so as not to wait for their number.
    if (!__syncthreads_or(weight != 0)) continue;
    if (me < SIDE * S) factors[me] = weight;
    T v[S][OWN], run[OWN] = {};
    compare<T, METHOD, S>(v, first, PASS_OPERANDS);
    if constexpr (METHOD == STORED) __syncthreads();  // the other methods have passed a barrier
    EACH_VALUE run[t] += v[s][t] * factors[own_source<S>(s)];
#pragma unroll
    for (int t = 0; t < OWN; ++t) totals[t][me] += run[t];
  }

  __syncthreads();
  const int t = me / SIDE;
  const Index target = Index(blockIdx.x) * TARGETS + own_target(t);
  if (t >= OWN || target >= n) return;
  double total = 0;
  for (int row = 0; row < SIDE; ++row) total += totals[t][row * SIDE + me % SIDE];
  out[blockIdx.y * n + target] += total;
}

// Many sums from one evaluation of each kernel value: `out` is (gridDim.y, n_outputs, n).
// A segment holds the weights that one tile of sources has in one output.
template <typename T, int METHOD>
__global__ void __launch_bounds__(THREADS, 2)
    sums(OPERANDS, const Index *tile_segments, const Index *outputs, const Index *segment_entries,
         const int *places, const T *factors, Index n_outputs, double *out) {
  constexpr int S = 16 / sizeof(T);
  __shared__ __align__(16) T values[SIDE * S][TARGETS];
  const int column = threadIdx.x % TARGETS;
  const Index target = Index(blockIdx.x) * TARGETS + column;

  EACH_SOURCE_TILE(first) {
    T v[S][OWN];
    compare<T, METHOD, S>(v, first, PASS_OPERANDS);
    __syncthreads();  // the last tile's values are used up
    EACH_VALUE values[own_source<S>(s)][own_target(t)] = v[s][t];
    __syncthreads();
    if (target >= n) continue;
    const Index *segments = tile_segments + first / (SIDE * S);
    for (Index g = segments[0] + threadIdx.x / TARGETS; g < segments[1]; g += THREADS / TARGETS) {
      double total = 0;
      for (Index entry = segment_entries[g], end = segment_entries[g + 1]; entry < end; entry += RUN) {
        T run = 0;
#pragma unroll
        for (int e = 0; e < RUN; ++e)
          if (entry + e < end) run += values[places[entry + e]][column] * factors[entry + e];
        total += run;
      }
      out[(blockIdx.y * n_outputs + outputs[g]) * n + target] += total;
    }
  }
}
