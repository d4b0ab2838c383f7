name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tries the packages, and releases nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid goal-conform | sed 's/.*[#@]//')"
      - run: .ci/package dist
      - run: .ci/try-packages dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  release:
    if: github.event_name == 'push'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: built
      - name: Check the files, and gather them under one list of checksums
        run: |
          mkdir dist
          for directory in built/*; do
            (cd "$directory" && sha256sum --check --quiet SHA256SUMS && rm SHA256SUMS)
            # Every platform makes the npm packages that hold only the launcher, and one copy is enough.
            cp "$directory"/* dist
          done
          (cd dist && sha256sum -- *) > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
