# A tag such as v1.2.3 publishes the archives under the names that pluginDownloadURL makes Pulumi ask for.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
jobs:
  checks:
    uses: ./.github/workflows/checks.yml
  release:
    needs: checks
    runs-on: ubuntu-latest
    timeout-minutes: 90
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache-dependency-path: "**/go.sum"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Refuse a tag that is not the version in the source
        run: grep -F "const Version = \"${GITHUB_REF_NAME#v}\"" internal/version/version.go
      - run: make dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
      - name: Tag the Go SDK, which is a module of its own
        run: |
          git tag "sdk/$GITHUB_REF_NAME"
          git push origin "sdk/$GITHUB_REF_NAME"
