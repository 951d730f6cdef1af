name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        # Linux and macOS, each on x86_64 and aarch64. An older Ubuntu means an older glibc.
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - run: .ci/release
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.runner }}
          path: target/archive/*.tar.gz*
          if-no-files-found: error
