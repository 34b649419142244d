package microsandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Backend implements helper.Backend and helper.Checkpointer.
type Backend struct {
	config providers.Config
	home   Home
	native Native
}

// New returns the backend on the msb command line.
func New(config providers.Config) (*Backend, error) {
	home, err := NewHome(config, "msb")
	if err != nil {
		return nil, err
	}
	return On(CLI{Home: home}, home, config), nil
}

// On returns the backend on other native calls.
func On(native Native, home Home, config providers.Config) *Backend {
	return &Backend{config: config, home: home, native: native}
}

// Describe implements helper.Backend.
func (b *Backend) Describe(ctx context.Context) (providers.Description, error) {
	release, err := b.native.Probe(ctx)
	if err != nil {
		return providers.Description{}, err
	}
	d := providers.Description{
		RuntimeName: release.Name, RuntimeVersion: release.Version, Virtualization: providers.VirtualizationKVM,
		Capabilities: providers.Capabilities{Workspace: providers.WorkspaceDirectory},
		ExtraDirs:    b.home.sandboxDirs(),
	}
	// There are no Clones: both would write to the one workspace, and msb refuses a restore once a
	// file in it has changed.
	if release.FullSnapshots {
		d.Capabilities.Suspension = true
		d.Capabilities.Retention = providers.RetainSnapshot
		d.Capabilities.FormatVersion = &providers.VersionField{File: descriptorFile, Key: "schema"}
	}
	if release.Network {
		d.Capabilities.Network = &providers.NetworkSupport{Host: hostName, Vsock: true}
	}
	return d, nil
}

// marker is in the environment of a machine's host processes.
func marker(c helper.Ref) string { return "WAKEPROOF_MSB_MACHINE=" + c.Name() }

// tempDir takes the temporary directory that a killed machine leaves behind.
func tempDir(c helper.Ref) string { return filepath.Join(c.ScratchDir(), c.Name()) }

func machine(c helper.Ref) (Machine, error) {
	if strings.ContainsAny(c.Allocation.WorkspaceDir, ":,") {
		return Machine{}, fmt.Errorf("msb cannot mount %q, because of the colon or comma in it: choose another work directory", c.Allocation.WorkspaceDir)
	}
	// msb refuses to mount a path that leads through a link.
	workspace, err := filepath.EvalSymlinks(c.Allocation.WorkspaceDir)
	if err != nil {
		return Machine{}, err
	}
	return Machine{
		Name: c.Name(), Image: c.Spec.Image.Tag, MemoryMiB: c.Spec.MemoryMiB, CPUs: c.Spec.CPUs,
		Workspace: workspace, Network: c.Spec.Network, HostEnv: []string{marker(c), "TMPDIR=" + tempDir(c)},
	}, os.MkdirAll(tempDir(c), 0o700)
}

// Boot implements helper.Backend.
func (b *Backend) Boot(ctx context.Context, c helper.Ref) error {
	if err := b.loadImage(ctx, c.Spec.Image); err != nil {
		return err
	}
	m, err := machine(c)
	if err != nil {
		return err
	}
	if err := b.native.Create(ctx, m); err != nil {
		return err
	}
	said := providers.Capped{Limit: maxQuoted}
	if err := b.native.Exec(ctx, m.Name, guestjob.StartAgent(c.Spec.Env), &said, &said); err != nil {
		return fmt.Errorf("starting the agent: %w: %s", err, said.Bytes)
	}
	return nil
}

// Inspect implements helper.Backend.
func (b *Backend) Inspect(ctx context.Context, c helper.Ref) (providers.Compute, error) {
	status, err := b.native.Status(ctx, c.Name())
	if errors.Is(err, ErrNoSandbox) {
		status = "unknown"
	} else if err != nil {
		return providers.Compute{}, err
	}
	processes, err := proc.Marked(marker(c))
	if err != nil {
		return providers.Compute{}, err
	}
	compute := providers.Compute{Generation: c.Generation}
	for _, p := range processes {
		compute.PIDs = append(compute.PIDs, p.PID)
	}
	switch status = strings.ToLower(status); {
	case status == "running":
		compute.State = providers.StateRunning
	case status == "paused":
		compute.State = providers.StatePaused
	case len(processes) == 0:
		compute.State = providers.StateAbsent
	default:
		return compute, fmt.Errorf("to the runtime %s is %s, but its processes %v still run", c.Name(), status, compute.PIDs)
	}
	return compute, nil
}

// Exec implements helper.Backend.
func (b *Backend) Exec(ctx context.Context, c helper.Ref, cmd providers.Command) (providers.Result, error) {
	// `msb exec` boots a sandbox that has crashed, and would pass the new guest off as the old one.
	if processes, err := proc.Marked(marker(c)); err != nil {
		return providers.Result{}, err
	} else if len(processes) == 0 {
		return providers.Result{}, fmt.Errorf("the virtual machine %s has no process", c.Name())
	}
	supervised := guestjob.Supervise(cmd)
	lost := b.native.Exec(ctx, c.Name(), supervised.Command, supervised.Stdout(), supervised)
	result, err := supervised.Result()
	if err := errors.Join(lost, err); err != nil {
		return providers.Result{}, err
	}
	return result, nil
}

// Remove implements helper.Backend.
func (b *Backend) Remove(ctx context.Context, c helper.Ref) error {
	var err error
	switch removed := b.native.Remove(ctx, c.Name()); {
	case removed == nil:
		err = helper.EndLeftovers(ctx, marker(c))
	case errors.Is(removed, ErrNoSandbox): // A launch that was cut short can leave a process, or files, without a record.
		err = proc.KillMarked(ctx, marker(c))
	default:
		err = errors.Join(removed, proc.KillMarked(ctx, marker(c)))
	}
	if err != nil {
		return err
	}
	return errors.Join(remove.Tree(b.home.sandboxDir(c.Name())), remove.Tree(tempDir(c)))
}
