package qemu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
)

// option makes a path safe inside a QEMU option list, where a comma is written twice.
func option(path string) string { return strings.ReplaceAll(path, ",", ",,") }

// args describes the virtual hardware, which must be the same at boot and at every restore.
// memoryFile, if set, is mapped copy-on-write as the guest's RAM.
func (b *Backend) args(m machine, workspaceDisk, memoryFile string) []string {
	memory := "memory-backend-ram"
	if memoryFile != "" {
		// Unless it is aligned, the huge pages in which the file is cached are mapped as small ones.
		memory = "memory-backend-file,align=2M,mem-path=" + option(memoryFile)
	}
	args := []string{
		"-name", m.Name(), "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
		"-accel", string(b.config.Accel), "-smp", fmt.Sprint(m.Spec.CPUs),
		"-machine", "microvm,memory-backend=ram,rtc=on,suppress-vmdesc=on", "-m", fmt.Sprint(m.Spec.MemoryMiB),
		// Builds differ in their default. SeaBIOS keeps its ACPI tables at the top of RAM, where QEMU
		// then loads an ELF kernel's initramfs. A stream also restores only on firmware of the same size.
		"-bios", "qboot.rom",
		"-object", fmt.Sprintf("%s,id=ram,size=%dM,share=off,dump=off,merge=off", memory, m.Spec.MemoryMiB),
		// Device state that is saved without RAM has no configuration section.
		"-global", "migration.send-configuration=off",
		"-chardev", "file,id=console,append=on,path=" + option(m.console()), "-serial", "chardev:console",
		"-drive", "id=root,if=none,format=raw,readonly=on,file=" + option(m.Spec.Image.Disk),
		"-device", "virtio-blk-device,drive=root",
		// With auto-read-only, QEMU reopens the file by name at a migration, and adoption renames it.
		"-drive", "id=workspace,if=none,format=raw,auto-read-only=off,discard=unmap,werror=report,file=" + option(workspaceDisk),
		"-device", "virtio-blk-device,drive=workspace",
		"-device", fmt.Sprintf("virtio-serial-device,max_ports=%d", port.Count+1), // Port 0 is reserved.
	}
	args = append(args, m.networkArgs()...)
	for i, name := range sockets() {
		args = append(args, "-chardev", fmt.Sprintf("socket,id=%s,fd=%d,server=on,wait=off", name, 3+i))
	}
	for i := range port.Count {
		args = append(args, "-device", fmt.Sprintf("virtserialport,chardev=%s,nr=%d", portSocket(i), i+1))
	}
	return append(args, "-mon", "chardev="+controlSocket+",mode=control", "-mon", "chardev="+statusSocket+",mode=control")
}

// skippedInitcalls test the kernel, prepare for tracing it, or serve FIPS mode, and nothing else builds on them.
// A kernel ignores a name that it does not have.
var skippedInitcalls = []string{
	"ftrace_check_for_weak_functions", "trace_eval_init", "tracer_init_tracefs", "slab_sysfs_init",
	"crypto_kdf108_init", "blake2s_mod_init", "jent_mod_init",
}

func (b *Backend) bootArgs(m machine) ([]string, error) {
	cmdline := "console=ttyS0 quiet panic=-1 reboot=t pci=off random.trust_cpu=on" + m.networkSetting()
	if b.config.Accel == providers.AccelTCG {
		// An emulated guest reads the host's TSC, but cannot calibrate it against emulated timers
		// on a busy host, and then hangs.
		khz, err := HostTSCkHz()
		if err != nil {
			return nil, providers.Errorf(providers.ErrHost, "reading the host's TSC frequency: %v", err)
		}
		cmdline += fmt.Sprintf(" tsc_early_khz=%d tsc=reliable no_timer_check", khz)
		// This spares it work that only real CPUs need, and "fast" string copies, which are emulated a byte at a time.
		cmdline += " mitigations=off no5lvl clearcpuid=erms,fsrm cryptomgr.notests initcall_blacklist=" + strings.Join(skippedInitcalls, ",")
	}
	cpu, err := b.cpuArgs(m, b.newCPU())
	return slices.Concat(b.args(m, m.workspace(), ""), cpu, []string{"-kernel", b.config.Firmware, "-initrd", m.Spec.Image.Initrd, "-append", cmdline}), err
}

// HostTSCkHz relies on x86 Linux reporting twice the TSC's MHz as BogoMIPS; "cpu MHz" varies with load.
func HostTSCkHz() (int, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	cpus, err := fs.CPUInfo()
	if err != nil || len(cpus) == 0 || cpus[0].BogoMips == 0 {
		return 0, errors.Join(err, errors.New("/proc/cpuinfo shows no BogoMIPS"))
	}
	return int(cpus[0].BogoMips * 500), nil
}
