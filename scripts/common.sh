# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the root of the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Installs the Debian or Ubuntu packages that are missing.
need_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

need_library_packages() {
  need_packages g++ cmake ninja-build libeigen3-dev libhwy-dev libboost-dev
}

need_build_packages() {
  need_library_packages
  need_packages libcli11-dev libfmt-dev nlohmann-json3-dev libfast-float-dev libunistring-dev libopenblas-dev \
    libbenchmark-dev libgtest-dev libboost-context-dev python3 python3-dev python3-venv gfortran libopenmpi-dev \
    openmpi-bin pkg-config
}

# Prints the compute capability of this machine's first GPU, or fails if there is none.
gpu_capability() {
  nvidia-smi --id=0 --query-gpu=compute_cap --format=csv,noheader 2>/dev/null
}

# What a script wants in place of the preset's settings.
cmake_options=()

# Builds some targets of a preset, or all. The dev preset compiles for this machine's GPU, if it has one.
build() {
  need_build_packages
  local capability
  if [[ $1 == dev ]] && capability=$(gpu_capability); then
    export CUDAARCHS=${CUDAARCHS:-${capability//./}}
  fi
  cmake --preset "$1" "${cmake_options[@]}"
  cmake --build --preset "$1" --parallel "$(nproc)" ${2:+--target "${@:2}"}
}
