provider: microsandbox
helper: bin/helper
runtime: 0.7.2
memory: 1GiB
cpus: 2
challenge: 512MiB
image: images/app.tar
env:
  API_TOKEN: s3cret
  PORT: 8080
workload:
  init: echo 0 >/workspace/count
  verify: |
    test -s /workspace/count
    pidof app
sha256:
  package: 7aacbb9ab86a152813d005c6ba12551b104997be9234a010a3473e4b2e9703e0
timeout: 90s
expect: [suspension, workspace]
budgets:
  resume: {p95: 400ms, p99.9: 1.5s}
waivers:
  - check: guest-state/clock
    reason: The agent sets the clock on waking.
    expires: 2030-06-30
integrity: false
restore: forked
