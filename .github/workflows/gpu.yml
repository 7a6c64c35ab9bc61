name: gpu

# Never on pull_request or pull_request_target: code from a fork must not reach a self-hosted runner.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: gpu
  cancel-in-progress: true

jobs:
  cases:
    # Without a runner the job would wait for a day, so a repository opts in with this variable.
    if: vars.GPU_RUNNER == 'true' && !github.event.repository.fork
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        runtime: [local, docker]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/oddclip
        with:
          names: all
          select: edge # reports name old releases, whose torch knows no recent GPU
          device: cuda
          runtime: ${{ matrix.runtime }}
          artifact: gpu-${{ matrix.runtime }}
