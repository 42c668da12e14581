// Independent chains of fused multiply-adds in registers: the GPU's float32 ceiling.

constexpr int CHAINS = 16;

__global__ void multiply_add(long long rounds, double factor, float *out) {
  const float a = factor;
  float chain[CHAINS], total = 0;
  for (int k = 0; k < CHAINS; ++k) chain[k] = threadIdx.x + k;
#pragma unroll 16
  for (int round = 0; round < int(rounds); ++round)
#pragma unroll
    for (int k = 0; k < CHAINS; ++k) chain[k] = chain[k] * a + a;
  for (int k = 0; k < CHAINS; ++k) total += chain[k];
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
