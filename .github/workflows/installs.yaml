name: Installs

on:
  schedule:
    - cron: "29 5 * * 1"
  workflow_call:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cargo-install:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo clones the checkout, which must not be shallow.
          fetch-depth: 0
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo test --test e2e packaging::cargo_install -- --include-ignored
