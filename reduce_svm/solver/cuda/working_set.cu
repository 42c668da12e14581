// The choice of a working set, by the rule of smo.py: half of the last set, and the worst
// violators of each stripe of rows. The three kernels run in this order.

#include "block.cu"

constexpr int SUMMARIES = N_FREE + 1;

// One block, with a thread for each row of the last set. Free rows are kept first.
__global__ void __launch_bounds__(1024)
    keep(const double *coef, const double *lower, const double *upper, const Index *previous,
         Index n_previous, Index n_kept, Index *chosen, bool *barred) {
  const bool present = threadIdx.x < n_previous;
  const Index row = present ? previous[threadIdx.x] : 0;
  const bool free = present && lower[row] < coef[row] && coef[row] < upper[row];
  int length = 0;
  const int if_free = append(free, length), if_bound = append(present && !free, length);
  const int place = free ? if_free : if_bound;
  if (present && place < n_kept) chosen[place] = row, barred[row] = true;
}

// Row i lies in stripe i % stripes, and block b searches the b-th of every gridDim.x laps.
// `worst` and `rows` are (gridDim.x, 2, stripes): risers, then fallers with their sign turned.
__global__ void __launch_bounds__(512)
    search(const double *coef, const double *residual, const double *lower, const double *upper,
           Index n, const bool *barred, Index stripes, double *worst, Index *rows,
           double *summaries) {
  double best[2] = {-infinity(), -infinity()}, mine[SUMMARIES] = {-infinity(), -infinity()};
  Index found[2] = {-1, -1};
  const Index stripe = threadIdx.x, start = stripe < stripes ? blockIdx.x * stripes + stripe : n;
  for (Index i = start; i < n; i += gridDim.x * stripes) {
    const double c = coef[i], r = residual[i];
    const bool can[2] = {c < upper[i], c > lower[i]}, open = !barred[i];
#pragma unroll
    for (int end = 0; end < 2; ++end) {
      const double value = !can[end] ? -infinity() : end == TOP ? r : -r;
      mine[end] = Larger()(mine[end], value);
      if (open && value > best[end]) best[end] = value, found[end] = i;
    }
    if (can[0] && can[1]) mine[FREE_TOTAL] += r, mine[N_FREE] += 1;
    mine[SQUARES] += c * c;
  }
#pragma unroll
  for (int end = 0; end < 2; ++end) {
    const Index at = (2 * blockIdx.x + end) * stripes + stripe;
    if (stripe < stripes) worst[at] = best[end], rows[at] = found[end];
  }
#pragma unroll
  for (int k = 0; k < SUMMARIES; ++k) {
    const double value = k <= BOTTOM ? across_block(mine[k], Larger()) : across_block(mine[k], Plus());
    if (stripe == 0) summaries[k * gridDim.x + blockIdx.x] = value;
  }
}

// One block, with a thread for each stripe, joins the searches.
__global__ void __launch_bounds__(512)
    choose(const double *worst, const Index *rows, const double *summaries, Index searches,
           Index stripes, Index n_kept, Index *chosen, double *report) {
  const Index stripe = threadIdx.x;
  Index riser = -1;
  int length = n_kept;
  for (int end = 0; end < 2; ++end) {
    double best = -infinity();
    Index winner = -1;
#pragma unroll 8
    for (Index b = 0; b < (stripe < stripes ? searches : 0); ++b) {
      const Index at = (2 * b + end) * stripes + stripe;
      if (worst[at] > best) best = worst[at], winner = at;
    }
    const Index row = winner < 0 ? -1 : rows[winner];
    const bool fresh = row >= 0 && row != riser;
    const int place = append(fresh, length);
    if (fresh) chosen[place] = row;
    riser = row;
  }
  if (stripe == N_CHOSEN) report[N_CHOSEN] = length;
  if (stripe >= SUMMARIES) return;
  const double *parts = summaries + stripe * searches;
  double value = parts[0];
  for (Index b = 1; b < searches; ++b)
    value = stripe <= BOTTOM ? Larger()(value, parts[b]) : value + parts[b];
  report[stripe] = stripe == BOTTOM ? -value : value;
}
