package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/faults/damage"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

var (
	damagedRestore = &runner.Check{
		Name: "restore", Owner: runner.Runtime, Family: true,
		About:   []runner.Stage{runner.Verifying, runner.Deleting},
		Proves:  "A damaged snapshot is refused, definitely and leaving no compute, or restores with everything intact.",
		Hint:    "The runtime does not verify this file before it trusts it; turn on its integrity checks, if it has any.",
		Sources: []string{"https://github.com/firecracker-microvm/firecracker/pull/5480"},
	}
	undamagedControl = &runner.Check{
		Name: "control", Owner: runner.Runtime, Always: true,
		About:  []runner.Stage{runner.Resuming, runner.Verifying},
		Proves: "After all that, an undamaged copy of the same snapshot restores, so the refusals were about the damage.",
		Hint:   "An earlier restore used up or altered the snapshot, or the runtime depends on more than its files' content.",
	}
	damagedDelete = &runner.Check{
		Name: "delete", Owner: runner.Helper, Family: true,
		About:  []runner.Stage{runner.Deleting},
		Proves: "A damaged snapshot can still be deleted.",
		Hint:   "Deleting reads the snapshot first, and gives up when it cannot.",
	}
)

// Damaged breaks each file of a snapshot in each way.
var Damaged = &runner.Scenario{
	Name: "damaged-snapshot", From: runner.Quick, Needs: []target.Capability{target.Suspension},
	Beside: runner.Itself, Takes: runner.Seconds{5, 30, 30},
	Summary: "Each file of a snapshot, broken in each way, never yields a wrong guest",
	Checks:  []*runner.Check{damagedRestore, undamagedControl, damagedDelete},
	Run:     runDamagedSnapshot,
}

