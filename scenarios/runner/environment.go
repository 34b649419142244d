package runner

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/emulation"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

func newReport(opts Options) *reports.Report {
	settings := map[string]string{}
	if opts.Target.Provider != "" {
		settings = opts.Target.Settings()
	}
	maps.Copy(settings, opts.Settings)
	if opts.Profile.Cycles > 0 {
		settings["cycles"] = fmt.Sprint(opts.Profile.Cycles)
	}
	if len(opts.Scenarios) > 0 {
		settings["scenarios"] = strings.Join(opts.Scenarios, ",")
	}
	if opts.Check != "" {
		settings["check"] = opts.Check
	}
	if opts.Repeat > 1 {
		settings["repeat"] = fmt.Sprint(opts.Repeat)
	}
	report := &reports.Report{
		Command: opts.Command, StartedAt: time.Now(),
		Environment: reports.Environment{
			Target: opts.Target.Name, Provider: string(opts.Target.Provider), Virtualization: reports.NoVirtualization,
			Seed: opts.Seed, Profile: string(opts.Profile.Name), Settings: settings,
		},
	}
	if opts.Shard.Count > 0 {
		report.Shard = &opts.Shard
		if len(opts.Target.Env) > 0 {
			settings["env"] = envDigest(opts.Target.Env)
		}
	}
	return report
}

// envDigest lets a merge tell shards with different values apart. The values may be secret, so it is
// slow to compute, and too short to confirm a guess.
func envDigest(env map[string]string) string {
	sum, _ := pbkdf2.Key(sha256.New, fmt.Sprintf("%q", env), []byte("wakeproof shard env"), 600_000, 3) // The length is valid.
	return fmt.Sprintf("%s digest:%x", target.Withheld, sum)
}

// checkHost records the host, and refuses one that cannot give a fair verdict.
func (r *Runner) checkHost(dir string) error {
	host := audit.DescribeHost(dir)
	r.Report.Environment.Host = reports.Host{
		Name: host.Name, Kernel: host.Kernel, CPU: host.CPU, CPUs: host.CPUs, MemoryBytes: uint64(host.Memory), FileSystem: host.FileSystem,
	}
	r.jobs = cmp.Or(r.Options.Jobs, defaultJobs(host, r.Options.Target))
	if r.Report.Jobs = r.jobs; r.Options.Target.Provider == "" {
		return nil
	}
	return cmp.Or(CheckWorkDir(dir, host), RoomFor(host, r.Options.Target.Memory, 2*r.jobs))
}

// CheckWorkDir refuses a directory in which a snapshot would free no memory.
func CheckWorkDir(dir string, host audit.Host) error {
	if audit.InMemory(dir) {
		return fmt.Errorf("the work directory is on %s, where a snapshot frees no memory; choose a disk with --work-dir", host.FileSystem)
	}
	return nil
}

// describeTarget ties the report to the exact files that are about to be judged.
func (r *Runner) describeTarget(ctx context.Context) error {
	env, d := &r.Report.Environment, r.Install.Description
	switch {
	case d.Virtualization == providers.VirtualizationKVM && emulation.CPU():
		env.Virtualization = reports.KVMOnEmulatedCPU
	case d.Virtualization == providers.VirtualizationKVM:
		env.Virtualization = reports.KVM
	case d.Virtualization == providers.VirtualizationEmulated || emulation.CPU():
		env.Virtualization = reports.Emulated
	}
	if accel := r.Install.Client.Config.Accel; accel != "" {
		env.Settings["accel"] = string(accel)
	}

	self, err := cache.Self()
	if err != nil {
		return err
	}
	sum, err := cache.Fingerprint(ctx, self)
	if err != nil {
		return providers.Errorf(providers.ErrHost, "%v", err)
	}
	r.self = reports.Component{Name: "wakeproof", Version: helper.Version(), SHA256: sum, Path: self}
	r.identifyShard(ctx)

	for _, c := range []target.Capability{target.Suspension, target.Clones, target.Workspace, target.FormatVersion, target.Network} {
		if c.In(d.Capabilities) {
			env.Capabilities = append(env.Capabilities, string(c))
		}
	}
	env.Traits = traitsOf(d.Capabilities.Traits)
	if r.described == nil {
		r.noteLimits(d)
	}
	return r.Identify()
}

func (r *Runner) noteLimits(d providers.Description) {
	switch {
	case !d.Capabilities.Suspension:
		r.Notef("Suspension was not qualified: this target does not support it.")
	case d.Capabilities.Retention == providers.RetainMemory:
		r.Notef("This target keeps a suspended sandbox in memory: nothing is reclaimed, and there is no snapshot to damage.")
	case d.Capabilities.CaptureEndsSource:
		r.Notef("This target's capture ends its source, so a failed capture can lose the sandbox's memory.")
	}
}
