# gVisor 20240729, the runsc of Debian 13, with the one check of `quick` that it fails.
# ../findings.md describes the finding.
provider: gvisor
waivers:
  - check: ram-challenge/exec-process
    reason: This release does not restore a process that runsc exec started.
    expires: 2030-06-30
