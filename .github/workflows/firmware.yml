name: Firmware

on:
  workflow_call:
    inputs:
      idf:
        description: A tag of Espressif's container
        type: string
        required: true
      everything:
        description: Whether to build the other apps and the templates too, beside the text app
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  idf:
    name: ESP-IDF ${{ inputs.idf }}
    runs-on: ubuntu-24.04
    container: espressif/idf:${{ inputs.idf }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # A job's container skips the image's entry point, which would have run export.sh.
      - shell: bash
        run: exec /opt/esp/entrypoint.sh ci/hil-tox -e build -- --kind esp32s3 --out build
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: firmware-${{ inputs.idf }}
          path: build
          if-no-files-found: error
          overwrite: true

  # Only a real link finds a name that ESP-IDF defines too.
  others:
    name: ESP-IDF ${{ inputs.idf }} (${{ matrix.app || matrix.template }})
    if: inputs.everything
    runs-on: ubuntu-24.04
    container: espressif/idf:${{ inputs.idf }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - app: llama
          - app: vibration
          - app: soil
          - template: learner
          - template: prints
          - template: stream
          - template: torch
    defaults:
      run:
        shell: bash
    env:
      APP: ${{ matrix.app }}
      TEMPLATE: ${{ matrix.template }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - if: matrix.app
        run: exec /opt/esp/entrypoint.sh ci/hil-tox -e build -- --kind esp32s3 --app "$APP"
      - if: matrix.template == 'torch'
        run: echo 'TOX_OVERRIDE=testenv:build.extras=torch' >>"$GITHUB_ENV"
      - if: matrix.template
        run: |
          /opt/esp/entrypoint.sh ci/hil-tox exec -e build -- \
            hil init "$RUNNER_TEMP/project" --template "$TEMPLATE"
          exec /opt/esp/entrypoint.sh ci/hil-tox -e build -- --project "$RUNNER_TEMP/project"
