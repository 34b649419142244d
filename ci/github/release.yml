# Qualifies a release candidate, and compares it with the release in use. Copy it to
# .github/workflows/. The runner needs an installed wakeproof: see docs/nightly-runners.md.
name: wakeproof release

on:
  workflow_dispatch:
    inputs:
      candidate:
        description: Target file of the candidate
        required: true
      baseline:
        description: Target file of the release in use; without one, nothing is compared

permissions:
  contents: read

jobs:
  qualify:
    runs-on: [self-hosted, linux, x64, kvm]
    timeout-minutes: 300
    env:
      CANDIDATE: ${{ inputs.candidate }}
      BASELINE: ${{ inputs.baseline }}
    steps:
      - uses: actions/checkout@v5
      - name: Qualify the candidate
        run: >-
          exec wakeproof qualify --target "$CANDIDATE" --profile release --require-kvm
          --max-duration 2h --out "$RUNNER_TEMP/reports/qualify"
      - name: Compare it with the baseline
        if: inputs.baseline != ''
        run: >-
          exec wakeproof compare --baseline "$BASELINE" --candidate "$CANDIDATE"
          --require-kvm --max-duration 150m --out "$RUNNER_TEMP/reports/compare"
      - name: Remove what a cancelled run left
        if: always()
        run: wakeproof clean
      - name: Write the job summary
        if: always()
        run: |
          for report in "$RUNNER_TEMP"/reports/*/report.json; do
            wakeproof report render "$report" --format markdown >>"$GITHUB_STEP_SUMMARY"
          done
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: reports
          path: ${{ runner.temp }}/reports
          overwrite: true
