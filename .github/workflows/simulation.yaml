name: Simulation

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  long-run:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    env:
      ONDELETE_SIM_HISTORIES: "1000000"
      ONDELETE_SIM_SEED: ${{ github.run_id }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      # A failure prints its seed and its shrunk history.
      - run: cargo test --profile simulation --package ondelete --lib simulation
