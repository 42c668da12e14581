// A working set in the registers of one block: `open_set` and `close_set` of smo.py.

#include "block.cu"

constexpr int OWN = 4, MOST_THREADS = 768;
constexpr unsigned TAG = 0xfff;  // the low bits of a key hold its variable's position
constexpr double FLAT = 1e-12;

// Keys sort as their values do, so one integer maximum also finds its argument. 0 is no candidate.
__device__ __forceinline__ unsigned key_of(float value, int position) {
  const unsigned bits = __float_as_uint(value);
  return ((bits >> 31 ? ~bits : bits | 0x80000000u) & ~TAG) | position;
}

#define EACH_OWN _Pragma("unroll") for (int o = 0, k = threadIdx.x; o < OWN; ++o, k += blockDim.x)

template <typename T>
struct Own {
  double value[OWN], low[OWN], high[OWN];
  T r[OWN], diagonal[OWN];

  // Returns the gap. `changed` and `changes` start as all the rows, and zeros.
  __device__ __forceinline__ double open(const T *square, const Index *rows, Index q,
                                         const double *coef, const double *residual,
                                         const double *lower, const double *upper, Index *changed,
                                         double *changes) {
    double top = -infinity(), depth = -infinity();
    EACH_OWN {
      value[o] = low[o] = high[o] = 0;  // the padding can neither rise nor fall
      if (k >= q) continue;
      const Index row = changed[k] = rows[k];
      value[o] = coef[row], low[o] = lower[row], high[o] = upper[row], changes[k] = 0;
      if (value[o] < high[o]) top = Larger()(top, residual[row]);
      if (value[o] > low[o]) depth = Larger()(depth, -residual[row]);
    }
    top = across_block(top, Larger()), depth = across_block(depth, Larger());
    EACH_OWN {
      r[o] = k < q ? residual[rows[k]] - (top - depth) / 2 : 0;  // near zero, they keep their digits
      diagonal[o] = k < q ? square[k * q + k] : 0;
    }
    return top + depth;
  }

  // `least_curvature` of smo.py.
  __device__ __forceinline__ double least_curvature() const {
    double largest = 0;
    EACH_OWN largest = Larger()(largest, fabs(double(diagonal[o])));
    largest = across_block(largest, Larger());
    return largest > 0 ? FLAT * fmin(largest, 1.0) : FLAT;
  }

  // The rows that moved come first in `changed` and `changes`.
  __device__ __forceinline__ void close(const Index *rows, Index q, Index steps, double *coef,
                                        Index *changed, double *changes, double *report) {
    int count = 0;
    EACH_OWN {
      const double change = k < q ? value[o] - coef[rows[k]] : 0;
      const int place = append(change != 0, count);
      if (change != 0) changed[place] = rows[k], changes[place] = change, coef[rows[k]] = value[o];
    }
    if (threadIdx.x == 0) report[STEPS] += steps, report[STUCK] = count == 0;
  }
};
