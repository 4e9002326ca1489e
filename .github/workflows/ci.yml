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
  gpu:
    if: inputs.gpu
    runs-on: [self-hosted, gpu]
    timeout-minutes: 60
    env:
      LINREG_REQUIRE_GPU: "1"
    steps:
      - uses: actions/checkout@v4
      - run: scripts/test
      - run: build/bin/bench_linreg --device cuda
