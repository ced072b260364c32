name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          cache: npm
      - run: .ci/run

  browser-and-runtimes:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v7
        with:
          node-version: 26
          cache: npm
          cache-dependency-path: "**/package-lock.json"
      - run: sudo apt-get -q update && sudo apt-get -q install -y --no-install-recommends redis-server
      - run: npm ci --no-audit --no-fund --ignore-scripts
      - run: npm run test:browser
      - run: npm run test:runtimes
