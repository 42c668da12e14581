// Second-order SMO on a square tile, in one block: `optimise` of smo.py.
// Each thread keeps a few variables in registers, and a step passes two barriers.

#include "set.cu"

__device__ __forceinline__ float inverse_root(float x) { return rsqrtf(x); }
__device__ __forceinline__ double inverse_root(double x) { return rsqrt(x); }

// A warp's best variable. `curve` is the diagonal for a riser, and the pair's bend for a faller.
struct Candidate {
  double residual, curve, room;
  unsigned key, widest;
};

// If `nu`, positive and negative variables take turns, and a step stays among them.
template <typename T>
__global__ void __launch_bounds__(MOST_THREADS)
    optimise(const T *square, const Index *rows, Index q, double *coef, const double *residual,
             const double *lower, const double *upper, double tol, double reduction,
             Index max_steps, Index nu, Index *changed, double *changes, double *report) {
  __shared__ Candidate risers[WARP], fallers[WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
  Own<T> own;
  auto &[value, low, high, r, diagonal] = own;
  const double gap = own.open(square, rows, q, coef, residual, lower, upper, changed, changes);
  const double goal = Larger()(tol, reduction * gap), flat = own.least_curvature();
  T cross[OWN];

  Index steps = 0;
  for (int side = 0, idle = 0; steps < max_steps && gap > goal && idle <= nu; side ^= nu) {
    unsigned key = 0;
    EACH_OWN if (value[o] < high[o] && (nu && high[o] <= 0) == side)
      key = Larger()(key, key_of(r[o], k));
    key = warp_largest(key);
    if (lane == 0) risers[warp].key = key;
    EACH_OWN if (key && k == (key & TAG)) {
      Candidate &best = risers[warp];
      best.residual = r[o], best.curve = diagonal[o], best.room = high[o] - value[o];
    }
    __syncthreads();  // every warp has named its riser
    key = warp_largest(lane < warps ? risers[lane].key : 0);
    if (!key) {
      ++idle;
      __syncthreads();  // the risers are read, and may be named anew
      continue;
    }
    const int i = key & TAG;
    const Candidate &riser = risers[unsigned(i) % blockDim.x / WARP];
    const T r_i = riser.residual, diagonal_i = riser.curve;
    const double room_i = riser.room;

    // The gain's root is compared. In float64 it is first scaled into the range of a key.
    const T scale = sizeof(T) == 4 ? 1 : sqrt(Larger()(diagonal_i, T(flat / FLAT)));
    unsigned widest = key = 0;
    EACH_OWN cross[o] = k < q ? square[i * q + k] : 0;
    EACH_OWN if (value[o] > low[o] && r[o] < r_i && (nu && high[o] <= 0) == side) {
      const T excess = r_i - r[o], bend = Larger()(T(flat), diagonal_i + diagonal[o] - 2 * cross[o]);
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
    if (!key || __uint_as_float(widest) <= goal) {
      ++idle;
      continue;
    }
    ++steps, idle = 0;
    const int j = key & TAG;
    EACH_OWN cross[o] -= k < q ? square[j * q + k] : 0;  // in flight during the division

    const Candidate &faller = fallers[unsigned(j) % blockDim.x / WARP];
    const double room_j = faller.room, ideal = (r_i - faller.residual) / Larger()(flat, faller.curve);
    const double step = fmin(ideal, fmin(room_i, room_j));
    EACH_OWN {
      r[o] -= cross[o] * T(step);
      if (k == i) value[o] = step == room_i ? high[o] : value[o] + step;
      if (k == j) value[o] = step == room_j ? low[o] : value[o] - step;
    }
  }
  own.close(rows, q, steps, coef, changed, changes, report);
}
