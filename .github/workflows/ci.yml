name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  systems:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, windows-2022]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - if: runner.os == 'macOS'
        run: brew install libomp # For the tests of LightGBM and XGBoost.
      - run: python -m pip install "pip>=25.1"
      - run: python -m pip install . --group test --config-settings=cmake.define.FASTLS_WERROR=ON
      - run: python examples/quickstart.py
      - run: python -m pytest -n auto --dist loadfile tests

  dependencies:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { age: newest, python: "3.14" }
          - { age: oldest, python: "3.11" }
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: scripts/dependencies.sh ${{ matrix.age }} python
