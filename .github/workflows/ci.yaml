name: CI
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
concurrency: {group: "ci-${{ github.ref }}", cancel-in-progress: true}
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - uses: mamba-org/setup-micromamba@v2
      with: {init-shell: none}
    - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
    - run: .ci/run
