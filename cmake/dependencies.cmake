# Third-party libraries, as hone_NAME targets. All are header-only or static except SQLite and
# zlib, so that what is built runs on other machines. CUDA's libraries are loaded at run time.

option(HONE_FETCH_DEPENDENCIES
  "On Debian and Ubuntu, unpack missing libraries into the build folder (needs no root)" ON)

find_package(Threads REQUIRED)
set(hone_fetched ${PROJECT_BINARY_DIR}/deps)

# Looks for a header and, given more arguments, for a library of one of those names.
function(hone_find name header)
  find_path(HONE_${name}_INCLUDE_DIR ${header} PATHS ${hone_fetched}/usr/include)
  if(ARGN)
    find_library(HONE_${name}_LIBRARY NAMES ${ARGN}
      PATHS ${hone_fetched}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE})
  endif()
endfunction()

function(hone_dependency name package header)
  hone_find(${name} ${header} ${ARGN})
  if(HONE_FETCH_DEPENDENCIES AND (NOT HONE_${name}_INCLUDE_DIR OR (ARGN AND NOT HONE_${name}_LIBRARY)))
    message(STATUS "Fetching ${package}")
    execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/scripts/fetch-package ${hone_fetched} ${package})
    hone_find(${name} ${header} ${ARGN})
  endif()
  if(NOT HONE_${name}_INCLUDE_DIR OR (ARGN AND NOT HONE_${name}_LIBRARY))
    message(FATAL_ERROR "hone needs ${header}. Install ${package}, or your system's package for it.")
  endif()
  add_library(hone_${name} INTERFACE)
  target_include_directories(hone_${name} SYSTEM INTERFACE ${HONE_${name}_INCLUDE_DIR})
  target_link_libraries(hone_${name} INTERFACE ${HONE_${name}_LIBRARY})
endfunction()

hone_dependency(fmt libfmt-dev fmt/format.h)
target_compile_definitions(hone_fmt INTERFACE FMT_HEADER_ONLY)
hone_dependency(json nlohmann-json3-dev nlohmann/json.hpp)
hone_dependency(xxhash libxxhash-dev xxhash.h)
hone_dependency(cli11 libcli11-dev CLI/CLI.hpp)
hone_dependency(sqlite libsqlite3-dev sqlite3.h libsqlite3.so libsqlite3.so.0)
hone_dependency(zlib zlib1g-dev zlib.h libz.so libz.so.1)
hone_dependency(boost_context libboost-context-dev boost/context/fiber.hpp
  libboost_context.a boost_context)

# Only the driver's headers are needed: from NVIDIA's wheel, a toolkit or a conda environment.
set(hone_cuda_roots ${PROJECT_BINARY_DIR}/cuda)
if(DEFINED ENV{HONE_CUDA_PATH})
  string(REPLACE ":" ";" hone_chosen_roots "$ENV{HONE_CUDA_PATH}")
  list(APPEND hone_cuda_roots ${hone_chosen_roots})
else()
  list(APPEND hone_cuda_roots ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} $ENV{CUDA_PATH}
    $ENV{CONDA_PREFIX} /usr/local/cuda /opt/cuda)
endif()
find_path(HONE_CUDA_INCLUDE_DIR cudaTypedefs.h HINTS ${hone_cuda_roots}
  PATH_SUFFIXES include nvidia/cu13/include nvidia/cuda_runtime/include
    targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include)
if(NOT HONE_CUDA_INCLUDE_DIR)
  message(FATAL_ERROR "hone needs cuda.h from CUDA 12.4 or later. Set CUDA_HOME to a toolkit, or "
    "run: pip install --target ${PROJECT_BINARY_DIR}/cuda nvidia-cuda-runtime nvidia-nvtx")
endif()
add_library(hone_cuda_headers INTERFACE)
target_include_directories(hone_cuda_headers SYSTEM INTERFACE ${HONE_CUDA_INCLUDE_DIR})

find_path(HONE_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${HONE_CUDA_INCLUDE_DIR} ${hone_cuda_roots}
  PATH_SUFFIXES include nvidia/cu13/include nvidia/nvtx/include)
if(NOT HONE_NVTX_INCLUDE_DIR)
  message(FATAL_ERROR "hone needs nvtx3/nvToolsExt.h. Set CUDA_HOME to a toolkit, or "
    "run: pip install --upgrade --target ${PROJECT_BINARY_DIR}/cuda nvidia-cuda-runtime nvidia-nvtx")
endif()
add_library(hone_nvtx INTERFACE)
target_include_directories(hone_nvtx SYSTEM INTERFACE ${HONE_NVTX_INCLUDE_DIR})
