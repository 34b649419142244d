self-hosted-runner:
  labels: [kvm]
