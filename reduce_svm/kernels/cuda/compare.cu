// A block of threads sets a tile of targets against a tile of sources, in registers.
// The kernels in values.cu differ only in what they do with the result.

typedef long long Index;

// In the order of loops.py. The features arrive scaled, so gamma does not appear.
enum Form { GAUSSIAN, EPANECHNIKOV, CLOSENESS, POLYNOMIAL, SIGMOID };
// Where a pair's number comes from. STORED dot products were made by cuBLAS or by sparse.cu.
enum Method { DIFFERENCES, DOTS, STORED };

constexpr int SIDE = 16, THREADS = SIDE * SIDE;
constexpr int OWN = 8, TARGETS = SIDE * OWN;  // targets of a thread, and of a block

// `*_rows` are the numbers of the rows that take part.
#define OPERANDS                                                                              \
  const T *x, const T *x_half_norms, const Index *x_rows, Index n, const T *z,                \
      const T *z_half_norms, const Index *z_rows, Index m, Index d, const T *dots,            \
      Index source_stride, Index target_stride, Index form, Index degree, double coef0
#define PASS_OPERANDS                                                                         \
  x, x_half_norms, x_rows, n, z, z_half_norms, z_rows, m, d, dots, source_stride,             \
      target_stride, form, degree, coef0

// CuPy compiles with -ftz=true, which makes exp2f the single instruction ex2.
__device__ __forceinline__ float two_to(float x) { return exp2f(x); }
__device__ __forceinline__ double two_to(double x) { return exp2(x); }

// Two runs of four, so that a warp's 16-byte reads of shared memory fall in different banks.
__device__ __forceinline__ int own_target(int t) {
  return t / 4 * (TARGETS / 2) + threadIdx.x % SIDE * 4 + t % 4;
}

template <int S>
__device__ __forceinline__ int own_source(int s) {
  return threadIdx.x / SIDE * S + s;
}

// Past the end the last row is repeated, so that the inner loops need no test.
__device__ __forceinline__ Index clamped(Index position, Index count) {
  return position < count ? position : count - 1;
}

// Transposes `count` features of each row into shared memory.
template <typename T, int DEPTH, int WIDTH>
__device__ __forceinline__ void stage(T (&to)[DEPTH][WIDTH], const T *from, const Index *offsets,
                                      int count) {
  constexpr int ROWS = WIDTH - 4, STEP = THREADS / DEPTH;
  const int k = threadIdx.x % DEPTH, first = threadIdx.x / DEPTH;
  if (k >= count) return;
#pragma unroll
  for (int row = 0; row < ROWS; row += STEP) to[k][first + row] = from[offsets[first + row] + k];
}

template <typename T, int METHOD, int S>
__device__ __forceinline__ void accumulate(T (&v)[S][OWN], Index first_source, OPERANDS) {
  constexpr int DEPTH = 64 / sizeof(T), SOURCES = SIDE * S;
  // Four spare columns spread the transposing writes over the banks.
  __shared__ __align__(16) T xs[DEPTH][TARGETS + 4];
  __shared__ __align__(16) T zs[DEPTH][SOURCES + 4];
  __shared__ Index offsets[TARGETS + SOURCES];
  const int me = threadIdx.x;
  if (me < TARGETS)
    offsets[me] = x_rows[clamped(Index(blockIdx.x) * TARGETS + me, n)] * d;
  else if (me < TARGETS + SOURCES)
    offsets[me] = z_rows[clamped(first_source + me - TARGETS, m)] * d;

  for (Index first = 0; first < d; first += DEPTH) {
    const int count = d - first < DEPTH ? d - first : DEPTH;
    __syncthreads();  // the offsets are written, and the last features are used up
    stage(xs, x + first, offsets, count);
    stage(zs, z + first, offsets + TARGETS, count);
    __syncthreads();  // the features are staged
#pragma unroll 2
    for (int k = 0; k < count; ++k) {
      T target[OWN];
#pragma unroll
      for (int t = 0; t < OWN; ++t) target[t] = xs[k][own_target(t)];
#pragma unroll
      for (int s = 0; s < S; ++s) {
        const T source = zs[k][own_source<S>(s)];
#pragma unroll
        for (int t = 0; t < OWN; ++t) {
          const T difference = target[t] - source;
          v[s][t] += METHOD == DIFFERENCES ? -difference * difference : target[t] * source;
        }
      }
    }
  }
}

#define EACH_VALUE                                \
  _Pragma("unroll") for (int s = 0; s < S; ++s)   \
  _Pragma("unroll") for (int t = 0; t < OWN; ++t)

template <typename T>
__device__ __noinline__ T rare_form(T value, int form, Index degree) {
  if (form == SIGMOID) return tanh(value);
  T power = 1;
  for (; degree; degree >>= 1, value *= value)
    if (degree & 1) power *= value;
  return power;
}

// v[s][t] becomes the kernel of this thread's source s with its target t.
template <typename T, int METHOD, int S>
__device__ __forceinline__ void compare(T (&v)[S][OWN], Index first_source, OPERANDS) {
  const auto target = [=](int t) { return clamped(Index(blockIdx.x) * TARGETS + own_target(t), n); };
  const auto source = [=](int s) { return clamped(first_source + own_source<S>(s), m); };
  if constexpr (METHOD == STORED) {
    EACH_VALUE v[s][t] = dots[source(s) * source_stride + target(t) * target_stride];
  } else {
    EACH_VALUE v[s][t] = 0;
    accumulate<T, METHOD, S>(v, first_source, PASS_OPERANDS);
  }

  if (METHOD != DIFFERENCES && form > CLOSENESS) {
    EACH_VALUE v[s][t] += T(coef0);
    if (form != POLYNOMIAL || degree != 1) EACH_VALUE v[s][t] = rare_form(v[s][t], form, degree);
    return;
  }
  if constexpr (METHOD != DIFFERENCES) {
    EACH_VALUE v[s][t] =
        2 * (v[s][t] - (x_half_norms[x_rows[target(t)]] + z_half_norms[z_rows[source(s)]]));
  }
  if (form == GAUSSIAN) EACH_VALUE v[s][t] = two_to(v[s][t]);
  if (form == EPANECHNIKOV) EACH_VALUE v[s][t] = v[s][t] > -1 ? v[s][t] + 1 : T(0);
}
