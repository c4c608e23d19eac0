# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '\n== %s\n' "$*" >&2; }

has() { command -v "$1" >/dev/null; }

has_library() { [[ $(PATH=$PATH:/sbin ldconfig -p) == *"$1"* ]]; }

apt_install() {
  local sudo=()
  if ! has apt-get || { ((EUID != 0)) && ! has sudo; }; then
    echo "Please install, as root: $*" >&2
    exit 1
  fi
  ((EUID == 0)) || sudo=(sudo)
  say "Installing $*"
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "$@" >/dev/null
}

# Each argument is COMMAND:PACKAGE.
need_tools() {
  local missing=() tool
  for tool in "$@"; do
    has "${tool%:*}" || missing+=("${tool#*:}")
  done
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# Makes a virtual environment, unless it is there.
need_venv() {
  [[ ! -x $1/bin/pip ]] || return 0
  if ! python3 -c 'import ensurepip' 2>/dev/null; then
    apt_install python3 python3-venv ca-certificates
  fi
  python3 -m venv "$1"
}

pip_install() {
  local venv=$1
  shift
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

has_gpu() { [[ $(nvidia-smi --list-gpus 2>/dev/null) == GPU* ]]; }

# The newest CUDA that can run here.
cuda_major() { if [[ $(nvidia-smi 2>/dev/null) == *'CUDA Version: 12'* ]]; then echo 12; else echo 13; fi; }

# The tests compile for Blackwell, which takes CUDA 12.8.
is_usable_toolkit() {
  local header version
  header=$(find "$1/" -maxdepth 4 -path '*/include/cuda.h' -print -quit 2>/dev/null)
  [[ -n $header ]] || return 1
  version=$(sed -n 's/^#define CUDA_VERSION //p' "$header")
  ((version >= 12080 && version / 1000 <= $(cuda_major))) &&
    compgen -G "$1/lib*/libnvrtc.so.1[23]" >/dev/null &&
    { ! has_gpu || compgen -G "$1/lib*/libcublasLt.so.1[23]" >/dev/null; }
}

has_toolkit() {
  local root roots
  mapfile -t roots < <(cmake -P cmake/cuda.cmake)
  for root in "${roots[@]}"; do
    if is_usable_toolkit "$root"; then return 0; fi
  done
  return 1
}

fetch_cuda() {
  say "Fetching NVRTC and the CUDA headers into build/cuda"
  local wheels=(nvidia-{cuda-nvrtc,cuda-runtime,cuda-cccl,nvtx}'==13.0.*' 'nvidia-curand==10.4.0.*')
  if [[ $(cuda_major) == 12 ]]; then
    wheels=(nvidia-{cuda-nvrtc,cuda-runtime,cuda-cccl,curand,nvtx,cublas}-cu12)
  elif has_gpu; then
    wheels+=('nvidia-cublas==13.1.*')
  fi
  need_venv build/tools
  pip_install build/tools --no-deps --upgrade --target build/cuda "${wheels[@]}"
  touch build/cuda/complete
}

# Without a toolkit, NVIDIA's wheels go into build/cuda. CMake and build/bin/hone look there by
# themselves; the variable is for the copies of hone that the tests install.
need_cuda() {
  if has_toolkit; then return 0; fi
  [[ -e build/cuda/complete ]] || fetch_cuda
  export HONE_CUDA_PATH=$PWD/build/cuda
}

# Installs what a build needs and configures build/. Arguments go to CMake.
configure() {
  export CXX=${CXX:-g++}
  need_tools "$CXX:g++" cmake:cmake ninja:ninja-build
  has_library libsqlite3.so.0 || apt_install libsqlite3-0
  need_cuda
  local generator=()
  [[ -e build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B build "${generator[@]}" --log-level=NOTICE -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >&2
}

build() { cmake --build build --parallel "$(nproc)" "$@" >&2; }

# Settings, as NAME=PATH, with which another build folder finds the libraries that build/ did.
found_libraries() {
  sed -nE 's/^(HONE_(FETCH|CUDA_INCLUDE|NVTX_INCLUDE)_DIR|CMAKE_PREFIX_PATH):\w+=/\1=/p' build/CMakeCache.txt
}
