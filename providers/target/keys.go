package target

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/wakeproof/wakeproof/providers"
	commandprovider "github.com/wakeproof/wakeproof/providers/backends/command"
)

const (
	qemu         = providers.KindQEMU
	microsandbox = providers.KindMicrosandbox
	docker       = providers.KindDocker
	command      = providers.KindCommand
)

// key ties a key of the file to its field.
type key struct {
	name string
	read func(value) error
	// show adds the key's effective settings under the given dotted name.
	show func(name string, settings map[string]string)
	// providers is empty for a key that all of them have.
	providers []providers.Kind
}

func (k key) of(kinds ...providers.Kind) key {
	k.providers = kinds
	return k
}

func (k key) serves(kind providers.Kind) bool {
	return len(k.providers) == 0 || slices.Contains(k.providers, kind)
}

func field[T any](name string, to *T, read func(value) (T, error)) key {
	return key{
		name: name,
		read: func(v value) (err error) {
			*to, err = read(v)
			return err
		},
		show: func(name string, settings map[string]string) {
			if text := fmt.Sprint(*to); text != "" {
				settings[name] = text
			}
		},
	}
}

func section(name string, keys ...key) key {
	return key{
		name: name,
		read: func(v value) error {
			return v.each(foldKey, func(entry value) error {
				k, err := find(keys, entry)
				if err != nil {
					return err
				}
				return k.read(entry)
			})
		},
		show: func(name string, settings map[string]string) {
			for _, k := range keys {
				k.show(name+"."+k.name, settings)
			}
		},
	}
}

func find(keys []key, v value) (key, error) {
	names := make([]string, len(keys))
	for i, k := range keys {
		if k.name == v.name {
			return k, nil
		}
		names[i] = k.name
	}
	return key{}, v.errorf("unknown key; the keys here are %s", join(names))
}

var readProvider = oneOf(qemu, microsandbox, docker, command)

// keys is the file format.
func (t *Target) keys() []key {
	w, pins, c := &t.Workload, &t.SHA256, &t.Commands
	script := func(name string, to *string) key { return field(name, to, value.script) }
	pin := func(name string, to *string) key { return field(name, to, value.hash) }
	return []key{
		// chooseProvider has read it already.
		field("provider", &t.Provider, func(value) (providers.Kind, error) { return t.Provider, nil }),
		field("helper", &t.Helper, value.path),
		field("memory", &t.Memory, value.size),
		field("cpus", &t.CPUs, value.cpus),
		field("challenge", &t.Challenge, value.size),
		field("image", &t.Image, value.path),
		{name: "env", read: t.readEnv, show: t.showEnv},
		section("workload", script("init", &w.Init), script("start", &w.Start), script("turn", &w.Turn), script("verify", &w.Verify)),
		section("sha256", pin("helper", &pins.Helper), pin("runtime", &pins.Runtime), pin("firmware", &pins.Firmware),
			pin("image", &pins.Image), pin("package", &pins.Package)),
		field("timeout", &t.Timeout, value.duration),
		{name: "expect", read: t.readExpect, show: t.showExpect},
		{name: "budgets", read: t.readBudgets, show: t.showBudgets},
		{name: "waivers", read: t.readWaivers, show: t.showWaivers},
		field("runtime", &t.Runtime, t.readRuntime).of(qemu, microsandbox, docker),
		field("firmware", &t.Firmware, value.path).of(qemu, microsandbox),
		field("accel", &t.Accel, oneOf(providers.AccelAuto, providers.AccelKVM, providers.AccelTCG)).of(qemu),
		field("snapshot", &t.Snapshot, oneOf(providers.SnapshotMapped, providers.SnapshotStream)).of(qemu),
		field("integrity", &t.Integrity, value.boolean).of(microsandbox),
		field("restore", &t.Restore, oneOf(providers.RestoreEager, providers.RestoreForked)).of(microsandbox),
		section("commands", script("create", &c.Create), script("exec", &c.Exec), script("status", &c.Status),
			script("suspend", &c.Suspend), script("resume", &c.Resume), script("kill", &c.Kill), script("verify", &c.Verify),
			script("thaw", &c.Thaw), script("delete-snapshot", &c.DeleteSnapshot), script("pids", &c.PIDs),
			script("artifacts", &c.Artifacts), script("version", &c.Version)).of(command),
		field("retention", &t.Retention, oneOf(providers.RetainSnapshot, providers.RetainMemory)).of(command),
		field("workspace", &t.Workspace, oneOf(providers.MountDirectory, providers.MountNone)).of(command),
		field("clones", &t.Clones, value.boolean).of(command),
		field("virtualization", &t.Virtualization, oneOf(providers.VirtualizationKVM, providers.VirtualizationEmulated, providers.VirtualizationNone)).of(command),
	}
}

const oneProvider = "a deployment has exactly one provider, so provider maps and per-engine placement are refused; write one line such as `provider: qemu`"

// chooseProvider comes first, because the provider decides the defaults and which keys exist.
func (t *Target) chooseProvider(given []value) (err error) {
	for _, v := range given {
		switch {
		case v.name == "providers", v.name == "engines", v.name == "placement",
			v.name == "provider" && (v.node.Kind != yaml.ScalarNode || strings.Contains(v.node.Value, ",")):
			return v.errorf(oneProvider)
		case v.name == "provider":
			if t.Provider, err = readProvider(v); err != nil {
				return err
			}
		default:
			if _, err := find(t.keys(), v); err != nil {
				return err
			}
		}
	}
	if t.Provider == "" {
		return fmt.Errorf("%s: the key \"provider\" is missing; it is one of qemu, microsandbox, docker, command", t.source)
	}
	return nil
}

func (t *Target) setDefaults() {
	t.Memory, t.CPUs, t.Challenge = 256*MiB, 1, 64*MiB
	// An operation that takes 7 s in the lab takes many times that when the host is busy too.
	t.Timeout = 3 * time.Minute
	t.Expect = []Capability{Suspension}
	switch t.Provider {
	case qemu:
		t.Accel, t.Snapshot = providers.AccelAuto, providers.SnapshotMapped
	case microsandbox:
		t.Runtime, t.Integrity, t.Restore = DefaultRelease, true, providers.RestoreEager
	case docker:
		t.Expect = nil
	case command:
		t.Retention = providers.RetainSnapshot
	}
}

func (t *Target) apply(v value) error {
	k, err := find(t.keys(), v)
	if err != nil {
		return err
	}
	if !k.serves(t.Provider) {
		return v.errorf("it is a setting of %s, and this target's provider is %s", join(k.providers), t.Provider)
	}
	return k.read(v)
}

// check refuses settings that cannot hold together.
func (t *Target) check() error {
	// The guest's kernel, its page tables and our own programs need the rest.
	if room := t.Memory - 96*MiB - t.Memory/16; t.Challenge > room {
		enough := ((t.Challenge+96*MiB)*16/15 + MiB) / MiB * MiB
		return fmt.Errorf("a challenge of %s does not fit in a guest with %s of memory: raise memory to at least %s, or lower challenge",
			t.Challenge, t.Memory, enough)
	}
	if t.SHA256.Package != "" && t.Release() == "" {
		return errors.New("sha256.package pins a fetched microsandbox release, and this target fetches none")
	}
	// Another party's helper makes its own calls, and needs no commands.
	if t.Provider != command || t.Helper != "" && t.Commands == (providers.Commands{}) {
		return nil
	}
	return commandprovider.Validate(t.Config())
}
