# A QEMU microVM: on KVM where that works, and otherwise emulated.
provider: qemu
