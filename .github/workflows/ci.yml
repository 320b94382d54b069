name: Tests and benchmark

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  apple-silicon:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make install && .venv/bin/pip install -e '.[vlm]'
      # mx.metal.is_available() is true on every Mac, even without a GPU. This runs the kernels.
      - name: Require Metal
        run: .venv/bin/continuum-mlx doctor --require metal
      - run: make test
      - run: .venv/bin/pip install -e '.[bench]'
      # The runner's GPU is virtual: this shows that the benchmark works, not how fast a Mac is.
      - run: .venv/bin/python bench/scan_speed.py --quick

  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run
      - run: .venv/bin/pip install -e '.[bench]'
      - run: .venv/bin/python -m pytest tests/scan/test_gpu_benchmark.py -k real_peers
      - run: .venv/bin/python bench/scan_speed.py --quick
