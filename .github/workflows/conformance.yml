name: conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      # Ubuntu lets only programs with an AppArmor profile use user namespaces. The tests cover both tiers.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/lint
      - run: scripts/test

  conformance:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: go test -v -timeout 20m ./backend/local ./backend/virtual
      # The other packages that scripts/wine tests.
      - if: ${{ !cancelled() && runner.os == 'Windows' }}
        run: go test -v ./cmd/cordon-full ./internal/config ./internal/base/filelock ./internal/base/paths ./internal/windows/winacl ./internal/windows/winproc
