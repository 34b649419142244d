package helper_test

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// careless is a runtime whose removal of a compute leaves the processes with a marker.
type careless struct {
	*fake
	marker string
}

func (b careless) Remove(ctx context.Context, _ helper.Ref) error {
	return helper.EndLeftovers(ctx, b.marker)
}

func TestWhatASuspendLeftIsKilledAndNamedInLaterReplies(t *testing.T) {
	t.Parallel()
	r, marker := newBench(t), "TEST_LEFT="+providers.NewID()
	r.journal.Backend = careless{r.fake, marker}
	stays, follows := exec.Command("tail", "-f", "/dev/null"), exec.Command("sleep", "1")
	for _, cmd := range []*exec.Cmd{stays, follows} {
		cmd.Env = []string{marker}
		expect(t, cmd.Start(), nil)
		defer func() { _ = cmd.Process.Kill() }()
	}
	r.suspended()
	reply, err := r.client.Do(t.Context(), providers.Request{Op: providers.OpGetInfo, Allocation: r.alloc})
	if err != nil || len(reply.Killed) != 1 || !strings.HasPrefix(reply.Killed[0], "tail (PID") {
		t.Fatalf("%v: killed %q", err, reply.Killed)
	}
	if stayed, followed := stays.Wait(), follows.Wait(); stayed == nil || followed != nil {
		t.Errorf("the one that stayed: %v; the one that followed: %v", stayed, followed)
	}
}
