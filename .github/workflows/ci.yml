name: CI
on:
  push:
  pull_request:
  workflow_dispatch:
    inputs:
      gpu:
        description: Also run on a self-hosted runner labelled gpu
        type: boolean
permissions:
  contents: read
jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
  # The runner needs Debian or Ubuntu, and CUDA 13 with its driver. Set the repository's variable GPU_RUNNER to true to
  # use it on every push. Pull requests never reach it, since they would run anyone's code there.
  gpu:
    if: inputs.gpu || (vars.GPU_RUNNER == 'true' && github.event_name == 'push')
    runs-on: [self-hosted, gpu]
    timeout-minutes: 90
    env:
      LINREG_REQUIRE_GPU: "1"
    steps:
      - uses: actions/checkout@v4
      - name: Install PyTorch and CuPy where scripts/test installs the package
        run: |
          source scripts/common.sh
          need_build_packages
          /usr/bin/python3 -m venv build/venv
          build/venv/bin/pip install --quiet torch cupy-cuda13x
      - name: Fail early if they see no GPU
        run: build/venv/bin/python -c 'import cupy, torch; print(cupy.ones(2).sum(), torch.ones(2, device="cuda").sum())'
      - run: scripts/test
      - run: build/bin/bench_linreg --device cuda
