// Package contract holds the scenario that tests a helper against its protocol, through the wire alone.
package contract

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// contractRule is a check that needs nothing from those before it: it asks the contract for a
// guest in the state that it wants.
type contractRule struct {
	*runner.Check
	run func(c *contract, ctx context.Context, r *runner.Result) error
	// holds, if set, says whether it holds a helper to one of its traits. It then runs in every profile.
	holds func(providers.Traits) bool
}

func contractCheck(name, proves, hint string, run func(*contract, context.Context, *runner.Result) error) contractRule {
	return contractRule{&runner.Check{Name: name, Owner: runner.Helper, About: []runner.Stage{runner.Deleting}, Proves: proves, Hint: hint}, run, nil}
}

func (r contractRule) needs(capability target.Capability) contractRule {
	r.Needs = append(r.Needs, capability)
	return r
}

func (r contractRule) from(profile runner.ProfileName) contractRule {
	r.Only = runner.From(profile)
	return r
}

func (r contractRule) orWith(trait func(providers.Traits) bool) contractRule {
	r.holds = trait
	return r
}

// contractRules are ordered so that a quick run boots once and restores once.
var contractRules = []contractRule{
	contractCheck("wire-version", "A request of another wire version is refused by name.",
		"The helper does not look at wire_version.", (*contract).wireVersion),
	contractCheck("late-create", "A create that arrives after its ID was observed, after its deadline or after kill starts nothing.",
		"Observing an unknown ID does not close it durably, or kill leaves no record.", (*contract).lateCreate),
	contractCheck("create", "Create gives one running compute, and observing it after a lost reply says so.",
		"The runtime does not start, or the attempt's outcome is not recorded.", (*contract).create),
	contractCheck("duplicate-create", "A second create, under the same ID or a new one, neither replaces nor adds a guest.",
		"Create reaches the runtime without asking the journal.", (*contract).duplicateCreate),
	contractCheck("renew", "get_info reports the time that renew recorded.",
		"Renew is acknowledged and not stored.", (*contract).renew),
	contractCheck("foreign-owner", "Another installation, sandbox or allocation can neither see nor touch a compute.",
		"The helper trusts the directories in a request, and does not check whose they are.", (*contract).foreignOwner),
	contractCheck("exit-codes", "A command's exit code comes back as it is, and as 128+n after signal n.",
		"A wrapper or the runtime's client replaces the exit code with its own.", (*contract).exitCodes),
	contractCheck("streams", "Arguments, environment, and large, binary input and output pass unchanged, and the user is the declared one.",
		"A terminal is allocated, the streams are merged or cut short, or a shell parses the arguments again.", (*contract).streams),
	contractCheck("output-limit", "Input at the limit arrives whole; output past it is cut and marked as cut, or is refused if the helper declares so.",
		"The helper buffers without a bound, or drops output silently.", (*contract).outputLimit).
		from(runner.Release).orWith(func(t providers.Traits) bool { return t.OutputLimit > 0 }),
	contractCheck("concurrency", "Other requests are answered while a command runs, or wait for the lock if the helper declares so.",
		"A command holds the allocation's lock, or the trait waits_for_lock is untrue.", (*contract).concurrency),
	contractCheck("unsupported", "An operation that the provider lacks is refused as unsupported, and changes nothing.",
		"The capabilities that the helper declares are not the ones that it enforces.", (*contract).unsupported),
	contractCheck("late-suspend", "A suspend that arrives after its ID was observed leaves the guest running.",
		"Observing an unknown ID starts it, or does not close it durably.", (*contract).lateSuspend).needs(target.Suspension),
	contractCheck("lost-suspend-reply", "After a lost reply, observing or repeating a suspend gives the one receipt.",
		"The receipt is not recorded with the attempt, so the repeat reaches the runtime.", (*contract).lostSuspendReply).needs(target.Suspension),
	contractCheck("format-version", "A snapshot states its format where the helper declares that it does.",
		"The declared file or key is misspelt, or the runtime has moved it.", (*contract).formatVersion).needs(target.Suspension).needs(target.FormatVersion),
	contractCheck("late-resume", "A resume that arrives after its ID was observed starts nothing.",
		"Observing an unknown ID starts it, or does not close it durably.", (*contract).lateResume).needs(target.Suspension),
	contractCheck("unusable-checkpoint", "A snapshot that is missing or does not fit is checkpoint_unusable, and every later observation says the same.",
		"The helper returns before it records the outcome, which leaves the admission open and the sandbox restoring for ever.",
		(*contract).unusableCheckpoint).needs(target.Suspension),
	contractCheck("lost-resume-reply", "After a lost reply, observing or repeating a resume finds the one guest, and a second resume is closed.",
		"The outcome is not recorded with the attempt, so the snapshot is restored twice.", (*contract).lostResumeReply).needs(target.Suspension),
	contractCheck("exact-compute", "A request for an earlier generation never reaches its successor.",
		"The helper names computes by the sandbox alone.", (*contract).exactCompute).needs(target.Suspension),
	contractCheck("delete-damaged", "A snapshot whose files are rubbish can be deleted, twice, and then not restored.",
		"Deleting reads the snapshot first, and gives up when it cannot.", (*contract).deleteDamaged).needs(target.Suspension),
	contractCheck("kill", "Kill ends the allocation for good, and can be repeated.",
		"Kill returns before the runtime has finished, or fails when nothing is left.", (*contract).kill),
	contractCheck("workspace-kept", "The workspace outlives kill, or ends with it if the helper declares so.",
		"Kill removes the workspace, or the helper declares one that it does not mount.", (*contract).workspaceKept),
	contractCheck("workspace-reused", "The sandbox's next allocation finds the files of the last.",
		"Create formats the workspace again, or kill drops its newest layer.", (*contract).workspaceReused).needs(target.Workspace).from(runner.Release),
	contractCheck("in-flight", "Observing an attempt in flight does not disturb it, and waits for it only if the helper declares so.",
		"An observation blocks on the allocation's lock, or takes a live attempt for an abandoned one.", (*contract).inFlight).from(runner.Release),
	contractCheck("dead-helper", "The attempt of a helper that died is settled by observing it, or by an operator if the helper declares so, and the outcome is true.",
		"Nothing takes over an open attempt and the trait needs_operator is not declared, or its half-made compute is left behind.", (*contract).deadHelper).
		from(runner.Release).orWith(func(t providers.Traits) bool { return t.NeedsOperator }),
	contractCheck("kill-suspended", "A sandbox that was killed while it was suspended never runs again.",
		"Kill looks only for a compute, and leaves the snapshot to be restored.", (*contract).killSuspended).needs(target.Suspension).from(runner.Release),
}

// Scenario is provider-contract.
var Scenario = &runner.Scenario{
	Name: "provider-contract", From: runner.Quick,
	Beside: runner.Itself, Takes: runner.Seconds{3, 15, 15},
	Summary: "The five operations, ownership, lost replies, closed attempts and refusals, through the wire protocol alone",
	Checks: func() (checks []*runner.Check) {
		for _, rule := range contractRules {
			checks = append(checks, rule.Check)
		}
		return checks
	}(),
	Run: func(ctx context.Context, s *runner.Session) error {
		c := &contract{session: s}
		for _, rule := range contractRules {
			if rule.holds != nil && rule.holds(s.Traits()) {
				s.Include(rule.Check)
			}
		}
		for _, rule := range runner.Stagger(s, contractRules) {
			err := s.Check(ctx, rule.Check, func(ctx context.Context, r *runner.Result) error { return rule.run(c, ctx, r) })
			if runner.Is[contractUnready](err) && !runner.Waived(err) || errors.Is(err, providers.ErrTimeout) {
				return err
			} else if err != nil {
				c = &contract{session: s} // Its guest may be in any state, which is not the next check's fault.
			}
		}
		return nil
	},
}
