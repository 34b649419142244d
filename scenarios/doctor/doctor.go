// Package doctor tries each thing that runs need of this host, by doing it once. It works in a
// run's directory, which it removes.
package doctor

import (
	"context"
	"errors"
	"fmt"

	"github.com/wakeproof/wakeproof/fixtures/faults/smalldisk"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/lab"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/daemon"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Finding is one thing that runs need of the host. If it is not ready, Detail has the fix.
type Finding struct {
	Subject string
	// NeededBy is the smallest profile that needs it.
	NeededBy runner.ProfileName
	Ready    bool
	Detail   string
}

func finding(subject string, neededBy runner.ProfileName, detail string, err error, advice string) Finding {
	if refusal, ok := errors.AsType[*providers.Error](err); ok {
		detail = refusal.Message
	} else if err != nil {
		detail = err.Error()
	}
	if err != nil && advice != "" {
		detail += ". " + advice
	}
	return Finding{Subject: subject, NeededBy: neededBy, Ready: err == nil, Detail: detail}
}

// Diagnose boots a guest of each target, and tries the host. It reports whether any target could be qualified.
func Diagnose(ctx context.Context, workDir string, targets []target.Target) (findings []Finding, ready bool, err error) {
	run, err := workdir.Open(workDir)
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()
	ctx = daemon.Marked(ctx, run.Marker())

	// First, or it would be given a copy of all that the targets take from the cache.
	labErr := tryLab(ctx, run)
	nodeErr := errors.New("it was not tried, since no target is ready")
	for _, t := range targets {
		detail, err := tryGuest(ctx, run, t)
		findings = append(findings, finding("target "+t.Name, runner.Quick, detail, err, ""))
		if err == nil && !ready {
			ready, nodeErr = true, tryNode(ctx, run, t)
		}
	}
	host := audit.DescribeHost(run.Dir)
	return append(findings,
		finding("work directory", runner.Quick, fmt.Sprintf("%s, %d GiB free", host.FileSystem, host.FreeDisk>>30), runner.CheckWorkDir(run.Dir, host), ""),
		finding("KVM", runner.Release, "it ran a guest", kvm.Check(), "For KVM on an emulated CPU, run commands under `wakeproof lab --`"),
		finding("PostgreSQL", runner.Quick, "a server started", tryPostgreSQL(ctx, run), "The control plane's scenarios need the package postgresql, or --database"),
		finding("Node.js", runner.Release, "it ran in a guest", nodeErr, "v8-counter needs the package nodejs"),
		finding("small disk", runner.Release, "one was mounted", trySmallDisk(run), "capture-faults needs it"),
		finding("lab", runner.Nightly, "it booted, and has KVM", labErr, "host-power-loss needs it"),
	), ready, context.Cause(ctx)
}

func tryPostgreSQL(ctx context.Context, run *workdir.Run) error {
	dir, err := run.TempDir("postgres")
	if err != nil {
		return err
	}
	server, err := postgres.Start(ctx, postgres.Options{Source: postgres.Private, Dir: dir})
	if err != nil {
		return err
	}
	return server.Close()
}

func trySmallDisk(run *workdir.Run) error {
	dir, err := run.TempDir("disk")
	if err != nil {
		return err
	}
	disk, err := smalldisk.Mount(dir, 1<<20)
	if err != nil {
		return err
	}
	defer disk.Close()
	return disk.Leave(2 << 20)
}

func tryLab(ctx context.Context, run *workdir.Run) error {
	machine, err := lab.OpenVictim(ctx, func() (lab.Options, error) {
		self, err := cache.Self()
		return lab.Options{Wakeproof: self, Dir: run.Dir}, err
	})
	if err != nil {
		return err
	}
	_, err = lab.Shell(ctx, machine, "ls /dev/kvm")
	return errors.Join(err, machine.Close())
}
