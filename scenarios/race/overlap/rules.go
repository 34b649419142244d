package overlap

import "fmt"

// Rule is one promise of the helper contract.
type Rule struct {
	Name, Promise string
	// timed says that a slow host or a flaky runtime can break it too. It then counts only if it breaks again.
	timed bool
}

var (
	answers    = Rule{"answers", "A helper that is not killed gives a valid reply.", true}
	oneOutcome = Rule{"one-outcome", "Every reply about an attempt that has an outcome repeats that outcome.", false}
	settles    = Rule{"settles", "Once its helper has gone, an attempt is settled by observing it.", true}
	oneAtATime = Rule{"one-at-a-time", "The outcomes, and what get_info lists, are those of attempts that ran one after another.", false}
	sourceKept = Rule{"source-kept", "A guest is removed for a suspension only after its snapshot is on record.", true}
	noWaiting  = Rule{"no-waiting", "Commands, reads and observations do not wait for an attempt's runtime.", true}
	recovers   = Rule{"recovers", "Once faults stop, a guest answers, a snapshot resumes, and a failed operation can be repeated.", true}
	sameGuest  = Rule{"same-guest", "A sandbox keeps the guest that it was created with.", false}
	noLeak     = Rule{"no-leak", "No process outlives the computes that the helper lists, and no snapshot outlives kill.", false}
)

// Violation is a broken Rule.
type Violation struct {
	Rule     Rule
	Observed string
}

func (v *Violation) Error() string { return v.Rule.Name + ": " + v.Observed }

func (r Rule) broken(format string, args ...any) *Violation {
	return &Violation{r, fmt.Sprintf(format, args...)}
}
