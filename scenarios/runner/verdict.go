package runner

import (
	"cmp"
	"errors"
	"slices"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/reports"
)

// VerdictOf blames the target only for what came from it: a Failure, or a refusal or silence of its
// helper or guest. An error that is the host's or ours decides nothing, whatever wraps it.
func VerdictOf(err error) reports.Verdict {
	switch owner := providers.OwnerOf(err); {
	case err == nil:
		return reports.Pass
	case Is[undecided](err) || owner != "" && !owner.IsTarget():
		return reports.Inconclusive
	case owner != "" || Is[*Failure](err) || Is[*challenge.Failure](err) || Is[providers.Code](err) || Is[agent.Code](err):
		return reports.Fail
	case Is[NotApplicable](err):
		return reports.NotApplicable
	default:
		return reports.Inconclusive
	}
}

// stagesOf lists the stages that failed. A refusal that no check has explained is a failed request.
func stagesOf(err error) []Stage {
	stages := slices.DeleteFunc(slices.Clone(AllStages), func(st Stage) bool { return !errors.Is(err, st) })
	switch {
	case Is[*challenge.Failure](err):
		return append(stages, Verifying)
	case !Is[*Failure](err):
		return append(stages, Requesting)
	}
	return stages
}

// ownerOf says who must act on a failure. That is the owner which the error got where it arose.
// Otherwise a failed stage has the one who carries it out, and the check's own guarantee has the check's.
func ownerOf(err error, check *Check) providers.Owner {
	stages := stagesOf(err)
	protocol := []providers.Code{
		providers.ErrWireVersion, providers.ErrBadRequest, providers.ErrUnsupported, providers.ErrNotOwner,
		providers.ErrAttemptClosed, providers.ErrUnconfirmed,
	}
	switch owner := providers.OwnerOf(err); {
	case owner != "":
		return owner
	case slices.Contains(protocol, providers.CodeOf(err)):
		return Helper
	case len(stages) == 0:
		return cmp.Or(check.Owner, Runtime)
	case stages[0] == Deleting || stages[0] == Requesting:
		return Helper
	default:
		return Runtime
	}
}

// Subject is whose behaviour the check judges, given a helper of the user's own.
func (c *Check) Subject() reports.Subject { return subjectOf(c.Owner) }

func subjectOf(owner providers.Owner) reports.Subject {
	switch owner {
	case Helper:
		return reports.JudgedHelper
	case Wakeproof:
		return reports.JudgedBundled
	default:
		return reports.JudgedRuntime
	}
}

// describe puts an error into the typed fields of a check's record.
func (s *Session) describe(r *Result, check *Check, err error) {
	r.Verdict, r.Judged = VerdictOf(err), check.Subject()
	if r.Judged == reports.JudgedHelper && s.bundled() {
		r.Judged = reports.JudgedBundled
	}
	if err == nil {
		return
	}
	r.Detail = err.Error()
	if r.Verdict == reports.Inconclusive {
		r.Owner = reports.Owner(cmp.Or(providers.OwnerOf(err), Wakeproof))
	}
	if r.Verdict != reports.Fail {
		return
	}

	owner := ownerOf(err, check)
	switch {
	case owner != Helper || !s.bundled():
	case Is[*providers.NoReplyError](err) && !errors.Is(err, providers.ErrTimeout):
		owner = Wakeproof // Our own helper has crashed.
	default:
		owner = Runtime // It is all that the target adds to our helper, which keeps the guarantee elsewhere.
	}
	r.Owner, r.Judged = reports.Owner(owner), subjectOf(owner)
	if !owner.IsTarget() {
		r.Verdict = reports.Inconclusive
	}
	if s.Install == nil && providers.OwnerOf(err) != Helper { // Nothing but our own code ran.
		r.Judged = reports.JudgedBundled
	}
	r.OnTheWay = check == setUp || slices.ContainsFunc(stagesOf(err), func(st Stage) bool { return !slices.Contains(check.About, st) })
	r.Expected, r.Observed = "no error", Observed(err).Error()
	if failure, ok := errors.AsType[*Failure](err); ok {
		r.Expected = failure.Expected
	}
	if failure, ok := errors.AsType[*challenge.Failure](err); ok && len(failure.Ranges) > 0 {
		first := failure.Ranges[0]
		r.Memory = &reports.BadMemory{Address: first.Address - uint64(first.Page)*challenge.PageSize, Bytes: uint64(failure.Pages) * challenge.PageSize}
		for _, bad := range failure.Ranges {
			r.Memory.Ranges = append(r.Memory.Ranges, reports.BadRange{
				Kind: string(bad.Kind), Address: bad.Address, Bytes: uint64(bad.Pages) * challenge.PageSize, Detail: bad.String(),
			})
		}
	}
}

// bundled reports whether there is a target, and its helper and commands are those that ship with wakeproof.
func (r *Runner) bundled() bool {
	return r.Install != nil && r.Options.Target.Helper == "" && !r.Options.Target.HasUserScripts()
}
