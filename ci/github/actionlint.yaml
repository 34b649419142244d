self-hosted-runner:
  labels: [kvm, handover-a, handover-b]
