package helper_test

import (
	"testing"

	"github.com/wakeproof/wakeproof/providers"
)

func TestAnErrorKeepsItsOwnerInTheReplyAndInTheJournal(t *testing.T) {
	create := func(r *bench) func(providers.Attempt) error { return r.create }
	suspend := func(r *bench) func(providers.Attempt) error {
		expect(r.t, r.create(r.attempt()), nil)
		return func(a providers.Attempt) error { _, err := r.client.Suspend(r.t.Context(), a, 1, spec); return err }
	}
	resume := func(r *bench) func(providers.Attempt) error {
		snap := r.suspended()
		return func(a providers.Attempt) error { return r.resume(a, snap, 2) }
	}
	exec := func(r *bench) func(providers.Attempt) error {
		expect(r.t, r.create(r.attempt()), nil)
		clear(r.computes)
		return func(providers.Attempt) error {
			_, err := r.client.RunCommand(r.t.Context(), r.alloc, 1, providers.Command{Argv: []string{"true"}})
			return err
		}
	}
	for failing, prepare := range map[string]func(*bench) func(providers.Attempt) error{
		"boot": create, "capture": suspend, "verify": suspend, "inspect": resume, "check": resume, "restore": resume, "exec": exec,
	} {
		t.Run(failing, func(t *testing.T) {
			r := newBench(t)
			do, a := prepare(r), r.attempt()
			r.fail[failing] = providers.OwnerWakeproof.Own(errBroken)
			for _, attempt := range []providers.Attempt{a, a.Observe()} {
				if err := do(attempt); providers.OwnerOf(err) != providers.OwnerWakeproof {
					t.Errorf("the owner of %v is %q", err, providers.OwnerOf(err))
				}
			}
		})
	}
}
