name: weekly

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  UV_TORCH_BACKEND: cpu

jobs:
  plan:
    if: ${{ !github.event.repository.fork }}
    runs-on: ubuntu-latest
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - id: plan
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet .
          echo "jobs=$("$RUNNER_TEMP/venv/bin/python" .ci/weekly.py)" >>"$GITHUB_OUTPUT"

  cases:
    name: ${{ matrix.toolkit }} (${{ matrix.release }})
    needs: plan
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.jobs) }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/oddclip
        with:
          names: ${{ matrix.toolkit }}
          with: ${{ matrix.requirement }}
          select: ${{ matrix.select }}
          cache: "false"
          artifact: ${{ matrix.toolkit }}-${{ matrix.release }}

  tests:
    if: ${{ !github.event.repository.fork }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo --preserve-env env "PATH=$PATH" bash .ci/run --weekly
