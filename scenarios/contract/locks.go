package contract

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/echo"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// The checks of provider-contract that are about what waits for what. Each keeps one request from
// ending until others have been answered, so a busy host only makes them slower.

const undeclaredLock = "and the helper does not declare the trait waits_for_lock"

// patience is how long a request may be kept from ending. It is spent only if another waits for it, so
// it is short where that is declared, and is long where it is a failure.
func (c *contract) patience() time.Duration {
	if c.session.Traits().WaitsForLock {
		return min(time.Second+10*c.commandTook, c.Client.Timeout/4)
	}
	return c.Client.Timeout / 4
}

// call is a request that is under way.
type call struct {
	done  chan struct{}
	reply providers.Reply
	err   error
}

func (c *contract) send(ctx context.Context, req providers.Request) *call {
	sent, client := &call{done: make(chan struct{})}, c.Client
	go func() {
		defer close(sent.done)
		sent.reply, sent.err = client.Do(ctx, req)
	}()
	return sent
}

func (s *call) ended() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

func (s *call) endsBy(limit time.Time) bool {
	select {
	case <-s.done:
	case <-time.After(time.Until(limit)):
	}
	return s.ended()
}

func (c *contract) concurrency(ctx context.Context, r *runner.Result) error {
	waits, err := c.waitsForCommand(ctx)
	switch declared := c.session.Traits().WaitsForLock; {
	case err != nil:
		return err
	case waits && !declared:
		return runner.Failf("other requests to be answered while a command runs", "they waited until it ended after %s, %s", c.patience(), undeclaredLock)
	case waits:
		r.Detailf("they wait for a command, as the helper declares")
		return nil
	case !declared:
		return nil
	}
	seen, err := c.observeInFlight(ctx, r)
	if err == nil && seen == answeredAtOnce {
		return runner.Failf("a request that waits for the lock, as the trait waits_for_lock declares", "none waited, either for a command or for an attempt")
	}
	return err
}

// waitsForCommand leaves a command running until other requests have been answered.
func (c *contract) waitsForCommand(ctx context.Context) (bool, error) {
	if err := c.running(ctx); err != nil {
		return false, err
	}
	const expected = "requests beside a running command to succeed"
	stay := c.request(providers.OpRunCommand)
	stay.Command = echo.Command(echo.Options{Stay: c.patience()}, nil)
	stayer := c.send(ctx, stay)
	visit := func(word echo.Visit) (met bool, err error) {
		got, err := c.Exec(ctx, echo.Command(echo.Options{Visit: word}, nil))
		return got.ExitCode == 0, err
	}
	var met bool
	var err error
	for !met && err == nil && !stayer.ended() {
		met, err = visit(echo.Knock)
	}
	if met && err == nil {
		for _, req := range []providers.Request{c.request(providers.OpGetInfo), observing(c.created), c.request(providers.OpRenew)} {
			_, failed := c.Client.Do(ctx, req)
			err = cmp.Or(err, failed)
		}
		_, failed := visit(echo.Leave)
		err = cmp.Or(err, failed)
	}
	<-stayer.done
	if err := cmp.Or(stayer.err, err); err != nil {
		return false, runner.Expect(expected, err)
	}
	got := stayer.reply.Result
	if got.ExitCode != 0 && got.ExitCode != echo.Alone {
		return false, runner.Failf(expected, "the command exited %d: %.200q", got.ExitCode, got.Stderr)
	}
	return got.ExitCode == echo.Alone, nil
}

// sighting is what became of an observation of an attempt in flight.
type sighting string

const (
	answeredAtOnce sighting = "was told at once that it is unconfirmed"
	waited         sighting = "waited for it"
	missed         sighting = "came before its admission or after its end, and agreed with its outcome"
)

func (c *contract) inFlight(ctx context.Context, r *runner.Result) error {
	seen, err := c.observeInFlight(ctx, r)
	if err == nil && seen == waited && !c.session.Traits().WaitsForLock {
		return runner.Failf("an observation that does not wait for the attempt", "it got no answer for %s, %s", c.patience(), undeclaredLock)
	}
	return err
}

// observeInFlight believes an undeclared wait only the second time: a helper may have been stopped
// while it held a lock that it takes only for an instant.
func (c *contract) observeInFlight(ctx context.Context, r *runner.Result) (seen sighting, err error) {
	op, at, waits := c.startingOp(), firstMoment(), 0
	for tries := 0; tries < maxAims+waits; tries++ {
		if seen, err = c.observeStopped(ctx, op, &at); seen == waited {
			waits++
		}
		if err != nil || seen == answeredAtOnce || waits == 2 || waits == 1 && c.session.Traits().WaitsForLock {
			r.Detailf("an observation of a %s in flight %s", op, seen)
			return seen, err
		}
	}
	r.Detailf("observations of a %s %s", op, missed)
	return missed, nil
}

// observeStopped stops a helper at a moment of its attempt, and observes that. A miss corrects the moment.
func (c *contract) observeStopped(ctx context.Context, op providers.Op, at *moment) (sighting, error) {
	req, delay, err := c.aim(ctx, op, at.share)
	if err != nil {
		return "", err
	}
	helper, aimed := signalLater(ctx, delay, syscall.SIGSTOP, true)
	attempt := c.send(aimed, req)
	select {
	case <-helper.struck:
	case <-attempt.done:
	}
	others := []*call{c.send(ctx, observing(req))}
	if c.session.Traits().WaitsForLock { // The wait of any one makes the trait true.
		others = append(others, c.send(ctx, c.request(providers.OpGetInfo)), c.send(ctx, c.request(providers.OpRunCommand)))
	}
	seen, limit := answeredAtOnce, time.Now().Add(c.patience())
	for _, other := range others {
		if !other.endsBy(limit) {
			seen = waited
		}
	}
	helper.release()
	for _, sent := range append(others, attempt) {
		<-sent.done
	}
	outcome, observed := attempt.err, others[0].err
	switch {
	case errors.Is(observed, providers.ErrUnconfirmed) && !runner.Is[*providers.NoReplyError](observed):
	case providers.CodeOf(observed) != providers.CodeOf(outcome):
		return "", runner.Failf(fmt.Sprintf("an observation of a %s to agree with its outcome", op), "it was told %s, and the outcome was %s", outcomeOf(observed), outcomeOf(outcome))
	case seen != waited:
		seen = missed
		at.correct(providers.CodeOf(outcome))
	}
	if outcome != nil && (!errors.Is(outcome, providers.ErrAttemptClosed) || !errors.Is(observed, providers.ErrAttemptClosed)) {
		return "", runner.Expect(fmt.Sprintf("a %s that is observed to succeed all the same", op), outcome)
	}
	return seen, c.adopt(ctx, req, attempt.reply, outcome)
}

func outcomeOf(err error) string {
	if err == nil {
		return "success"
	}
	return err.Error()
}
