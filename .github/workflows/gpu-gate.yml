# Runs the gate on a self-hosted GPU runner, and posts the commit status "gpu-gate".
# docs/gate.md says how to set the runner up.
name: GPU gate

on:
  pull_request:
    types: [labeled, synchronize]
  push:
    branches: [main]
    paths: [.github/cuda-version, cmake/cuda.cmake]
  workflow_dispatch:
    inputs:
      repeat:
        description: Runs of each case
        type: number
        default: 1

permissions: {}

env:
  COMMIT: ${{ github.event.pull_request.head.sha || github.sha }}

jobs:
  gate:
    # Never for a fork's code, nor in a fork.
    if: >-
      !github.event.repository.fork &&
      (github.event_name != 'pull_request' ||
       (github.event.pull_request.head.repo.full_name == github.repository &&
        contains(github.event.pull_request.labels.*.name, 'gpu-gate') &&
        (github.event.action != 'labeled' || github.event.label.name == 'gpu-gate')))
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    concurrency:
      group: gpu-gate-${{ github.ref }}
      cancel-in-progress: true
    permissions:
      contents: read
    outputs:
      exit-status: ${{ steps.gate.outputs.exit-status }}
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ env.COMMIT }}
          persist-credentials: false
      - name: Build
        run: |
          source scripts/common.sh
          nvcc=/usr/local/cuda-$(cat .github/cuda-version)/bin/nvcc
          build build isobit -DISOBIT_TESTS=OFF -DCMAKE_CUDA_COMPILER="$nvcc"
      - name: Gate
        id: gate
        env:
          REPEAT: ${{ inputs.repeat || 1 }}
          SITE_LOCK: ${{ vars.GATE_SITE_LOCK }}
          OWNER_FILE: ${{ vars.GATE_OWNER_FILE }}
        run: |
          status=0
          build/isobit gate --models goldens/models.json --goldens goldens --backend cuda \
            --repeat "$REPEAT" --site-lock "$SITE_LOCK" --owner-file "$OWNER_FILE" \
            >>"$GITHUB_STEP_SUMMARY" || status=$?
          echo "exit-status=$status" >>"$GITHUB_OUTPUT"
          exit "$status"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: gate-report
          path: gate-report

  # On a hosted runner, so that the GPU host never holds a token that can write.
  status:
    needs: gate
    if: always() && needs.gate.result != 'skipped'
    runs-on: ubuntu-latest
    permissions:
      statuses: write
    steps:
      - name: Post the commit status
        env:
          GH_TOKEN: ${{ github.token }}
          EXIT_STATUS: ${{ needs.gate.outputs.exit-status }}
        run: |
          case $EXIT_STATUS in
            0) state=success description="Every phase passed" ;;
            1) state=failure description="A phase failed" ;;
            *) state=error description="The gate could not run" ;;
          esac
          gh api "repos/$GITHUB_REPOSITORY/statuses/$COMMIT" -f context=gpu-gate \
            -f state="$state" -f description="$description" \
            -f target_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
