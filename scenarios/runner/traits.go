package runner

import (
	"fmt"
	"slices"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
)

// trait is one of providers.Traits as a report words it, with the capability that it gives up.
type trait struct {
	declared   bool
	name       string
	capability target.Capability
	givesUp    string
}

func declaredTraits(t providers.Traits) []trait {
	return slices.DeleteFunc([]trait{
		{t.OrdinaryUser, "ordinary_user", target.Root, "commands do not run as root, so the checks saw only what that user can, and nothing sets the guest's clock or reseeds its kernel at a wake"},
		{t.OutputLimit > 0, "output_limit", target.LargeOutput, fmt.Sprintf("a command that prints more than %d bytes is refused", t.OutputLimit)},
		{t.WaitsForLock, "waits_for_lock", target.Concurrency, "a slow operation delays all others on its sandbox, and no guest was captured with a command in flight"},
		{t.NeedsOperator, "needs_operator", target.Recovery, "a sandbox whose helper dies or times out may be stuck until an operator acts"},
		{t.GenerationsFromZero, "generations_from_zero", "", "nothing is given up, but this report counts generations from 1"},
		{t.EphemeralWorkspace, "ephemeral_workspace", target.Workspace, "files end with the sandbox's allocation, so there is no stop and start, and an unusable snapshot takes them with it"},
	}, func(t trait) bool { return !t.declared })
}

func traitsOf(traits providers.Traits) (listed []reports.Trait) {
	for _, t := range declaredTraits(traits) {
		listed = append(listed, reports.Trait{Name: t.name, GivesUp: t.givesUp})
	}
	return listed
}

// givenUpBy names the declared trait that gives up a capability, if there is one.
func givenUpBy(c target.Capability, declared providers.Capabilities) string {
	for _, t := range declaredTraits(declared.Traits) {
		if t.capability == c {
			return t.name
		}
	}
	return ""
}

// Traits are what the target's helper declares.
func (r *Runner) Traits() providers.Traits { return r.Install.Description.Capabilities.Traits }

// Include adds a check that the profile leaves out, unless another was asked for alone.
func (s *Session) Include(check *Check) {
	if s.Options.Check == "" {
		s.reportMu.Lock()
		defer s.reportMu.Unlock()
		s.extendPlan(s.scenario.Name, reports.Planned{Name: s.fullName(check.Name), Shard: s.Options.Shard.Index})
	}
}
