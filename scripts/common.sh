# shellcheck shell=bash
# What the other scripts share. Sourcing it moves to the top of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

say() { printf '\n== %s\n' "$*" >&2; }

has() { command -v "$1" >/dev/null; }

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

has_gpu() { nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU'; }

has_toolkit() {
  local root roots=("${CUDA_HOME:-}" "${CUDA_PATH:-}" "${CONDA_PREFIX:-}" /usr/local/cuda /opt/cuda)
  [[ -z ${HONE_CUDA_PATH:-} ]] || IFS=: read -ra roots <<<"$HONE_CUDA_PATH"
  for root in "${roots[@]}"; do
    if [[ -n $root ]] && compgen -G "$root/lib*/libnvrtc.so.1[23]" >/dev/null &&
      [[ -n $(find "$root/" -maxdepth 4 -name cudaTypedefs.h -print -quit) ]]; then
      return 0
    fi
  done
  return 1
}

# Without a toolkit, NVIDIA's wheels go into build/cuda, where both CMake and hone look.
need_cuda() {
  if has_toolkit || [[ -e build/cuda/complete ]]; then return 0; fi
  say "Fetching NVRTC and the CUDA headers into build/cuda"
  local wheels=(nvidia-cuda-{nvrtc,runtime,cccl}'==13.0.*')
  if has_gpu; then
    if nvidia-smi | grep -q 'CUDA Version: 12'; then
      wheels=(nvidia-{cuda-nvrtc,cuda-runtime,cuda-cccl,cublas}-cu12)
    else
      wheels+=('nvidia-cublas==13.1.*')
    fi
  fi
  need_venv build/tools
  pip_install build/tools --no-deps --upgrade --target build/cuda "${wheels[@]}"
  touch build/cuda/complete
}

# Installs what a build needs and configures build/. Arguments go to CMake.
configure() {
  need_tools "${CXX:-g++}:g++" cmake:cmake ninja:ninja-build
  need_cuda
  local generator=()
  [[ -e build/CMakeCache.txt ]] || generator=(-G Ninja)
  cmake -S . -B build "${generator[@]}" --log-level=NOTICE -DCMAKE_EXPORT_COMPILE_COMMANDS=ON "$@" >&2
}

build() { cmake --build build --parallel "$(nproc)" "$@" >&2; }
