# Where CUDA is looked for, by the build, by scripts/common.sh and by hone at run time.
# Run with `cmake -P`, it prints the folders that may be toolkits.

set(hone_cuda_variables CUDA_HOME CUDA_PATH CONDA_PREFIX VIRTUAL_ENV)
set(hone_cuda_folders /usr/local/cuda /opt/cuda)
# Under site-packages/nvidia. CUDA 13's wheels share one folder, and each of CUDA 12's has its own.
set(hone_cuda_wheels cu13 cuda_nvrtc cublas cusolver cuda_runtime nvtx)

string(REPLACE ":" ";" hone_cuda_roots "$ENV{HONE_CUDA_PATH}")
if(NOT hone_cuda_roots)
  set(hone_cuda_roots ${CUDAToolkit_ROOT})
  foreach(variable IN LISTS hone_cuda_variables)
    list(APPEND hone_cuda_roots $ENV{${variable}})
  endforeach()
  list(APPEND hone_cuda_roots ${hone_cuda_folders})
endif()

if(CMAKE_SCRIPT_MODE_FILE)
  foreach(root IN LISTS hone_cuda_roots)
    execute_process(COMMAND ${CMAKE_COMMAND} -E echo ${root})
  endforeach()
  return()
endif()

foreach(places variables folders wheels)
  list(JOIN hone_cuda_${places} [[", "]] quoted_${places})
endforeach()
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/cuda_places.hpp CONTENT [[#pragma once

#include <array>

namespace hone::embedded {
constexpr std::array kCudaVariables = {"@quoted_variables@"};
constexpr std::array kCudaFolders = {"@quoted_folders@"};
constexpr std::array kCudaWheels = {"@quoted_wheels@"};
}
]] @ONLY)

# The build needs only headers, since CUDA's libraries are loaded at run time. CMake's own
# FindCUDAToolkit does not know NVIDIA's wheels. Further arguments are folders to try first.
function(hone_find_cuda_header target variable header)
  list(TRANSFORM hone_cuda_wheels REPLACE "(.+)" "nvidia/\\1/include" OUTPUT_VARIABLE in_wheels)
  find_path(${variable} ${header} HINTS ${ARGN} ${PROJECT_BINARY_DIR}/cuda ${hone_cuda_roots}
    PATH_SUFFIXES include ${in_wheels} targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
  if(NOT ${variable})
    message(FATAL_ERROR "hone needs ${header} from CUDA 12.4 or later. Set CUDA_HOME to a toolkit, or "
      "run: pip install --upgrade --target ${PROJECT_BINARY_DIR}/cuda nvidia-cuda-runtime nvidia-nvtx")
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${variable}})
endfunction()

hone_find_cuda_header(hone_cuda_headers HONE_CUDA_INCLUDE_DIR cudaTypedefs.h)
hone_find_cuda_header(hone_nvtx HONE_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h ${HONE_CUDA_INCLUDE_DIR})
