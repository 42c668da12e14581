// Second-order SMO on a square tile, in one block: `optimise` of smo.py.
// Each thread keeps a few variables in registers, and a step passes two barriers.

#include "block.cu"

constexpr int OWN = 4, MOST_THREADS = 768;
constexpr unsigned TAG = 0xfff;  // the low bits of a key hold its variable's position
constexpr double FLAT = 1e-12;

// Keys sort as their values do, so one integer maximum also finds its argument. 0 is no candidate.
__device__ __forceinline__ unsigned key_of(float value, int position) {
  const unsigned bits = __float_as_uint(value);
  return ((bits >> 31 ? ~bits : bits | 0x80000000u) & ~TAG) | position;
}

__device__ __forceinline__ float inverse_root(float x) { return rsqrtf(x); }
__device__ __forceinline__ double inverse_root(double x) { return rsqrt(x); }

// A warp's best variable. `curve` is the diagonal for a riser, and the pair's bend for a faller.
struct Candidate {
  double residual, curve, room;
  unsigned key, widest;
};

#define EACH_OWN _Pragma("unroll") for (int o = 0, k = threadIdx.x; o < OWN; ++o, k += blockDim.x)

// `changed` and `changes` have q entries: the rows that moved, and then changes of zero.
template <typename T>
__global__ void __launch_bounds__(MOST_THREADS)
    optimise(const T *square, const Index *rows, Index q, double *coef, const double *residual,
             const double *lower, const double *upper, double tol, double reduction,
             Index max_steps, Index *changed, double *changes, double *report) {
  __shared__ Candidate risers[WARP], fallers[WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
  double value[OWN], low[OWN], high[OWN], top = -infinity(), depth = -infinity();
  T r[OWN], diagonal[OWN], cross[OWN];
  EACH_OWN {
    value[o] = low[o] = high[o] = 0;  // the padding can neither rise nor fall
    if (k >= q) continue;
    const Index row = changed[k] = rows[k];
    value[o] = coef[row], low[o] = lower[row], high[o] = upper[row], changes[k] = 0;
    if (value[o] < high[o]) top = Larger()(top, residual[row]);
    if (value[o] > low[o]) depth = Larger()(depth, -residual[row]);
  }
  top = across_block(top, Larger()), depth = across_block(depth, Larger());
  const double goal = Larger()(tol, reduction * (top + depth));
  EACH_OWN {
    r[o] = k < q ? residual[rows[k]] - (top - depth) / 2 : 0;  // near zero, they keep their digits
    diagonal[o] = k < q ? square[k * q + k] : 0;
  }

  Index steps = 0;
  for (; steps < max_steps && top + depth > goal; ++steps) {
    unsigned key = 0;
    EACH_OWN if (value[o] < high[o]) key = Larger()(key, key_of(r[o], k));
    key = warp_largest(key);
    if (lane == 0) risers[warp].key = key;
    EACH_OWN if (key && k == (key & TAG)) {
      Candidate &best = risers[warp];
      best.residual = r[o], best.curve = diagonal[o], best.room = high[o] - value[o];
    }
    __syncthreads();  // every warp has named its riser
    key = warp_largest(lane < warps ? risers[lane].key : 0);
    if (!key) break;
    const int i = key & TAG;
    const Candidate &riser = risers[unsigned(i) % blockDim.x / WARP];
    const T r_i = riser.residual, diagonal_i = riser.curve;
    const double room_i = riser.room;

    // The gain's root is compared. In float64 it is first scaled into the range of a key.
    const T scale = sizeof(T) == 4 ? 1 : sqrt(Larger()(diagonal_i, T(1)));
    unsigned widest = key = 0;
    EACH_OWN cross[o] = k < q ? square[i * q + k] : 0;
    EACH_OWN if (value[o] > low[o] && r[o] < r_i) {
      const T excess = r_i - r[o], bend = Larger()(T(FLAT), diagonal_i + diagonal[o] - 2 * cross[o]);
      key = Larger()(key, key_of(excess * scale * inverse_root(bend), k));
      widest = Larger()(widest, __float_as_uint(excess));
    }
    key = warp_largest(key), widest = warp_largest(widest);
    if (lane == 0) fallers[warp].key = key, fallers[warp].widest = widest;
    EACH_OWN if (key && k == (key & TAG)) {
      Candidate &best = fallers[warp];
      best.residual = r[o], best.room = value[o] - low[o];
      best.curve = double(diagonal_i) + diagonal[o] - 2 * double(cross[o]);
    }
    __syncthreads();  // every warp has named its faller
    key = warp_largest(lane < warps ? fallers[lane].key : 0);
    widest = warp_largest(lane < warps ? fallers[lane].widest : 0);
    if (!key || __uint_as_float(widest) <= goal) break;
    const int j = key & TAG;
    EACH_OWN cross[o] -= k < q ? square[j * q + k] : 0;  // in flight during the division

    const Candidate &faller = fallers[unsigned(j) % blockDim.x / WARP];
    const double room_j = faller.room, ideal = (r_i - faller.residual) / Larger()(FLAT, faller.curve);
    const double step = fmin(ideal, fmin(room_i, room_j));
    EACH_OWN {
      r[o] -= cross[o] * T(step);
      if (k == i) value[o] = step == room_i ? high[o] : value[o] + step;
      if (k == j) value[o] = step == room_j ? low[o] : value[o] - step;
    }
  }

  int count = 0;
  EACH_OWN {
    const double change = k < q ? value[o] - coef[rows[k]] : 0;
    const int place = append(change != 0, count);
    if (change != 0) changed[place] = rows[k], changes[place] = change, coef[rows[k]] = value[o];
  }
  if (threadIdx.x == 0) report[STEPS] += steps, report[STUCK] = count == 0;
}
