#include "templates/qr/checks/baselines.hpp"

#include <algorithm>
#include <memory>

#include "core/fail.hpp"
#include "hone/op/steps.hpp"

namespace hone::qr_op {
namespace {

using Library = LibraryCall::Library;

// Past these sizes a library takes many seconds: cuBLAS gives each matrix just one block.
constexpr double kMostCublasWork = 0x1p30;
constexpr i64 kMostCusolverMatrices = 1 << 15;

/// A function of the library that throws if its status is not 0.
template <class... Arguments>
auto function_of(const Library& library, const std::string& name) {
  auto* const function = reinterpret_cast<int (*)(Arguments...)>(library.symbol(name.c_str()));
  return [function, name](Arguments... arguments) {
    if (const int status = function(arguments...); status != 0) {
      fail(ErrorKind::launch, "{} failed with status {}", name, status);
    }
  };
}

std::shared_ptr<void> open_handle(const Library& library, const char* create, const char* destroy) {
  void* handle = nullptr;
  function_of<void**>(library, create)(&handle);
  return {handle, reinterpret_cast<int (*)(void*)>(library.symbol(destroy))};
}

/// The name of a routine for the type of `h`, which stands for a ? in `pattern`.
std::string routine_for(const View& h, std::string pattern) {
  return pattern.replace(pattern.find('?'), 1, h.type == DType::f64 ? "D" : "S");
}

/// Factors `h`, or with `q_columns` turns its reflectors into Q.
LibraryCall cusolver_loop(const View& h, Ref tau, int k, std::optional<int> q_columns) {
  const auto bind = [=](const Library& library) -> LibraryCall::Enqueue {
    using Handle = void*;
    const auto handle = open_handle(library, "cusolverDnCreate", "cusolverDnDestroy");
    const int m = h.rows;
    int elements = 0;
    if (q_columns) {
      function_of<Handle, int, int, int, void*, int, void*, int*>(
          library, routine_for(h, "cusolverDn?orgqr_bufferSize"))(handle.get(), m, *q_columns, k,
                                                                  nullptr, m, nullptr, &elements);
    } else {
      function_of<Handle, int, int, void*, int, int*>(
          library, routine_for(h, "cusolverDn?geqrf_bufferSize"))(handle.get(), m, h.columns,
                                                                  nullptr, m, &elements);
    }
    void* const work = library.allocate(i64{size_of(h.type)} * std::max(elements, 1));
    auto* const info = static_cast<int*>(library.allocate(4));
    const auto set_stream = function_of<Handle, Stream>(library, "cusolverDnSetStream");
    const auto geqrf = function_of<Handle, int, int, void*, int, void*, void*, int, int*>(
        library, routine_for(h, "cusolverDn?geqrf"));
    const auto orgqr = function_of<Handle, int, int, int, void*, int, void*, void*, int, int*>(
        library, routine_for(h, "cusolverDn?orgqr"));
    return [=](std::span<void* const> buffers, Stream stream) {
      set_stream(handle.get(), stream);
      for (i64 i = 0; i < h.batch; ++i) {
        void* const matrix = static_cast<char*>(buffers[0]) + i * h.matrix_stride * size_of(h.type);
        void* const scales = static_cast<char*>(buffers[1]) + i * k * size_of(h.type);
        q_columns ? orgqr(handle.get(), m, *q_columns, k, matrix, m, scales, work, elements, info)
                  : geqrf(handle.get(), m, h.columns, matrix, m, scales, work, elements, info);
      }
    };
  };
  return {"cusolver", {h.data, tau}, bind};
}

LibraryCall cublas_batched(const View& h, Ref matrices, Ref taus) {
  const auto bind = [=](const Library& library) -> LibraryCall::Enqueue {
    const auto handle = open_handle(library, "cublasCreate_v2", "cublasDestroy_v2");
    const auto set_stream = function_of<void*, Stream>(library, "cublasSetStream_v2");
    const auto geqrf = function_of<void*, int, int, void*, int, void*, int*, int>(
        library, routine_for(h, "cublas?geqrfBatched"));
    return [=](std::span<void* const> buffers, Stream stream) {
      int info = 0;
      set_stream(handle.get(), stream);
      geqrf(handle.get(), h.rows, h.columns, buffers[0], h.rows, buffers[1], &info,
            static_cast<int>(h.batch));
    };
  };
  return {"cublas", {matrices, taus}, bind};
}

/// A column-major copy of `a`, with room for `columns`.
View add_copy(Plan& plan, const View& a, int columns) {
  const View room = View{{}, a.type, a.batch, a.rows, columns, true}.reserved(plan, "copy");
  const View h = room.block(0, 0, a.rows, a.columns);
  plan.add("copy", copy_step(h, a));
  return h;
}

Ref add_addresses(Plan& plan, DType type, Ref first, i64 stride, i64 count) {
  const Ref addresses = plan.reserve("addresses", count * 8);
  plan.add("copy", launch_over(count, "qr/kernels/copy.cuh", qr_entry("qr_addresses"),
                               {{"TO", type_constant(type)}, {"FROM", type_constant(type)}},
                               {addresses, first, stride, count}));
  return addresses;
}

}  // namespace

std::vector<Baseline> orgqr_baselines(const View& a, std::optional<Ref> tau, int k, int q_columns) {
  if (a.elements() == 0 || a.batch > kMostCusolverMatrices) return {};
  Plan plan;
  const View h = add_copy(plan, a, std::max(a.columns, q_columns));
  if (!tau) {
    tau = plan.reserve("tau", a.batch * k * size_of(a.type));
    plan.add("factor", cusolver_loop(h, *tau, k, std::nullopt));
  }
  if (q_columns > 0) plan.add("form", cusolver_loop(h, *tau, k, q_columns));
  return {{"cuSOLVER", std::move(plan)}};
}

std::vector<Baseline> geqrf_baselines(const View& a) {
  const int k = std::min(a.rows, a.columns);
  std::vector<Baseline> baselines = orgqr_baselines(a, std::nullopt, k, 0);
  if (a.elements() == 0 || 1.0 * a.rows * a.columns * k > kMostCublasWork) return baselines;
  Plan plan;
  const View h = add_copy(plan, a, a.columns);
  const Ref tau = plan.reserve("tau", a.batch * k * size_of(a.type));
  const Ref matrices = add_addresses(plan, a.type, h.data, h.matrix_stride, a.batch);
  plan.add("factor", cublas_batched(h, matrices, add_addresses(plan, a.type, tau, k, a.batch)));
  baselines.push_back({"cuBLAS", std::move(plan)});
  return baselines;
}

}  // namespace hone::qr_op