func runDamagedSnapshot(ctx context.Context, s *runner.Session) error {
	if err := s.RetainsMemory(); err != nil {
		return err
	}
	b, err := sandbox.New(s)
	if err != nil {
		return err
	}
	b.OmitWorkload()
	spares, err := s.Work.TempDir("spares")
	if err != nil {
		return err
	}
	defer remove.Tree(spares)
	v := victim{Sandbox: b, spares: spares, rng: rand.New(rand.NewPCG(s.Seed("aim"), 0))}
	v.with.Version = s.Install.Description.Capabilities.FormatVersion

	// The first snapshot supplies the files to swap in.
	if err := runner.Sequence(ctx, b.Start, v.capture, v.restoreWhole, b.Consume); err != nil {
		return err
	}
	if err := v.capture(ctx); err != nil {
		return err
	}
	restores, deletes := v.plan(s)
	for _, c := range runner.Stagger(s, restores) {
		damaged := false
		err := s.Case(ctx, damagedRestore, c.name, func(ctx context.Context, r *runner.Result) error {
			damaged = true
			return v.restoreDamaged(ctx, r, c.artifact, c.kind)
		})
		if !damaged {
			continue
		}
		if err == nil && b.IsStuck() { // The cases that are left need a new guest.
			return runner.Sequence(ctx, b.Close, func(ctx context.Context) error { return runDamagedSnapshot(ctx, s) })
		}
		if repair := errors.Join(b.Discard(ctx), c.artifact.Repair(ctx)); repair != nil {
			return cmp.Or(err, repair)
		}
	}
	if err := s.Check(ctx, undamagedControl, func(ctx context.Context, _ *runner.Result) error { return v.restoreWhole(ctx) }); err != nil {
		return err
	}

	fresh := true
	for _, kind := range deletes {
		err := s.Case(ctx, damagedDelete, kind.Name, func(ctx context.Context, _ *runner.Result) error {
			if !fresh {
				if err := runner.Sequence(ctx, v.capture, v.restoreWhole); err != nil {
					return err
				}
			}
			fresh = false
			return v.deleteDamaged(ctx, kind)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// victim is a sandbox whose snapshots get damaged.
type victim struct {
	*sandbox.Sandbox
	spares    string
	rng       *rand.Rand
	artifacts []*damage.Artifact
	with      damage.Materials
}

type damageCase struct {
	name     string
	artifact *damage.Artifact
	kind     damage.Kind
}

// plan records the cases that the snapshot's files give rise to. The quick profile has a few of them.
func (v *victim) plan(s *runner.Session) (restores []damageCase, deletes []damage.Kind) {
	thorough := s.Options.Profile.AtLeast(runner.Release)
	for i, a := range v.artifacts {
		for _, kind := range damage.Kinds {
			name := a.Kind + "/" + kind.Name
			inQuick := i == 0 || kind.Name == damage.FlippedBit.Name || kind.Name == damage.UnknownVersion.Name
			if kind.AppliesTo(a, v.with) && (thorough || inQuick || s.AskedFor(damagedRestore, name)) {
				restores = append(restores, damageCase{name, a, kind})
				s.Cases(damagedRestore, name)
			}
		}
	}
	for _, kind := range damage.Kinds {
		applies := slices.ContainsFunc(v.artifacts, func(a *damage.Artifact) bool { return kind.AppliesTo(a, v.with) })
		if applies && (thorough || kind.Name == damage.Truncated.Name || s.AskedFor(damagedDelete, kind.Name)) {
			deletes = append(deletes, kind)
			s.Cases(damagedDelete, kind.Name)
		}
	}
	return restores, deletes
}

// capture suspends the guest after new writes, and surveys the snapshot.
func (v *victim) capture(ctx context.Context) error {
	if err := runner.Sequence(ctx, v.Write, v.Sleep); err != nil {
		return err
	}
	if _, err := v.SnapshotFiles(); err != nil {
		return err
	}
	paths := slices.Clone(v.Snapshot.Paths)
	if v.Install.Description.Capabilities.Workspace == providers.WorkspaceDisk {
		paths = append(paths, v.Allocation.WorkspaceDir)
	}
	dir, err := os.MkdirTemp(v.spares, "")
	if err != nil {
		return err
	}
	v.with.Other = v.artifacts
	v.artifacts, err = damage.Survey(ctx, paths, sandbox.Markers(v.Challenge, v.rng), dir, v.rng)
	return err
}

func (v *victim) restoreWhole(ctx context.Context) error {
	return runner.Sequence(ctx, v.Wake, v.Verify)
}

func (v *victim) restoreDamaged(ctx context.Context, r *runner.Result, a *damage.Artifact, kind damage.Kind) error {
	r.Cell = &reports.Cell{Row: a.Kind, Column: kind.Name, Outcome: "wrong"}
	if err := kind.Apply(ctx, a, v.with); err != nil {
		return err
	}
	what := fmt.Sprintf("%s: %s", a.Kind, kind.Name)
	if a.Aim != "" {
		what += ", aimed at " + a.Aim
	} else if kind.Aimed {
		what += ", unaimed"
	}
	r.Eventf("harness", "damaged %s (%s)", a.Path, what)
	expected := fmt.Sprintf("a refusal or an intact guest (%s)", what)

	_, err := v.Resume(ctx)
	switch {
	case v.IsStuck():
		r.Cell.Outcome = "stuck"
		return sandbox.Stuck(v.Session)
	case sandbox.Refused(err):
		r.Cell.Outcome, r.Detail = "refused", runner.Observed(err).Error()
		return v.ExpectNoCompute(ctx)
	case err != nil:
		return &runner.Failure{Expected: expected, Observed: runner.Observed(err)}
	}

	// Damage may strike only when memory is written, so write it. The record is a copy, and no file
	// is written, because the snapshot will be restored again.
	original := v.Challenge
	v.Challenge = original.Clone()
	defer func() { v.Challenge = original }()
	write := func(ctx context.Context) error {
		return runner.Expect("new writes", v.Challenge.Advance(ctx, v.Exec, challenge.Step{Fraction: 1}))
	}
	if err := runner.Sequence(ctx, v.Verify, write, v.Verify); err != nil {
		return runner.Failf(expected, "the restore succeeded, and the guest is silently wrong: %w", runner.Observed(err))
	}
	r.Cell.Outcome, r.Detail = "intact", "restored with everything intact"
	if kind.Aimed && a.Aim == "" {
		r.Cell.Outcome, r.Detail = "unaimed", "restored intact; the damage was unaimed, since the file holds none of the guest's markers"
		if a == v.holdsUnfoundMemory() {
			return runner.Undecidedf(runner.Wakeproof, "%s, and no file was found to hold the guest's memory", r.Detail)
		}
	}
	return nil
}

// holdsUnfoundMemory returns the largest file, if the guest's memory was found in none.
func (v *victim) holdsUnfoundMemory() *damage.Artifact {
	if v.artifacts[0].RAM {
		return nil
	}
	return slices.MaxFunc(v.artifacts, func(a, b *damage.Artifact) int { return cmp.Compare(a.Size(), b.Size()) })
}

// deleteDamaged damages every file of the snapshot that the running guest came from, and deletes it.
func (v *victim) deleteDamaged(ctx context.Context, kind damage.Kind) error {
	for _, a := range v.artifacts {
		if !kind.AppliesTo(a, v.with) || strings.HasPrefix(a.Path, v.Allocation.WorkspaceDir+"/") {
			continue
		}
		// A new copy, since the guest may be running on the old one.
		if err := errors.Join(a.Repair(ctx), kind.Apply(ctx, a, v.with)); err != nil {
			return err
		}
	}
	if err := v.Consume(ctx); err != nil {
		return err
	}
	left, err := audit.Files(v.Snapshot.Paths...)
	if err == nil && len(left) > 0 {
		return runner.Failf("the snapshot's files to be gone", "delete succeeded, but left %s", left[0].Path)
	}
	return err
}
