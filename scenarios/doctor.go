package scenarios

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/wakeproof/wakeproof/scenarios/runner"

	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/kvm"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Finding is one thing that runs need of the host. If it is not ready, Detail has the fix.
type Finding struct {
	Subject string
	Ready   bool
	Detail  string
}

func finding(subject, detail string, err error) Finding {
	if refusal, ok := errors.AsType[*providers.Error](err); ok {
		detail = refusal.Message
	} else if err != nil {
		detail = err.Error()
	}
	return Finding{Subject: subject, Ready: err == nil, Detail: detail}
}

func fix(err error, advice string) error {
	if err != nil {
		return fmt.Errorf("%w. %s", err, advice)
	}
	return nil
}

// Diagnose looks at the host and prepares each target. It reports whether any could be qualified.
func Diagnose(ctx context.Context, workDir string, targets []target.Target) (findings []Finding, ready bool, err error) {
	run, err := workdir.Open(workDir)
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, run.Close(ctx)) }()

	host := audit.DescribeHost(run.Dir)
	qemu, noQEMU := exec.LookPath("qemu-system-x86_64")
	database, noDatabase := postgres.BinDir()
	node, noNode := exec.LookPath("node")
	findings = []Finding{
		finding("work directory", fmt.Sprintf("%s, %d GiB free", host.FileSystem, host.FreeDisk>>30), runner.CheckWorkDir(run.Dir, host)),
		finding("KVM", "it ran a guest", fix(kvm.Check(), "For KVM on an emulated CPU, run commands under `wakeproof lab --`")),
		finding("lab", qemu, fix(noQEMU, "Install qemu-system-x86")),
		finding("PostgreSQL", database, fix(noDatabase, "The control plane's scenarios need it: install postgresql")),
		finding("Node.js", node, fix(noNode, "v8-counter needs it: install nodejs")),
	}
	for _, t := range targets {
		detail, err := diagnoseTarget(ctx, run, host, t)
		findings, ready = append(findings, finding("target "+t.Name, detail, err)), ready || err == nil
	}
	return findings, ready, nil
}

func diagnoseTarget(ctx context.Context, run *workdir.Run, host audit.Host, t target.Target) (string, error) {
	if err := runner.RoomFor(host, t.Memory, 2); err != nil {
		return "", err
	}
	resolved, err := prepare.Resolve(ctx, t)
	if err != nil {
		return "", err
	}
	r, err := install.Open(ctx, resolved, run, prepare.Options{MayEmulate: true})
	if r != nil {
		defer r.Close()
	}
	if err != nil {
		return "", err
	}
	d := r.Description
	if missing := t.Missing(d.Capabilities); len(missing) > 0 {
		return "", fmt.Errorf("%s %s lacks the expected capability %s", d.RuntimeName, d.RuntimeVersion, missing[0])
	}
	detail := fmt.Sprintf("%s; virtualization: %s", strings.TrimSpace(d.RuntimeName+" "+d.RuntimeVersion), d.Virtualization)
	if t.Accel == providers.AccelAuto && d.Virtualization == providers.VirtualizationEmulated {
		detail += "; anything but the quick profile needs --set accel=tcg or the lab"
	}
	return detail, nil
}
