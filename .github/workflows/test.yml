name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        include:
          - runner: ubuntu-24.04
            tests: |
              # The tests use user namespaces, which Ubuntu restricts.
              sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
              tests/run
          # The tests of the real binary need Debian's servers, so macOS runs the Rust tests and the demo.
          - runner: macos-15
            tests: cargo test --locked --workspace
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal --component rustfmt,clippy && rustup default 1.95.0
      - run: cargo fmt --all --check
      - run: cargo clippy --locked --workspace --all-targets -- --deny warnings
      - run: cargo run --locked -- demo
      - run: ${{ matrix.tests }}
