// c[m,n] = a[m,k] b[k,n], all row-major. A block takes TILE_M by TILE_N of c, and each of its
// threads ROWS by COLUMNS of that.

constexpr int kThreadsAcross = TILE_N / COLUMNS;
constexpr int kThreadsDown = TILE_M / ROWS;
constexpr int kThreads = kThreadsAcross * kThreadsDown;

extern "C" __global__ void __launch_bounds__(kThreads)
    matmul(float* c, const float* a, const float* b, int m, int n, int k) {
  __shared__ float a_tile[TILE_K][TILE_M + 1];
  __shared__ float b_tile[TILE_K][TILE_N];
  const int thread = static_cast<int>(threadIdx.x);
  const int top = static_cast<int>(blockIdx.y) * TILE_M;
  const int left = static_cast<int>(blockIdx.x) * TILE_N;
  const int down = thread / kThreadsAcross;
  const int across = thread % kThreadsAcross;

  float sums[ROWS][COLUMNS] = {};
  for (int first = 0; first < k; first += TILE_K) {
    for (int at = thread; at < TILE_M * TILE_K; at += kThreads) {
      const int row = top + at / TILE_K;
      const int depth = first + at % TILE_K;
      a_tile[at % TILE_K][at / TILE_K] = row < m && depth < k ? a[1LL * row * k + depth] : 0;
    }
    for (int at = thread; at < TILE_K * TILE_N; at += kThreads) {
      const int depth = first + at / TILE_N;
      const int column = left + at % TILE_N;
      b_tile[at / TILE_N][at % TILE_N] = depth < k && column < n ? b[1LL * depth * n + column] : 0;
    }
    __syncthreads();
    for (int depth = 0; depth < TILE_K; ++depth) {
#pragma unroll
      for (int i = 0; i < ROWS * COLUMNS; ++i) {
        sums[i / COLUMNS][i % COLUMNS] += a_tile[depth][down + i / COLUMNS * kThreadsDown] *
                                          b_tile[depth][across + i % COLUMNS * kThreadsAcross];
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < ROWS * COLUMNS; ++i) {
    const int row = top + down + i / COLUMNS * kThreadsDown;
    const int column = left + across + i % COLUMNS * kThreadsAcross;
    if (row < m && column < n) c[1LL * row * n + column] = sums[i / COLUMNS][i % COLUMNS];
  }
}
