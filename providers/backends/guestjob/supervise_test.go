package guestjob

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
)

func TestOnlyAWholeReportIsAResult(t *testing.T) {
	for _, size := range []int{0, 5, providers.MaxStream, providers.MaxStream + 1} {
		s := Supervise(providers.Command{Argv: []string{"true"}})
		stderr := bytes.Repeat([]byte("e"), size)
		_, _ = s.Write(stderr)
		for _, b := range []byte(s.token + "137") {
			if got, err := s.Result(); err == nil {
				t.Fatalf("exit code %d before the report was complete", got.ExitCode)
			}
			_, _ = s.Write([]byte{b})
		}
		got, err := s.Result()
		if err != nil || got.ExitCode != 137 || !bytes.Equal(got.Stderr, stderr[:min(size, providers.MaxStream)]) || got.Truncated != (size > providers.MaxStream) {
			t.Errorf("%d bytes: code %d, %d bytes, truncated %v, %v", size, got.ExitCode, len(got.Stderr), got.Truncated, err)
		}
		fmt.Fprint(s, "error: session lost")
		if _, err := s.Result(); err == nil || !strings.Contains(err.Error(), "session lost") {
			t.Errorf("after the runtime's complaint: %v", err)
		}
	}
}
