package qemu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/klauspost/cpuid/v2"

	"github.com/wakeproof/wakeproof/providers"
)

// cpuModel is the CPU that guests get: all that the host, or else the emulator, offers.
func (b *Backend) cpuModel() string {
	if b.config.Accel == providers.AccelKVM {
		return "host"
	}
	return "max"
}

// newerEmulatedFeatures are those that QEMU has learnt to emulate since 7.2. A guest that boots
// without them can move to an older QEMU.
var newerEmulatedFeatures = []string{"3dnowprefetch", "cmp-legacy", "fsrm", "rdpid", "rdseed", "sha-ni", "wbnoinvd", "x2apic", "xsaveerptr"}

// neverUsed is an instruction that QEMU 7.2 offers, and that no CPU ever had.
const neverUsed = "pcommit"

// newCPU is the CPU of a guest that boots now.
func (b *Backend) newCPU() guestCPU {
	if b.config.Accel == providers.AccelKVM {
		return guestCPU{}
	}
	return guestCPU{Hidden: newerEmulatedFeatures}
}

// cpuArgs records the CPU for the guest's next capture, and returns the arguments that hide from it
// what was hidden at its boot.
func (b *Backend) cpuArgs(m machine, cpu guestCPU) ([]string, error) {
	model := []string{b.cpuModel()}
	for _, name := range newerEmulatedFeatures {
		if slices.Contains(cpu.Hidden, name) {
			model = append(model, name+"=off")
		}
	}
	return []string{"-cpu", strings.Join(model, ",")}, m.saveCPU(cpu)
}

// cpuFeatures says of each feature that this QEMU knows whether its guests have it here.
func (b *Backend) cpuFeatures(mon *monitor) (map[string]bool, error) {
	type expansion struct {
		Model struct{ Props map[string]json.RawMessage }
	}
	expanded, err := query[expansion](mon, "query-cpu-model-expansion", arguments{"type": "static", "model": arguments{"name": b.cpuModel()}}, nil)
	features := map[string]bool{}
	for name, value := range expanded.Model.Props {
		if word := string(value); word == "true" || word == "false" {
			features[name] = word == "true"
		}
	}
	return features, err
}

// hostCPU changes whenever the features that a guest gets may have. Asking QEMU takes milliseconds,
// which a sandbox that stays on its host is spared.
func hostCPU(mon *monitor) string {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	return fmt.Sprintf("%s; %s; %s; %x", mon.qmp.Version, bytes.TrimSpace(kernel), cpuid.CPU.BrandName, sha256.Sum256(fmt.Append(nil, cpuid.CPU.FeatureSet())))
}

// guestCPU is what a guest was shown, and goes on using.
type guestCPU struct {
	Host     string   `json:"host"`
	Features []string `json:"features"`
	Hidden   []string `json:"hidden,omitempty"`
}

func (m machine) cpuFile() string { return filepath.Join(m.ScratchDir(), "cpu.json") }

func (m machine) saveCPU(cpu guestCPU) error {
	data, err := json.Marshal(cpu)
	return errors.Join(err, os.WriteFile(m.cpuFile(), data, 0o600))
}

// noteCPU returns the features that the guest may be using: all that this host offers and does not hide.
func (b *Backend) noteCPU(m machine, mon *monitor) (cpu guestCPU, err error) {
	if data, err := os.ReadFile(m.cpuFile()); err == nil && json.Unmarshal(data, &cpu) == nil && cpu.Host == hostCPU(mon) {
		return cpu, nil
	}
	features, err := b.cpuFeatures(mon)
	if err != nil {
		return cpu, err
	}
	cpu = guestCPU{Host: hostCPU(mon), Hidden: cpu.Hidden}
	for _, name := range slices.Sorted(maps.Keys(features)) {
		if features[name] && name != neverUsed && !slices.Contains(cpu.Hidden, name) {
			cpu.Features = append(cpu.Features, name)
		}
	}
	return cpu, m.saveCPU(cpu)
}

// checkCPU refuses a snapshot whose guest would crash at its next use of a feature that is gone.
// QEMU itself loads it without complaint. Snapshots of the first release record no features.
func (b *Backend) checkCPU(ctx context.Context, m machine, had guestCPU) error {
	if had.Host == "" {
		return nil
	}
	err := m.withMonitor(ctx, statusSocket, func(mon *monitor) error {
		if had.Host == hostCPU(mon) {
			return nil
		}
		features, err := b.cpuFeatures(mon)
		lost := slices.DeleteFunc(slices.Clone(had.Features), func(name string) bool {
			offered, known := features[name]
			return offered || !known
		})
		if err == nil && len(lost) > 0 {
			return unusable("this host's CPU lacks %s, which the guest has", strings.Join(lost, ", "))
		}
		return err
	})
	if disconnected(err) {
		return nil // QEMU has ended, and the restore will say why.
	}
	return err
}
