package pages

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

func TestAReplyOfAnySizeArrivesWholeWithinTheLimit(t *testing.T) {
	t.Setenv(resident.NamespaceEnv, rand.Text())
	if err := Hold(); err != nil {
		t.Fatal(err)
	}
	const limit = providers.MinOutputLimit
	const page = limit - margin
	for _, size := range []int{0, 1, page - 1, page, page + 1, 2 * page, 2*page + 1, 5 << 20} {
		want := make([]byte, size)
		_, _ = rand.Read(want)
		calls := 0
		got, err := Run(providers.Command{Argv: []string{providers.GuestBinary, "census"}}, limit, func(cmd providers.Command) (providers.Result, error) {
			var stdout, stderr bytes.Buffer
			err := Main(cmd.Argv[2:], &stdout, &stderr, func(_ string, out io.Writer) error {
				_, err := out.Write(want)
				return err
			})
			if calls++; stdout.Len()+stderr.Len() > limit {
				err = errors.New("past the limit")
			}
			return providers.Result{Stdout: stdout.Bytes(), Stderr: stderr.Bytes()}, err
		})
		if err != nil || !bytes.Equal(got.Stdout, want) || len(got.Stderr) > 0 || got.Truncated || calls != max(1, (size+page-1)/page) {
			t.Errorf("%d bytes: got %d in %d calls, with %q, truncated %t: %v", size, len(got.Stdout), calls, got.Stderr, got.Truncated, err)
		}
	}
}

func TestOnlyTheLatestRepliesAreHeld(t *testing.T) {
	var h holder
	for n := range maxHeld + 1 {
		h.exchange(string(rune('a'+n)), 0, []byte("rest"))
	}
	if oldest, next := h.exchange("a", 9, nil), h.exchange("b", 9, nil); oldest != nil || string(next) != "rest" || len(h.held) != maxHeld-1 {
		t.Errorf("the oldest is %q, the next %q, and %d are held", oldest, next, len(h.held))
	}
}
