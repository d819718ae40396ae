name: HIL

on: [push, pull_request]

permissions:
  contents: read

jobs:
  virtual:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm # the xtensa board needs Debian's packages
    timeout-minutes: 45
    permissions:
      contents: read
      pull-requests: write # for the comment that lists what changed
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: @ACTION@
        with:
          bench: virtual
          comment: true
      # This board counts instructions, so a step that slows by over 1% and 1 us fails. Its
      # firmware must be C.
      - if: ${{ !cancelled() }}
        uses: @ACTION@
        with:
          bench: xtensa
          comment: true
          out: results/xtensa
          artifact: hil-results-xtensa
