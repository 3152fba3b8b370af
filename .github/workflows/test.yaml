name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [1.34.3, 1.29.4]
    env:
      ONDELETE_E2E_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade tests build the last release from history.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/ondelete-e2e
            ~/.cargo/registry
            target
          key: ${{ matrix.kubernetes }}-${{ hashFiles('Cargo.lock', 'e2e/src/tools/**', 'e2e/src/released.rs') }}
      - run: .ci/run
