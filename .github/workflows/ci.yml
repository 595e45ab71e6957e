# Runs the tests, and builds and tries the packages. They lack CUDA: the image has no toolkit.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    steps:
      # Without git, the checkout is an archive, which pip cannot clone.
      - run: apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: git config --system --add safe.directory '*'
      - run: scripts/test -DISOBIT_WERROR=ON
      - run: scripts/lint
      - run: scripts/test-packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist
          if-no-files-found: error
