// Dot products of sparse rows. Each panel of sources is spread over only the columns that it uses:
// slots[panel, column] is the column's line in table[panel], or 0 if the panel lacks the column.

typedef long long Index;

constexpr int PANEL = 128, WARP = 32;

// One block a source. `slots` and `used` start at zero.
__global__ void claim_slots(const int *columns, const Index *starts, const Index *rows, Index d,
                            int *slots, int *used) {
  const Index panel = blockIdx.x / PANEL, row = rows[blockIdx.x];
  for (Index entry = starts[row] + threadIdx.x; entry < starts[row + 1]; entry += blockDim.x) {
    int *slot = slots + panel * d + columns[entry];
    if (atomicCAS(slot, 0, -1) == 0) atomicExch(slot, atomicAdd(used + panel, 1) + 1);
  }
}

// One block a source. `table` starts at zero.
template <typename T>
__global__ void spread(const T *values, const int *columns, const Index *starts, const Index *rows,
                       Index d, const int *slots, Index lines, T *table) {
  const Index panel = blockIdx.x / PANEL, row = rows[blockIdx.x];
  for (Index entry = starts[row] + threadIdx.x; entry < starts[row + 1]; entry += blockDim.x) {
    const Index line = panel * lines + slots[panel * d + columns[entry]];
    table[line * PANEL + blockIdx.x % PANEL] = values[entry];
  }
}

// A warp sets one target against panel blockIdx.y. `dots` is (n, gridDim.y * PANEL).
template <typename T>
__global__ void sparse_dots(const T *values, const int *columns, const Index *starts,
                            const Index *rows, Index n, Index d, const int *slots, Index lines,
                            const T *table, T *dots) {
  const Index target = (Index(blockIdx.x) * blockDim.x + threadIdx.x) / WARP, panel = blockIdx.y;
  if (target >= n) return;
  const Index lane = threadIdx.x % WARP, row = rows[target], end = starts[row + 1];
  T total[PANEL / WARP] = {};
  // Line 0 holds zeros. Reading it costs less than a branch, which would keep loads from overlapping.
#pragma unroll 4
  for (Index entry = starts[row]; entry < end; ++entry) {
    const T *line = table + (panel * lines + slots[panel * d + columns[entry]]) * PANEL;
#pragma unroll
    for (int s = 0; s < PANEL / WARP; ++s) total[s] += values[entry] * line[s * WARP + lane];
  }
#pragma unroll
  for (int s = 0; s < PANEL / WARP; ++s)
    dots[(target * gridDim.y + panel) * PANEL + s * WARP + lane] = total[s];
}
