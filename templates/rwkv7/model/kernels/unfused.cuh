// The time mix's steps that have kernels of their own when cuBLAS or the operator wkv is used. A
// thread takes kUnfusedVector neighbouring elements.
//
// Constants: TYPE.
#include "rwkv7/model/kernels/head_gates.cuh"

namespace hone::rwkv7_op {

using Gates = HeadGates<kUnfusedVector>;

/// Threads past the end repeat its last elements, since whole warps must share the sums.
struct Own {
  __device__ __forceinline__ Own(i64 elements, int channels) {
    let_next_kernel_start();
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    const u32 last = static_cast<u32>(elements / kUnfusedVector - 1);
    is_inside = index <= last;
    at = i64{min(index, last)} * kUnfusedVector;
    channel = static_cast<int>(min(index, last) % (channels / kUnfusedVector)) * kUnfusedVector;
  }

  bool is_inside;
  i64 at;
  int channel;
};

extern "C" __global__ void __launch_bounds__(kUnfusedThreads)
    rwkv7_activate(TYPE* hidden, const int* exponents, int function, i64 elements, int rank) {
  const Own own(elements, rank);
  BranchActivation activation(static_cast<Function>(function), exponents);
  activation.settle();
  wait_for_previous_kernel();
  if (!own.is_inside) return;
  const auto x = Gates::Channels::load(hidden + own.at);
  Gates::Channels::of([&](int i) { return activation(x(i)); }).store(hidden + own.at);
}

/// `inputs` gets k, v, -u and u a, and d replaces w in `lifted`.
extern "C" __global__ void __launch_bounds__(kUnfusedThreads)
    rwkv7_before_wkv(TYPE* inputs, float* bonuses, const TYPE* projected, const TYPE* v_first,
                     TYPE* lifted, const TYPE* layer, i64 elements, int channels) {
  const Own own(elements, channels);
  const Gates gates(layer, channels, own.channel);
  wait_for_previous_kernel();
  using Loaded = Projections<kUnfusedVector>;
  const auto in = gates.start(
      own.is_inside ? Loaded::load(projected, v_first, lifted, elements, own.at) : Loaded{});
  if (!own.is_inside) return;
  const auto put = [&](TYPE* arrays, int index, const float* values) {
    Gates::Channels::of([&](int i) { return values[i]; }).store(arrays + index * elements + own.at);
  };
  put(lifted, kOfW, in.d);
  put(inputs, 0, in.k);
  put(inputs, 1, in.v);
  put(inputs, 2, in.neg_u);
  put(inputs, 3, in.u_a);
  if (own.channel % kHead == 0) bonuses[own.at / kHead] = in.bonus;
}

/// What is too large for `out` replaces wkv's output in `y`.
extern "C" __global__ void __launch_bounds__(kUnfusedThreads)
    rwkv7_after_wkv(TYPE* out, float* y, const TYPE* v, const float* bonuses, const TYPE* g,
                    const TYPE* layer, i64 elements, int channels) {
  const Own own(elements, channels);
  const Gates gates(layer, channels, own.channel);
  wait_for_previous_kernel();
  const Gates::Floats output = gates.finish(
      own.is_inside ? Gates::Floats::load(y + own.at) : Gates::Floats{},
      Gates::Channels::load(v + own.at), bonuses[own.at / kHead], Gates::Channels::load(g + own.at),
      gates.exponent(Exponent::r) + gates.exponent(Exponent::k) + gates.exponent(Exponent::v));
  if (own.is_inside) Gates::store(output, out, y, own.at);
}

}  // namespace hone::rwkv7_op
