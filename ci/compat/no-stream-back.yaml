# In these two cases the baseline captures a guest that QEMU 10 still runs.
provider: qemu
waivers:
  - {check: cross-version/rollback/running, reason: QEMU 7.2 cannot load a stream of QEMU 10, expires: 2099-01-01}
  - {check: cross-version/rollback/open-attempt, reason: QEMU 7.2 cannot load a stream of QEMU 10, expires: 2099-01-01}
