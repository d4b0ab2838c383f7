name: Action

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  judge-the-reference:
    strategy:
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --locked --release -p goal-state
      - id: conform
        uses: ./
        with:
          helper: target/release/goal-state
          options: --strict
      - run: test "$VERDICT" = pass
        env:
          VERDICT: ${{ steps.conform.outputs.verdict }}
