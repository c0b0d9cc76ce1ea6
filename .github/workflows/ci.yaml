# actionlint accepts this workflow, but it has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # The tests take each version of nats-server from Debian's packages.
    container: debian:12
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test-lowest test, test-long]
    steps:
      - name: Install the system packages
        run: |
          apt-get update -qq
          apt-get install -qq --yes --no-install-recommends \
            ca-certificates chromium debian-archive-keyring git make python3 python3-venv
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make ${{ matrix.targets }}

  # It keeps the files with the run, and publishes nothing.
  build:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: azure/setup-helm@v4
      - name: Build the wheel and the chart
        run: make dist
      - name: Check that the tag names this version
        run: test "$(.venv/bin/nats-balance --version)" = "nats-balance ${GITHUB_REF_NAME#v}"
      - name: Build the image
        run: |
          image="nats-balance:${GITHUB_REF_NAME#v}"
          docker build --tag "$image" .
          docker run --rm "$image" --version
          docker save --output dist/nats-balance-image.tar "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: nats-balance-${{ github.ref_name }}
          path: dist/
          if-no-files-found: error
