// Package kvm finds out whether this host's KVM runs guests. It makes one tiny virtual machine.
package kvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Check says why ordinary Linux guests will not run on this host's KVM, or returns nil.
func Check() error {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	cpus, err := fs.CPUInfo()
	if err != nil {
		return err
	}
	// Without them /dev/kvm may still open and make VMs, as under PVM, but stock kernels die in early boot.
	if len(cpus) == 0 || !slices.Contains(cpus[0].Flags, "vmx") && !slices.Contains(cpus[0].Flags, "svm") {
		return errors.New("KVM cannot run guests here: the CPU has no vmx or svm flag")
	}
	if err := runTinyGuest(); err != nil {
		return fmt.Errorf("KVM cannot run guests here: %w", err)
	}
	return nil
}

// From the kernel's Documentation/virt/kvm/api.rst and linux/kvm.h.
const (
	kvmCreateVM            = 0xae01
	kvmCreateVCPU          = 0xae41
	kvmSetUserMemoryRegion = 0x4020ae46
	kvmSetTSSAddress       = 0xae47
	kvmRun                 = 0xae80
	kvmExitHalt            = 5
)

// runTinyGuest has a virtual CPU execute the instruction HLT at the reset vector.
func runTinyGuest() error {
	runtime.LockOSThread() // A virtual CPU belongs to one thread.
	defer runtime.UnlockOSThread()
	kvm, err := os.OpenFile("/dev/kvm", os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer kvm.Close()
	vm, err := ioctl(int(kvm.Fd()), kvmCreateVM, 0)
	if err != nil {
		return fmt.Errorf("creating a VM: %w", err)
	}
	defer unix.Close(vm)

	const page = 4096
	memory, err := unix.Mmap(-1, 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(memory) }()
	memory[page-16] = 0xf4
	region := struct {
		slot, flags        uint32
		guest, bytes, host uint64
	}{guest: 1<<32 - page, bytes: page, host: uint64(uintptr(unsafe.Pointer(&memory[0])))}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(vm), kvmSetUserMemoryRegion, uintptr(unsafe.Pointer(&region))); errno != 0 {
		return fmt.Errorf("giving a VM memory: %w", errno)
	}
	if _, err := ioctl(vm, kvmSetTSSAddress, 0xfffbd000); err != nil {
		return fmt.Errorf("setting a VM up: %w", err)
	}

	cpu, err := ioctl(vm, kvmCreateVCPU, 0)
	if err != nil {
		return fmt.Errorf("creating a virtual CPU: %w", err)
	}
	defer unix.Close(cpu)
	state, err := unix.Mmap(cpu, 0, page, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Munmap(state) }()
	if _, err := ioctl(cpu, kvmRun, 0); err != nil {
		return fmt.Errorf("running a virtual CPU: %w", err)
	}
	if reason := binary.NativeEndian.Uint32(state[8:]); reason != kvmExitHalt {
		return fmt.Errorf("a guest of one instruction stopped with exit reason %d", reason)
	}
	return nil
}

func ioctl(fd int, request, arg uintptr) (int, error) {
	for {
		result, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, arg)
		if errno == 0 {
			return int(result), nil
		} else if errno != unix.EINTR {
			return 0, errno
		}
	}
}
