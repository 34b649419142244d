package sandbox

import (
	"context"
	"errors"
	"math/bits"
	"strings"

	"github.com/wakeproof/wakeproof/fixtures/guest/census"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// CensusCheck makes the family of checks, one for each area, under which a scenario reports its census.
func CensusCheck(proves string) *runner.Check {
	return &runner.Check{
		Name: "census", Owner: runner.Runtime, Family: true, Proves: proves,
		Hint:    "The restore makes anew, or copies without its metadata, something that it should have kept. The difference is named.",
		Sources: []string{"https://github.com/podman-container-tools/podman/issues/22901", "https://github.com/NVIDIA/NemoClaw/pull/1667"},
	}
}

// tally is a sandbox's census, and what it has found so far. A difference ends no cycle, so that a
// runtime which always makes one still gets a verdict on everything else.
type tally struct {
	*census.Census
	check *runner.Check
	broad bool
	// ordinary says that the guest's user is not root.
	ordinary bool
	// compared counts the suspensions, and faults holds each area's first.
	compared int
	faults   map[census.Area]error
	// trouble has ended the counting.
	trouble error
}

// TakeCensus has the guest counted around each Cycle, if the check is wanted. Call it before Load.
// A broad one also covers the image's unchanged files, and the workload is always held still.
func (b *Sandbox) TakeCensus(check *runner.Check, broad bool) {
	for _, area := range census.Areas() {
		b.Session.Cases(check, string(area))
	}
	if b.Session.Wants(check, "") {
		b.tally = &tally{check: check, broad: broad, ordinary: b.Install.Description.Capabilities.Traits.OrdinaryUser, faults: map[census.Area]error{}}
	}
}

func (b *Sandbox) counting() bool { return b.tally != nil && b.tally.trouble == nil }

// stop keeps what goes wrong before any suspension from being blamed on one.
func (t *tally) stop(b *Sandbox, err error) {
	switch {
	case err == nil:
	case errors.Is(err, census.ErrShared):
		t.trouble = runner.Undecidedf(runner.Helper, "no census can be taken: %w", err)
	case b.Cycles == 0:
		t.trouble = runner.Undecidedf(runner.Wakeproof, "the census does not work in this guest, even before a suspension: %w", err)
	default:
		t.trouble = runner.Verifying.Failf("a guest that can be counted", "in cycle %d: %w", b.Cycles, err)
	}
}

// imageEntries is how far a broad census goes. The bundled image fits in the smallest.
var imageEntries = map[runner.ProfileName]int{runner.Quick: 1000, runner.Release: 30_000, runner.Nightly: 30_000}

func (b *Sandbox) startCensus(ctx context.Context) {
	if t := b.tally; t != nil {
		opts := census.Options{Mounts: b.Challenge.Mounts(), Workload: b.Install.Target.Workload != target.Workload{}}
		if t.broad {
			opts.Breadth = imageEntries[b.Session.Options.Profile.Name]
		}
		var err error
		t.Census, err = census.Start(ctx, b.Exec, opts)
		t.stop(b, err)
	}
}

// CountBefore is the last thing to do in the guest before a suspension. Only a workload that is held
// still can be compared in full, and only one that runs is captured at work. So a chain holds it for
// suspensions 2, 4, 8 and so on.
func (b *Sandbox) CountBefore(ctx context.Context) {
	if t, next := b.tally, uint(b.Cycles+1); b.counting() {
		t.stop(b, t.Before(ctx, b.Exec, t.broad || next > 1 && bits.OnesCount(next) == 1))
	}
}

// CountAfter must follow the resume, ahead of anything that writes or needs the workload.
func (b *Sandbox) CountAfter(ctx context.Context) {
	if !b.counting() {
		return
	}
	t := b.tally
	found, err := t.After(ctx, b.Exec)
	t.stop(b, err)
	t.compared++
	for _, area := range census.Areas() {
		if differences := found.In(area); differences != nil && t.faults[area] == nil {
			t.faults[area] = runner.Failf("the guest as it was before the suspension", "after cycle %d, %w", b.Cycles, differences)
		}
	}
}

// JudgeCensus makes the checks, and ends the census. If the cycles were cut short, it makes only
// those that fail.
func (b *Sandbox) JudgeCensus(ctx context.Context, cutShort bool) {
	t := b.tally
	if b.tally = nil; t == nil {
		return
	}
	for _, area := range census.Areas() {
		if !cutShort || t.faults[area] != nil {
			_ = b.Session.Case(ctx, t.check, string(area), func(_ context.Context, r *runner.Result) error { return t.judge(r, area) })
		}
	}
}

var hiddenFromUsers = map[census.Area]string{
	census.Files:     "read root's private files, or drop the caches of names and inodes",
	census.Processes: "see the descriptors, mappings and environment of other users' processes",
	census.Mounts:    "add a mount to be kept",
	census.Kernel:    "move a setting off its default",
}

func (t *tally) judge(r *runner.Result, area census.Area) error {
	switch {
	case t.faults[area] != nil:
		return t.faults[area]
	case t.trouble != nil:
		return t.trouble
	case t.Covered(area) == "" && area == census.Network:
		return runner.NotApplicable("the guest has no network of its own")
	case t.Covered(area) == "" || t.compared == 0:
		return runner.Undecidedf(runner.Wakeproof, "the census saw nothing of this")
	}
	r.Detail = t.Covered(area)
	if t.ordinary && hiddenFromUsers[area] != "" {
		r.Detail += "; an ordinary user cannot " + hiddenFromUsers[area]
	}
	if area == census.Files && len(t.Omitted) > 0 {
		r.Detail += "; the history lacks, on some mount or all: " + strings.Join(t.Omitted, ", ")
	}
	return nil
}
