# actionlint accepts this workflow, but it has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  test:
    if: github.event_name != 'schedule' && github.ref_type != 'tag'
    runs-on: ubuntu-latest
    # The tests take each version of nats-server from Debian's packages.
    container: debian:12
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run

  test-all:
    if: github.event_name == 'schedule' || github.ref_type == 'tag'
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # The tests of the image run podman inside this container.
      options: --privileged
    timeout-minutes: 90
    steps:
      # Without git the checkout is no repository, and one test installs from it as one.
      - name: Install git
        run: apt-get update -qq && apt-get install -qq --yes --no-install-recommends ca-certificates git
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Trust the checkout, which another user owns
        run: git config --global --add safe.directory '*'
      - run: .ci/install-packages --all
      - run: make lint test-all

  campaign:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/install-packages
      - name: Get the official releases of the versions that Debian does not build
        run: python3 -m tools.get nats-server-2.11 nats-server-2.12
      - run: make campaign

  # It keeps the files with the run, and publishes nothing.
  build:
    if: github.ref_type == 'tag'
    needs: test-all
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
