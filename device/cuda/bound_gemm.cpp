#include "device/cuda/bound_gemm.hpp"

#include <algorithm>
#include <numeric>

#include "core/fail.hpp"

// cuBLAS is column-major, so it is asked for c' = b' a': our b is its A, and our a is its B.

namespace hone::cuda {
namespace {

// Many of its kernels put the batch in grid.z, which ends at 65,535.
constexpr i64 kMaxBatchPerCall = 1 << 15;

int library_type(DType type) {
  switch (type) {
    case DType::f16: return lt::kFloat16;
    case DType::bf16: return lt::kBfloat16;
    case DType::f32: return lt::kFloat32;
    case DType::f64: return lt::kFloat64;
    default: fail(ErrorKind::launch, "a GEMM cannot be of {}", to_string(type));
  }
}

/// cuBLAS cannot transpose its result, so c' = b' a' takes the place of that.
Gemm with_plain_result(Gemm gemm) {
  if (!gemm.c.transposed) return gemm;
  std::swap(gemm.m, gemm.n);
  std::swap(gemm.a, gemm.b);
  for (Matrices* matrices : {&gemm.a, &gemm.b, &gemm.c})
    matrices->transposed = !matrices->transposed;
  return gemm;
}

template <class T>
void set(lt::Api::SetAttribute setter, const OwnedLt& object, int attribute, T value) {
  lt::check(setter(object.get(), attribute, &value, sizeof value));
}

OwnedLt make_operation(const Gemm& gemm) {
  const bool is_double = gemm.a.type == DType::f64;
  const bool is_tf32 = gemm.a.type == DType::f32 && gemm.allow_tf32;
  const int compute = is_double ? lt::kCompute64 : is_tf32 ? lt::kComputeTf32 : lt::kCompute32;
  lt::Handle handle = nullptr;
  lt::check(lt::api().operation_create(&handle, compute, is_double ? lt::kFloat64 : lt::kFloat32));
  OwnedLt operation(handle, lt::api().operation_destroy);
  set<std::int32_t>(lt::api().operation_set, operation, lt::kTransposeA, gemm.b.transposed ? 1 : 0);
  set<std::int32_t>(lt::api().operation_set, operation, lt::kTransposeB, gemm.a.transposed ? 1 : 0);
  return operation;
}

OwnedLt make_layout(const Matrices& matrices, i64 rows, i64 columns, i64 batch) {
  if (matrices.transposed) std::swap(rows, columns);
  lt::Handle handle = nullptr;
  lt::check(lt::api().layout_create(&handle, library_type(matrices.type), /*rows=*/columns,
                                    /*columns=*/rows, matrices.row_stride));
  OwnedLt layout(handle, lt::api().layout_destroy);
  set(lt::api().layout_set, layout, lt::kBatchCount, static_cast<std::int32_t>(batch));
  set(lt::api().layout_set, layout, lt::kBatchStride, matrices.batch_stride);
  return layout;
}

std::uint32_t alignment_of(const Matrices& matrices, const std::vector<Operand>& operands) {
  const Ref data = matrices.data;
  const i64 base = data.operand == Ref::kWorkspace ? Plan::kWorkspaceAlignment
                                                   : operands.at(data.operand).required_alignment();
  return static_cast<std::uint32_t>(std::gcd(base, data.offset));
}

OwnedLt make_preference(const Gemm& gemm, const std::vector<Operand>& operands) {
  lt::Handle handle = nullptr;
  lt::check(lt::api().preference_create(&handle));
  OwnedLt preference(handle, lt::api().preference_destroy);
  const auto setter = lt::api().preference_set;
  set(setter, preference, lt::kMaxWorkspaceBytes, gemm.scratch_bytes);
  // The other schemes add split sums in the output's type, or with atomics.
  set<std::uint32_t>(setter, preference, lt::kAllowedReductions, lt::kReduceInComputeType);
  set(setter, preference, lt::kAlignmentOfA, alignment_of(gemm.b, operands));
  set(setter, preference, lt::kAlignmentOfB, alignment_of(gemm.a, operands));
  set(setter, preference, lt::kAlignmentOfC, alignment_of(gemm.c, operands));
  set(setter, preference, lt::kAlignmentOfD, alignment_of(gemm.c, operands));
  return preference;
}

}  // namespace

BoundGemm::BoundGemm(lt::Handle library, const Gemm& gemm, const std::vector<Operand>& operands)
    : library_(library), gemm_(with_plain_result(gemm)), operation_(make_operation(gemm_)) {
  const OwnedLt preference = make_preference(gemm_, operands);
  if (gemm.batch >= kMaxBatchPerCall)
    parts_.push_back(make_part(kMaxBatchPerCall, preference.get()));
  if (const i64 rest = gemm.batch % kMaxBatchPerCall; rest > 0) {
    parts_.push_back(make_part(rest, preference.get()));
  }
}

BoundGemm::Part BoundGemm::make_part(i64 batch, lt::Handle preference) const {
  Part part{make_layout(gemm_.a, gemm_.m, gemm_.k, batch),
            make_layout(gemm_.b, gemm_.k, gemm_.n, batch),
            make_layout(gemm_.c, gemm_.m, gemm_.n, batch),
            {}};
  std::vector<lt::Suggestion> suggestions(gemm_.algorithm + 1);
  int count = 0;
  lt::check(lt::api().suggest(library_, operation_.get(), part.b.get(), part.a.get(), part.c.get(),
                              part.c.get(), preference, gemm_.algorithm + 1, suggestions.data(),
                              &count));
  if (count == 0) {
    fail(ErrorKind::launch, "cuBLAS has no kernel for a {} GEMM of {} by {} by {}",
         to_string(gemm_.a.type), gemm_.m, gemm_.n, gemm_.k);
  }
  part.suggestion = suggestions[gemm_.algorithm < count ? gemm_.algorithm : 0];
  return part;
}

void BoundGemm::enqueue(const Invocation& invocation, CUstream stream) const {
  const std::array<float, 2> single = {static_cast<float>(gemm_.alpha),
                                       static_cast<float>(gemm_.beta)};
  const bool is_double = gemm_.a.type == DType::f64;
  const void* alpha = is_double ? static_cast<const void*>(&gemm_.alpha) : &single[0];
  const void* beta = is_double ? static_cast<const void*>(&gemm_.beta) : &single[1];
  void* scratch = gemm_.scratch_bytes > 0 ? invocation.pointer(gemm_.scratch) : nullptr;

  for (i64 first = 0; first < gemm_.batch; first += kMaxBatchPerCall) {
    const Part& part = gemm_.batch - first >= kMaxBatchPerCall ? parts_.front() : parts_.back();
    const auto start = [&](const Matrices& matrices) {
      return invocation.pointer(matrices.data +
                                first * matrices.batch_stride * size_of(matrices.type));
    };
    lt::check(lt::api().matmul(library_, operation_.get(), alpha, start(gemm_.b), part.b.get(),
                               start(gemm_.a), part.a.get(), beta, start(gemm_.c), part.c.get(),
                               start(gemm_.c), part.c.get(), part.suggestion.algorithm.data(),
                               scratch, gemm_.scratch_bytes, stream));
  }
}

}  // namespace hone::cuda
