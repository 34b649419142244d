package network

import (
	"fmt"
	"strings"
	"testing"

	traffic "github.com/wakeproof/wakeproof/fixtures/guest/network"
)

func TestEachFateOfAHeldConnectionIsNamed(t *testing.T) {
	type state = traffic.StreamState
	const sent = 100
	flowing, stuck := state{Sent: sent, Received: sent + 1}, state{Sent: sent, Received: sent}
	ended, wrong := state{Sent: sent, Ended: "reset"}, state{Sent: sent, Wrong: "a gap"}
	for _, c := range []struct {
		connection
		guest, host state
		want        string
	}{
		{outbound, flowing, flowing, string(carriedOn)},
		{outbound, ended, ended, string(failed)},
		{outbound, stuck, stuck, "it hangs at both ends"},
		{outbound, stuck, ended, "it hangs in the guest"},
		{outbound, flowing, ended, "it hangs in the guest"},
		{outbound, ended, stuck, "it hangs on the host"},
		{outbound, flowing, stuck, "observed it hangs"},
		{outbound, stuck, flowing, "observed it hangs"},
		{outbound, wrong, ended, "the guest received wrong data: a gap"},
		{outbound, flowing, wrong, "the host received wrong data: a gap"},
		{vsockReader, flowing, state{}, string(carriedOn)},
		{vsockReader, state{}, ended, "it hangs in the guest"},
		{vsockReader, ended, ended, string(failed)},
	} {
		fate, err := c.judge(sent, func(uint64) (state, error) { return c.guest, nil }, func(uint64) state { return c.host })
		if got := fmt.Sprint(fate, err); !strings.Contains(got, c.want) || (err == nil) != (string(fate) == c.want) {
			t.Errorf("guest %+v, host %+v: got %q, want %q", c.guest, c.host, got, c.want)
		}
	}
}
