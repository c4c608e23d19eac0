#include "device/cuda/cublas_api.hpp"

#include <map>
#include <mutex>

#include "core/fail.hpp"
#include "system/cuda_search.hpp"

namespace hone::cuda::lt {
namespace {

Api load_cublas() {
  const std::optional<SharedLibrary> library = open_cuda_library("cublasLt");
  if (!library) {
    fail(ErrorKind::unavailable, "cuBLAS (libcublasLt) was not found. {}",
         cuda_library_remedy("cublas"));
  }
  Api api{};
  library->load(api.create, "cublasLtCreate");
  library->load(api.status_string, "cublasLtGetStatusString");
  library->load(api.operation_create, "cublasLtMatmulDescCreate");
  library->load(api.operation_destroy, "cublasLtMatmulDescDestroy");
  library->load(api.operation_set, "cublasLtMatmulDescSetAttribute");
  library->load(api.layout_create, "cublasLtMatrixLayoutCreate");
  library->load(api.layout_destroy, "cublasLtMatrixLayoutDestroy");
  library->load(api.layout_set, "cublasLtMatrixLayoutSetAttribute");
  library->load(api.preference_create, "cublasLtMatmulPreferenceCreate");
  library->load(api.preference_destroy, "cublasLtMatmulPreferenceDestroy");
  library->load(api.preference_set, "cublasLtMatmulPreferenceSetAttribute");
  library->load(api.suggest, "cublasLtMatmulAlgoGetHeuristic");
  library->load(api.matmul, "cublasLtMatmul");

  std::size_t (*get_version)() = nullptr;
  library->load(get_version, "cublasLtGetVersion");
  const std::size_t version = get_version();
  api.version = fmt::format("cuBLAS {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  api.path = library->path();
  return api;
}

}  // namespace

const Api& api() {
  static const Api kApi = load_cublas();
  return kApi;
}

Handle handle_for(int gpu) {
  static std::mutex mutex;
  static std::map<int, Handle> handles;
  const std::lock_guard lock(mutex);
  Handle& handle = handles[gpu];
  if (handle == nullptr) check(api().create(&handle));
  return handle;
}

void check(Status status) {
  if (status == kSuccess) return;
  fail(status == kAllocationFailed ? ErrorKind::out_of_memory : ErrorKind::launch, "cuBLAS: {}",
       api().status_string(status));
}

}  // namespace hone::cuda::lt
