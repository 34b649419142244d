package qemu

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/providers"
)

// launcherName is the name under which this executable becomes QEMU.
const launcherName = "wakeproof-qemu-launcher"

// A mapped capture reads QEMU's memory from a helper that is not its ancestor. Under the Yama
// security module only the process itself can allow that, and the permission survives exec. It opens
// nothing new: the user's other processes can already dump memory through the monitor.
func init() {
	if len(os.Args) < 2 || os.Args[0] != launcherName {
		return
	}
	_ = unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0) // EINVAL without Yama.
	err := unix.Exec(os.Args[1], os.Args[1:], os.Environ())
	fmt.Fprintf(os.Stderr, "starting %s: %v\n", os.Args[1], err)
	os.Exit(127)
}

// checkMemoryReadable refuses a host whose Yama setting no process can relax.
func checkMemoryReadable() error {
	data, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	if scope := strings.TrimSpace(string(data)); scope == "3" || scope == "2" && os.Geteuid() != 0 {
		return providers.Errorf(providers.ErrHost, "kernel.yama.ptrace_scope is %s, so QEMU's memory cannot be read; use snapshot=stream", scope)
	}
	return nil
}
