# runc with CRIU 4.2, with the checks of `quick` that it fails. ../findings.md describes them.
provider: criu
waivers:
  - check: ram-challenge/census/files
    reason: Extended attributes, ACLs and socket files on a tmpfs are not restored.
    expires: 2030-06-30
  - check: ram-challenge/census/processes
    reason: CPU affinity and an empty list of groups are not restored.
    expires: 2030-06-30
  - check: ram-challenge/census/network
    reason: runc leaves the loopback interface down.
    expires: 2030-06-30
  - check: snapshot-cycles/census/files
    reason: Extended attributes, ACLs and socket files on a tmpfs are not restored.
    expires: 2030-06-30
  - check: snapshot-cycles/census/processes
    reason: CPU affinity and an empty list of groups are not restored.
    expires: 2030-06-30
  - check: snapshot-cycles/census/network
    reason: runc leaves the loopback interface down.
    expires: 2030-06-30
