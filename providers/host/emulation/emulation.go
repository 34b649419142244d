// Package emulation tells a process whether it runs in the lab. It reads CPUID and one file.
package emulation

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// CommandFile exists only in the lab. It holds Command's answer, as JSON.
const CommandFile = "/.wakeproof-lab/command.json"

// InLab reports whether this host is the lab.
func InLab() bool {
	_, err := os.Stat(CommandFile)
	return err == nil
}

// CPU reports whether this host's CPU is QEMU's emulation, in the lab or anywhere else. KVM
// on such a CPU is not the hardware's. No setting or file can turn the answer into a no.
func CPU() bool {
	return cpuid.CPU.HypervisorVendorString == "TCGTCGTCGTCG" || strings.HasPrefix(cpuid.CPU.BrandName, "QEMU TCG") || InLab()
}

// Command returns the words with which the user would run a wakeproof command on this host.
func Command() []string {
	var words []string
	if data, err := os.ReadFile(CommandFile); err != nil || json.Unmarshal(data, &words) != nil || len(words) == 0 {
		return []string{"wakeproof"}
	}
	return words
}
