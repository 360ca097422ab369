name: release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version: "1.26"
          check-latest: true
          cache: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: scripts/release
      - run: scripts/release --check
      # The names hold the tag, so this fails if the binaries got another version.
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/checksums.txt dist/*.tgz dist/cordon_"${GITHUB_REF_NAME#v}"_*
        env:
          GH_TOKEN: ${{ github.token }}
