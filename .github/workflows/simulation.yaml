name: simulation
on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  long-run:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      # A failure prints its seed, and its shrunk history.
      - run: cargo test --locked --profile simulation --package ondelete --lib simulation
        env:
          ONDELETE_SIM_HISTORIES: "1000000"
          ONDELETE_SIM_SEED: ${{ github.run_id }}
