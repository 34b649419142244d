# The default release of microsandbox, with full snapshots and recorded integrity. It needs KVM.
provider: microsandbox
