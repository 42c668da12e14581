// One multiplier at a time on a square tile, in one block: `optimise` of isda.py.

#include "set.cu"

constexpr int CENTRE_ROWS = 32;

// A warp's most pressed variable in one direction.
struct Pressed {
  double residual, diagonal, room, lean;
  unsigned key;
};

template <typename T>
__global__ void __launch_bounds__(MOST_THREADS)
    isda(const T *square, const Index *rows, Index q, double *coef, const double *residual,
         const double *lower, const double *upper, double tol, double reduction, Index max_steps,
         double offset_share, Index *changed, double *changes, double *report) {
  // Passes alternate between two sets, so that one barrier a pass is enough.
  __shared__ Pressed pressed[2][2][WARP];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
  Own<T> own;
  auto &[value, low, high, r, diagonal] = own;
  const double gap = own.open(square, rows, q, coef, residual, lower, upper, changed, changes);
  const double goal = Larger()(tol, reduction * gap), flat = own.least_curvature();
  // The centred kernel is square[i, k] - lean[i] - lean[k].
  const int stride = 1 + q / CENTRE_ROWS, picks = (q + stride - 1) / stride;
  T lean[OWN];
  double largest = flat, total = 0, middle = 0;
  EACH_OWN {
    double sum = 0;
    for (int i = 0; i < q && k < q; i += stride) sum += square[i * q + k];
    lean[o] = sum / picks, middle += k % stride ? 0 : sum / picks / picks;
  }
  middle = across_block(middle, Plus());
  EACH_OWN if (k < q) lean[o] -= middle / 2, diagonal[o] -= 2 * lean[o];
  EACH_OWN largest = Larger()(largest, double(diagonal[o])), total += diagonal[o];
  largest = across_block(largest, Larger());
  const double offset = offset_share * Larger()(flat, across_block(total, Plus()) / q);

  Index steps = 0;
  double surplus = 0;
  for (bool settling = false; gap > goal && (surplus != 0 || !settling);) {
    auto &named = pressed[++steps % 2];
#pragma unroll
    for (int falls = 0; falls < 2; ++falls) {
      unsigned key = 0;
      EACH_OWN if (falls ? value[o] > low[o] : value[o] < high[o])
        key = Larger()(key, key_of(falls ? -r[o] : r[o], k));
      key = warp_largest(key);
      Pressed &best = named[falls][warp];
      if (lane == 0) best.key = key;
      EACH_OWN if (key && k == (key & TAG)) {
        best.residual = r[o], best.diagonal = diagonal[o], best.lean = lean[o];
        best.room = (falls ? low[o] : high[o]) - value[o];
      }
    }
    __syncthreads();  // every warp has named its two
    const unsigned up = warp_largest(lane < warps ? named[0][lane].key : 0);
    const unsigned down = warp_largest(lane < warps ? named[1][lane].key : 0);
    const bool falls = settling ? surplus > 0 : down > up;
    const unsigned key = falls ? down : up;
    if (settling && !key) break;  // nothing can move, so the surplus is rounding
    const int i = key & TAG;
    const Pressed &best = named[falls][unsigned(i) % blockDim.x / WARP];
    const bool spent = steps >= 4 * max_steps;
    if (!settling && (!key || spent || (falls ? -best.residual : best.residual) <= 0.35 * goal)) {
      settling = spent || fabs(surplus) * largest <= 0.1 * goal;
      EACH_OWN r[o] -= T(offset * surplus);
      continue;
    }
    const double wanted = settling ? -surplus : best.residual / (fmax(best.diagonal, 0.0) + offset);
    const double step = fabs(wanted) < fabs(best.room) ? wanted : best.room;
    EACH_OWN {
      r[o] -= (k < q ? square[i * q + k] - lean[o] - T(best.lean) : 0) * T(step) + T(offset * step);
      if (k == i) value[o] = step != best.room ? value[o] + step : falls ? low[o] : high[o];
    }
    surplus += step;
  }
  own.close(rows, q, steps, coef, changed, changes, report);
}
