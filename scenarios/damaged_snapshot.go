package scenarios

import (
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
)

var (
	damagedRestore = &Check{
		Name: "restore", Judges: reports.JudgedRuntime, Family: true,
		Proves:  "A damaged snapshot is refused, definitely and leaving no compute, or restores with everything intact.",
		Hint:    "The runtime does not verify this file before it trusts it; turn on its integrity checks, if it has any.",
		Sources: []string{"https://github.com/firecracker-microvm/firecracker/pull/5480"},
	}
	undamagedControl = &Check{
		Name: "control", Judges: reports.JudgedRuntime, Always: true,
		Proves: "After all that, an undamaged copy of the same snapshot restores, so the refusals were about the damage.",
		Hint:   "An earlier restore used up or altered the snapshot, or the runtime depends on more than its files' content.",
	}
	damagedDelete = &Check{
		Name: "delete", Judges: reports.JudgedHelper, Family: true,
		Proves: "A damaged snapshot can still be deleted.",
		Hint:   "Deleting reads the snapshot first, and gives up when it cannot.",
	}
)

var damagedSnapshot = &Scenario{
	Name: "damaged-snapshot", From: Quick, Needs: []target.Capability{target.Suspension},
	Summary: "Each file of a snapshot, broken in each way, never yields a wrong guest",
	Checks:  []*Check{damagedRestore, undamagedControl, damagedDelete},
	Run:     runDamagedSnapshot,
}

func runDamagedSnapshot(ctx context.Context, s *Session) error {
	if err := s.retainsMemory(); err != nil {
		return err
	}
	b, err := s.NewSandbox()
	if err != nil {
		return err
	}
	spares, err := s.Install.Run.TempDir("spares")
	if err != nil {
		return err
	}
	defer remove.Tree(spares)
	v := victim{Sandbox: b, spares: spares, rng: rand.New(rand.NewPCG(s.Seed("aim"), 0))}
	v.with.Version = s.Install.Description.Capabilities.FormatVersion

	// The first snapshot supplies the files to swap in.
	if err := inTurn(ctx, b.Start, v.capture, v.restoreWhole, b.Consume); err != nil {
		return err
	}
	if err := v.capture(ctx); err != nil {
		return err
	}
	thorough := s.Options.Profile.AtLeast(Release)
	for i, a := range v.artifacts {
		for _, kind := range damage.Kinds {
			name := a.Kind + "/" + kind.Name
			inQuick := i == 0 || kind.Name == damage.FlippedBit.Name || kind.Name == damage.UnknownVersion.Name
			if kind.AppliesTo(a, v.with) && (thorough || inQuick || s.AskedFor(damagedRestore, name)) && s.Wants(damagedRestore, name) {
				_ = s.Case(ctx, damagedRestore, name, func(ctx context.Context, r *Result) error { return v.restoreDamaged(ctx, r, a, kind) })
				if err := errors.Join(b.Discard(ctx), a.Repair(ctx)); err != nil {
					return err
				}
			}
		}
	}
	if err := s.Check(ctx, undamagedControl, func(ctx context.Context, _ *Result) error { return v.restoreWhole(ctx) }); err != nil {
		return err
	}

	fresh := true
	for _, kind := range damage.Kinds {
		if !thorough && kind.Name != damage.Truncated.Name && !s.AskedFor(damagedDelete, kind.Name) ||
			!slices.ContainsFunc(v.artifacts, func(a *damage.Artifact) bool { return kind.AppliesTo(a, v.with) }) {
			continue
		}
		err := s.Case(ctx, damagedDelete, kind.Name, func(ctx context.Context, _ *Result) error {
			if !fresh {
				if err := inTurn(ctx, v.capture, v.restoreWhole); err != nil {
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
	*Sandbox
	spares    string
	rng       *rand.Rand
	artifacts []*damage.Artifact
	with      damage.Materials
}

// capture suspends the guest after new writes, and surveys the snapshot.
func (v *victim) capture(ctx context.Context) error {
	if err := v.Work(ctx, Writes); err != nil {
		return err
	}
	if _, err := v.Suspend(ctx); err != nil {
		return err
	}
	if _, err := v.snapshotFiles(); err != nil {
		return err
	}
	paths := slices.Clone(v.Snapshot.Paths)
	if v.session.Install.Description.Capabilities.Workspace == providers.WorkspaceDisk {
		paths = append(paths, v.Allocation.WorkspaceDir)
	}
	dir, err := os.MkdirTemp(v.spares, "")
	if err != nil {
		return err
	}
	v.with.Other = v.artifacts
	v.artifacts, err = damage.Survey(ctx, paths, Markers(v.Challenge, v.rng), dir, v.rng)
	return err
}

// Markers returns some pages of the challenge, and the newest marker file of each mount.
func Markers(c *challenge.Challenge, rng *rand.Rand) []damage.Marker {
	var markers []damage.Marker
	first, end := c.SteadyPages()
	for range 3 { // A format's framing may split any one of them.
		page := first + rng.IntN(end-first)
		markers = append(markers, damage.Marker{What: fmt.Sprintf("page %d of the challenge", page), Content: c.Page(page), RAM: true})
	}
	for _, mount := range c.Mounts() {
		path, content := c.Marker(mount, c.Markers()-1)
		markers = append(markers, damage.Marker{What: "the guest's " + path, Content: content})
	}
	return markers
}

func (v *victim) restoreWhole(ctx context.Context) error {
	if _, err := v.Resume(ctx); err != nil {
		return err
	}
	return v.Verify(ctx)
}

func (v *victim) restoreDamaged(ctx context.Context, r *Result, a *damage.Artifact, kind damage.Kind) error {
	r.Cell = &reports.Cell{Row: a.Kind, Column: kind.Name, Outcome: "wrong"}
	if err := kind.Apply(ctx, a, v.with); err != nil {
		return err
	}
	what := fmt.Sprintf("%s: %s", a.Kind, kind.Name)
	if a.Aim != "" {
		what += ", aimed at " + a.Aim
	}
	r.Eventf("harness", "damaged %s (%s)", a.Path, what)
	expected := fmt.Sprintf("a refusal or an intact guest (%s)", what)

	_, err := v.Resume(ctx)
	code := providers.CodeOf(err)
	refused := code == providers.ErrCheckpointUnusable || code == providers.ErrRestoreFailed || code == providers.ErrAttemptClosed
	switch {
	case refused && !is[*SilentGuestError](err):
		r.Cell.Outcome, r.Detail = "refused", errors.Unwrap(err).Error()
		return v.ExpectNoCompute(ctx)
	case err != nil:
		return &Failure{Expected: expected, Observed: errors.Unwrap(err)}
	}

	// Damage may strike only when memory is written, so write it. The record is a copy, and no file
	// is written, because the snapshot will be restored again.
	original := v.Challenge
	v.Challenge = original.Clone()
	defer func() { v.Challenge = original }()
	write := func(ctx context.Context) error {
		return Expect("new writes", v.Challenge.Advance(ctx, v.Exec, challenge.Step{Fraction: 1}))
	}
	if err := inTurn(ctx, v.Verify, write, v.Verify); err != nil {
		return Failf(expected, "the restore succeeded, and the guest is silently wrong: %w", errors.Unwrap(err))
	}
	r.Cell.Outcome, r.Detail = "intact", "restored with everything intact"
	return nil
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
		return Failf("the snapshot's files to be gone", "delete succeeded, but left %s", left[0].Path)
	}
	return err
}
