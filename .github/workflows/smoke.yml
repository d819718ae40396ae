name: Smoke

on:
  workflow_dispatch:
    inputs:
      corpus:
        description: Corpus, as a path in the repository or on the runner (empty for the default)
        type: string
      board:
        description: The board's name in the bench file, if there are several
        type: string
      steps:
        description: Steps of the long run
        type: string
      width:
        description: Model width
        type: string
      batch:
        description: Windows in a batch
        type: string
      lr:
        description: Learning rate
        type: string
      seed:
        description: Seed
        type: string
      compact:
        description: Keep weights and momentum in bfloat16
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  firmware:
    uses: ./.github/workflows/firmware.yml
    with:
      idf: v5.5.5

  bench:
    name: Go or no-go
    needs: firmware
    runs-on: [self-hosted, esp32s3]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: firmware-v5.5.5
          path: build
      - env:
          SMOKE_INPUTS: ${{ toJSON(inputs) }}
        run: >-
          exec python3 ci/smoke_inputs.py
          ci/hil-tox -e smoke -- --build build --out results --deadline 2100
      - if: always()
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: results-smoke
          path: results
          if-no-files-found: error
          overwrite: true
