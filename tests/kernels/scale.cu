// y = a x and state += x, done well and done badly. Constants: VARIANT.

enum class Variant {
  slow,
  fast,
  half_writer,
  nan_writer,
  wrong_when_large,
  writes_past_end,
  writes_input,
  traps,
  hangs,
  huge_block
};
constexpr Variant kVariant = Variant::VARIANT;

__device__ void waste_time(const volatile float* x, int reads) {
  for (int i = 0; i < reads; ++i) static_cast<void>(*x);
}

// On a GPU it gives up after some seconds, so that no test can leave one busy.
__device__ void hang(const volatile float* x) {
#ifdef HONE_HOST
  while (true) waste_time(x, 1);
#else
  for (const long long start = clock64(); clock64() - start < 6'000'000'000;) waste_time(x, 1);
#endif
}

extern "C" __global__ void scale(float* y, float* state, float* x, float a, int n) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= n) return;
  // The sound ones are the slowest, so that only the checks can keep the others from winning.
  if (kVariant == Variant::slow) waste_time(x + i, 2000);
  if (kVariant == Variant::fast) waste_time(x + i, 200);
  if (kVariant == Variant::traps && i == 70) __trap();
  if (kVariant == Variant::hangs && i == 70) hang(x);

  state[i] += x[i];
  if (kVariant != Variant::half_writer || i % 2 == 0) y[i] = a * x[i];
  if (kVariant == Variant::nan_writer && i == 70) y[i] = sqrtf(-a);
  if (kVariant == Variant::wrong_when_large) y[i] = fminf(y[i], 65504);
  if (kVariant == Variant::writes_past_end && i == 0) y[n] = 1;
  if (kVariant == Variant::writes_input) x[i] = 0;
}

extern "C" __global__ void reference(float* expected, const float* state, const float* x, float a,
                                     int n) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= n) return;
  expected[i] = a * x[i];
  expected[n + i] = state[i] + x[i];
}
