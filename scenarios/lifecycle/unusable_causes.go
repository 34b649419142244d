package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/faults/damage"
	"github.com/wakeproof/wakeproof/fixtures/faults/interposer"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// spoiler is one reason for which a snapshot cannot be used.
type spoiler struct {
	name string
	// damage is done to the snapshot's files, or else fault to the request.
	damage *damage.Kind
	fault  interposer.Fault
	// needsIntegrity says that only a helper that verifies content can know before it dispatches.
	needsIntegrity bool
}

var otherImage = interposer.Alter("other-image", func(req *providers.Request) { req.Spec.Image.Digest = fmt.Sprintf("%064x", 1) })

func (u *spoiledSandbox) causes() []spoiler {
	return []spoiler{
		{name: "missing", damage: &damage.Missing},
		{name: "damaged", damage: &damage.FlippedBit, needsIntegrity: true},
		{name: "foreign", damage: &damage.Swapped, needsIntegrity: true},
		{name: "format", damage: &damage.UnknownVersion},
		{name: "resources", fault: interposer.Alter("other-size", func(req *providers.Request) { req.Spec.MemoryMiB += 64 })},
		{name: "workspace", fault: interposer.Alter("other-workspace", func(req *providers.Request) { req.Allocation.WorkspaceDir = u.spares })},
		{name: "image", fault: otherImage},
	}
}

// prepareFor says if a cause does not apply. It makes the other snapshot that a swap needs, when this cause runs alone.
func (u *spoiledSandbox) prepareFor(ctx context.Context, r *runner.Result, s spoiler) (err error) {
	switch {
	case s.name == "workspace" && u.ControlPlane.Install.Description.Capabilities.Workspace == providers.WorkspaceNone:
		return runner.NotApplicable("the helper keeps no workspace outside the compute")
	case s.damage == nil:
		return nil
	case u.ControlPlane.RetainsMemory() != nil:
		return u.ControlPlane.RetainsMemory()
	case s.damage == &damage.UnknownVersion:
		return u.ControlPlane.Lacks(target.FormatVersion)
	case s.damage != &damage.Swapped || u.other != nil:
		return nil
	}
	if err := u.Suspend(ctx); err != nil {
		return err
	}
	if u.other, err = u.survey(ctx, r); err != nil {
		return err
	}
	return u.reboot(ctx)
}

func (u *spoiledSandbox) survey(ctx context.Context, r *runner.Result) ([]*damage.Artifact, error) {
	dir, err := os.MkdirTemp(u.spares, "")
	if err != nil {
		return nil, runner.Host.Own(err)
	}
	artifacts, err := damage.Survey(ctx, u.Snapshot.Paths, sandbox.Markers(u.Challenge, r.Rand), dir, r.Rand)
	if err != nil || len(artifacts) == 0 {
		return nil, runner.Undecidedf(runner.Wakeproof, "no file to damage was found in %q: %v", u.Snapshot.Paths, err)
	}
	return artifacts, nil
}

func (u *spoiledSandbox) spoil(ctx context.Context, r *runner.Result, s spoiler) (err error) {
	if s.damage == nil {
		return nil
	}
	if s.damage == &damage.Missing && len(u.Snapshot.Paths) > 0 {
		for _, path := range u.Snapshot.Paths {
			err = errors.Join(err, remove.Tree(path))
		}
	} else {
		artifacts, surveyErr := u.survey(ctx, r)
		if surveyErr != nil {
			return surveyErr
		}
		with := damage.Materials{Other: u.other, Version: u.ControlPlane.Install.Description.Capabilities.FormatVersion}
		u.other = artifacts
		victims := slices.DeleteFunc(slices.Clone(artifacts), func(a *damage.Artifact) bool { return !s.damage.AppliesTo(a, with) })
		if len(victims) == 0 {
			return runner.Undecidedf(runner.Wakeproof, "the snapshot has no file that can be made %s", s.damage.Name)
		}
		if s.damage == &damage.FlippedBit {
			victims = victims[:1] // The one with the guest's memory, which is the hardest to check.
		}
		for _, a := range victims {
			err = errors.Join(err, s.damage.Apply(ctx, a, with))
		}
	}
	if err != nil {
		return runner.Host.Own(err)
	}
	return nil
}
