# The nightly qualification, spread over KVM hosts. Copy it to .github/workflows/ and set TARGET.
# Each runner needs an installed wakeproof: see docs/nightly-runners.md.
name: wakeproof nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: wakeproof-nightly

env:
  # A bundled target, or a target file in this repository.
  TARGET: qemu

jobs:
  shard:
    runs-on: [self-hosted, linux, x64, kvm]
    # Longer than --max-duration, so that wakeproof stops itself and writes its report.
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - name: Qualify
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        # Every shard of one run gets the same seed.
        run: >-
          exec wakeproof qualify --target "$TARGET" --profile nightly --require-kvm
          --shard "$SHARD" --seed "$GITHUB_RUN_ID" --max-duration 5h --out "$RUNNER_TEMP/report"
      - name: Remove what a cancelled run left
        if: always()
        run: wakeproof clean
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/report
          overwrite: true

  # One sandbox pair waits on the first host until the next night, and one goes to the second host now.
  # Give two runners the labels handover-a and handover-b, and the same user ID.
  leave:
    runs-on: [self-hosted, linux, x64, kvm, handover-a]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - name: Take up last night's handover, and leave the next
        run: |
          "$(dirname "$(command -v wakeproof)")/../share/wakeproof/ci/handover.sh" \
            "$HOME/.local/state/wakeproof-handover" "$RUNNER_TEMP/report" --target "$TARGET" --require-kvm
      - name: Leave one for the other host
        if: ${{ !cancelled() }}
        run: wakeproof handover leave "$RUNNER_TEMP/carried" --target "$TARGET" --require-kvm --out "$RUNNER_TEMP/report/left-for-b"
      # It holds guest memory, and whoever can read the repository can download it: give TARGET no real secret.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: carried
          path: ${{ runner.temp }}/carried
          retention-days: 1
          overwrite: true
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: handover-overnight
          path: ${{ runner.temp }}/report
          overwrite: true

  take:
    needs: leave
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, linux, x64, kvm, handover-b]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: carried
          path: ${{ runner.temp }}/carried
      - name: Take the other host's handover
        run: |
          chmod -R go= "$RUNNER_TEMP/carried"
          wakeproof handover take "$RUNNER_TEMP/carried" --target "$TARGET" --require-kvm --out "$RUNNER_TEMP/report"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: handover-between-hosts
          path: ${{ runner.temp }}/report
          overwrite: true

  verdict:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: [self-hosted, linux, x64, kvm]
    timeout-minutes: 15
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - name: Merge
        # The exit code is the verdict. A missing shard makes it inconclusive.
        run: |
          shopt -s globstar
          wakeproof report merge "$RUNNER_TEMP"/shards/**/report.json --out "$RUNNER_TEMP/report"
      - name: Write the job summary
        if: always()
        run: wakeproof report render "$RUNNER_TEMP/report" --format markdown >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: ${{ runner.temp }}/report
          overwrite: true
