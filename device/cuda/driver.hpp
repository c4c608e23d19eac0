#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <memory>
#include <string_view>

// Each symbol is pinned to a version, since newer ones may take other arguments.
#define HONE_DRIVER_FUNCTIONS(X)                                          \
  X(init, cuInit, 2000)                                                   \
  X(get_error_name, cuGetErrorName, 6000)                                 \
  X(get_error_string, cuGetErrorString, 6000)                             \
  X(device_count, cuDeviceGetCount, 2000)                                 \
  X(device_name, cuDeviceGetName, 2000)                                   \
  X(device_attribute, cuDeviceGetAttribute, 2000)                         \
  X(device_memory, cuDeviceTotalMem, 3020)                                \
  X(primary_context_retain, cuDevicePrimaryCtxRetain, 7000)               \
  X(context_current, cuCtxGetCurrent, 4000)                               \
  X(context_device, cuCtxGetDevice, 2000)                                 \
  X(context_id, cuCtxGetId, 12000)                                        \
  X(context_push, cuCtxPushCurrent, 4000)                                 \
  X(context_pop, cuCtxPopCurrent, 4000)                                   \
  X(context_synchronize, cuCtxSynchronize, 2000)                          \
  X(memory_info, cuMemGetInfo, 3020)                                      \
  X(memory_allocate, cuMemAlloc, 3020)                                    \
  X(memory_free, cuMemFree, 3020)                                         \
  X(memory_set, cuMemsetD8Async, 3020)                                    \
  X(copy_to_device, cuMemcpyHtoD, 3020)                                   \
  X(copy_to_host, cuMemcpyDtoH, 3020)                                     \
  X(copy_on_device, cuMemcpyDtoD, 3020)                                   \
  X(copy_in_stream, cuMemcpyDtoDAsync, 3020)                              \
  X(upload_in_stream, cuMemcpyHtoDAsync, 3020)                            \
  X(pool_create, cuMemPoolCreate, 11020)                                  \
  X(pool_destroy, cuMemPoolDestroy, 11020)                                \
  X(pool_set_attribute, cuMemPoolSetAttribute, 11020)                     \
  X(pool_allocate, cuMemAllocFromPoolAsync, 11020)                        \
  X(pool_free, cuMemFreeAsync, 11020)                                     \
  X(library_load, cuLibraryLoadData, 12000)                               \
  X(library_unload, cuLibraryUnload, 12000)                               \
  X(library_kernel, cuLibraryGetKernel, 12000)                            \
  X(library_variable, cuLibraryGetGlobal, 12000)                          \
  X(kernel_function, cuKernelGetFunction, 12000)                          \
  X(kernel_attribute, cuKernelGetAttribute, 12000)                        \
  X(kernel_set_attribute, cuKernelSetAttribute, 12000)                    \
  X(function_parameter, cuFuncGetParamInfo, 12040)                        \
  X(max_active_blocks, cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(max_active_clusters, cuOccupancyMaxActiveClusters, 11070)             \
  X(launch, cuLaunchKernelEx, 11060)                                      \
  X(launch_plainly, cuLaunchKernel, 4000)                                 \
  X(encode_tensor_map, cuTensorMapEncodeTiled, 12000)                     \
  X(stream_create, cuStreamCreate, 2000)                                  \
  X(stream_destroy, cuStreamDestroy, 4000)                                \
  X(stream_id, cuStreamGetId, 12000)                                      \
  X(stream_wait, cuStreamWaitEvent, 3020)                                 \
  X(stream_green_context, cuStreamGetGreenCtx, 12040)                     \
  X(capture_begin, cuStreamBeginCapture, 10010)                           \
  X(capture_end, cuStreamEndCapture, 10000)                               \
  X(capture_info, cuStreamGetCaptureInfo, 11030)                          \
  X(capture_set_dependencies, cuStreamUpdateCaptureDependencies, 11030)   \
  X(capture_exchange_mode, cuThreadExchangeStreamCaptureMode, 10010)      \
  X(graph_instantiate, cuGraphInstantiateWithFlags, 11040)                \
  X(graph_upload, cuGraphUpload, 11010)                                   \
  X(graph_launch, cuGraphLaunch, 10000)                                   \
  X(graph_destroy, cuGraphDestroy, 10000)                                 \
  X(graph_exec_destroy, cuGraphExecDestroy, 10000)                        \
  X(graph_retain_object, cuGraphRetainUserObject, 11030)                  \
  X(object_create, cuUserObjectCreate, 11030)                             \
  X(event_create, cuEventCreate, 2000)                                    \
  X(event_destroy, cuEventDestroy, 4000)                                  \
  X(event_record, cuEventRecord, 2000)                                    \
  X(event_query, cuEventQuery, 2000)                                      \
  X(event_synchronize, cuEventSynchronize, 2000)                          \
  X(event_elapsed, cuEventElapsedTime, 2000)

namespace hone::cuda {

/// The Driver API.
struct Driver {
#define HONE_DECLARE(member, symbol, version) PFN_##symbol##_v##version member;
  HONE_DRIVER_FUNCTIONS(HONE_DECLARE)
#undef HONE_DECLARE
};

/// Loads and initialises the driver on first use. Throws, with the remedy, if it cannot.
const Driver& driver();

[[noreturn]] void throw_driver_error(CUresult result, std::string_view action);

/// `action` completes "cannot ...".
inline void check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS) throw_driver_error(result, action);
}

template <auto kDestroy>
struct Destroyer {
  // A failure here means that the context is already gone, and the object with it.
  void operator()(auto* handle) const { (driver().*kDestroy)(handle); }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using OwnedEvent = Owned<CUevent, &Driver::event_destroy>;
using OwnedGraph = Owned<CUgraphExec, &Driver::graph_exec_destroy>;
using OwnedLibrary = Owned<CUlibrary, &Driver::library_unload>;
using OwnedPool = Owned<CUmemoryPool, &Driver::pool_destroy>;
using OwnedStream = Owned<CUstream, &Driver::stream_destroy>;

inline CUdeviceptr device_pointer(const void* pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

}  // namespace hone::cuda
