// Package command drives any runtime that has a command line, through the shell scripts of a
// target file. It adds no checksums: the runtime is what is being judged. It touches the
// allocation's directories; all else is done by the scripts.
package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// Backend implements helper.Backend and helper.Checkpointer.
type Backend struct {
	config providers.Config
}

// New returns the backend for a configuration that Validate accepts.
func New(config providers.Config) (*Backend, error) {
	if err := Validate(config); err != nil {
		return nil, providers.Errorf(providers.ErrBadRequest, "%v", err)
	}
	return &Backend{config: config}, nil
}

// Validate says what a set of commands lacks.
func Validate(config providers.Config) error {
	c, version := config.Commands, config.FormatVersion
	for _, s := range []script{{"create", c.Create}, {"exec", c.Exec}, {"status", c.Status}, {"kill", c.Kill}} {
		if strings.TrimSpace(s.text) == "" {
			return fmt.Errorf("commands has no %s entry; create, exec, status and kill are required", s.name)
		}
	}
	switch {
	case (c.Suspend == "") != (c.Resume == ""):
		return errors.New("commands must have both suspend and resume, or neither")
	case config.Clones && (c.Suspend == "" || config.Retention == providers.RetainMemory):
		return errors.New("clones needs suspend and resume commands that keep a snapshot")
	case version != (providers.VersionField{}) && (c.Suspend == "" || config.Retention == providers.RetainMemory):
		return errors.New("format-version needs suspend and resume commands that keep a snapshot")
	case (version.File == "") != (version.Key == "") || strings.Contains(version.File, "/"):
		return errors.New("format-version needs both file, the name of a JSON file in the snapshot without its directory, and key")
	case config.Workspace != "" && config.Workspace != providers.MountDirectory && config.Workspace != providers.MountNone:
		return fmt.Errorf("workspace is %q; it must be directory or none", config.Workspace)
	}
	return cmp.Or(checkRuntimeIsUsed(config), checkNetwork(config))
}

// Describe implements helper.Backend. A version script that fails says that the host lacks the runtime.
func (b *Backend) Describe(ctx context.Context) (providers.Description, error) {
	c := b.config.Commands
	d := providers.Description{RuntimeName: "command", RuntimeVersion: "unknown", Virtualization: cmp.Or(b.config.Virtualization, providers.VirtualizationNone)}
	if c.Version != "" {
		out, err := b.run(ctx, script{"version", c.Version}, nil)
		if err != nil {
			return d, providers.Errorf(providers.ErrHost, "%s", err.Error())
		}
		d.RuntimeVersion, _, _ = strings.Cut(strings.TrimSpace(out), "\n")
		// As in "runsc version 1.2" or "msb 0.7.2".
		if name, version, ok := strings.Cut(d.RuntimeVersion, " "); ok && unicode.IsLetter(rune(name[0])) {
			d.RuntimeName, d.RuntimeVersion = name, strings.TrimPrefix(version, "version ")
		}
	}
	if b.config.Workspace == providers.MountDirectory || b.config.Workspace == "" && strings.Contains(c.Create, "WP_WORKSPACE") {
		d.Capabilities.Workspace = providers.WorkspaceDirectory
	}
	d.Capabilities.Network = b.networkSupport()
	if c.Suspend != "" {
		d.Capabilities.Suspension = true
		d.Capabilities.Retention = providers.RetainSnapshot
		if b.keepsMemory() {
			d.Capabilities.Retention = providers.RetainMemory
		}
		d.Capabilities.CaptureEndsSource = b.thawScript().text == ""
		d.Capabilities.Clones = b.config.Clones
		if b.config.FormatVersion.File != "" {
			d.Capabilities.FormatVersion = &b.config.FormatVersion
		}
	}
	return d, nil
}

func (b *Backend) keepsMemory() bool { return b.config.Retention == providers.RetainMemory }

// Boot implements helper.Backend.
func (b *Backend) Boot(ctx context.Context, c helper.Ref) error {
	if err := setPhase(c, phaseStarted); err != nil {
		return err
	}
	if _, err := b.runFor(ctx, script{"create", b.config.Commands.Create}, c, "", providers.GuestBinary, "agent"); err != nil {
		return err
	}
	return b.await(ctx, c, guestjob.SaveEnv(c.Spec.Env))
}

// Inspect implements helper.Backend.
func (b *Backend) Inspect(ctx context.Context, c helper.Ref) (providers.Compute, error) {
	absent := providers.Compute{Generation: c.Generation, State: providers.StateAbsent}
	phase, err := phaseOf(c)
	if err != nil || phase == phaseGone || phase == phaseEnded {
		return absent, err
	}
	compute := providers.Compute{Generation: c.Generation, State: providers.StatePaused}
	if phase != phaseFrozen {
		if running, err := b.running(ctx, c); !running {
			return absent, err
		}
		compute.State = providers.StateRunning
	}
	compute.PIDs, err = b.pids(ctx, c)
	return compute, err
}

// Remove implements helper.Backend.
func (b *Backend) Remove(ctx context.Context, c helper.Ref) error {
	if phase, err := phaseOf(c); err != nil || phase == phaseGone {
		return err
	}
	if _, err := b.runFor(ctx, script{"kill", b.config.Commands.Kill}, c, ""); err != nil {
		return err
	}
	err := poll(ctx, func() (bool, error) {
		running, err := b.running(ctx, c)
		return !running, err
	})
	if err != nil {
		return fmt.Errorf("kill succeeded, but status does not confirm that %s is gone: %w", c.Name(), err)
	}
	if err := b.stopNetwork(ctx, c); err != nil {
		return err
	}
	return setPhase(c, phaseGone)
}

func (b *Backend) running(ctx context.Context, c helper.Ref) (bool, error) {
	_, err := b.runFor(ctx, script{"status", b.config.Commands.Status}, c, "")
	if saidNo(err) {
		return false, nil
	}
	return err == nil, err
}

func (b *Backend) pids(ctx context.Context, c helper.Ref) ([]int, error) {
	var pids []int
	if b.config.Commands.PIDs == "" {
		family, err := proc.Family(b.marker(c))
		for _, id := range family {
			pids = append(pids, id.PID)
		}
		return pids, err
	}
	out, err := b.runFor(ctx, script{"pids", b.config.Commands.PIDs}, c, "")
	if err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(out) {
		pid, err := strconv.Atoi(word)
		if err != nil || pid <= 1 || pid == os.Getpid() {
			return nil, fmt.Errorf("the pids command printed %q, which is not the PID of a sandbox", word)
		}
		pids = append(pids, pid)
	}
	return pids, nil
}
