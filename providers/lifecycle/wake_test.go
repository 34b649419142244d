package lifecycle_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres"
)

// BenchmarkWake times turn-start with 10 and with 1,000 suspended sandboxes on record, in turns.
// The provider takes no time and PostgreSQL syncs, so all of it is the control plane's own.
func BenchmarkWake(b *testing.B) {
	ctx := b.Context()
	server := must(postgres.Start(ctx, postgres.Options{Dir: filepath.Join(b.TempDir(), "postgres"), Durable: true}))(b)
	b.Cleanup(func() { _ = server.Close() })
	type side struct {
		*deployment
		sandboxes []api.Sandbox
		samples   []time.Duration
	}
	var sides []*side
	for _, n := range []int{10, 1000} {
		d := newDeployment(b, must(server.NewDatabase(ctx))(b).URL)
		d.Policy.IdleAfter = time.Nanosecond
		d.serve(b)
		s := &side{deployment: d}
		for range n {
			id := d.create(b)
			must(d.Run(ctx, id, command("first")))(b)
			s.sandboxes = append(s.sandboxes, d.until(b, id, api.Suspended))
		}
		sides = append(sides, s)
	}
	for i := 0; b.Loop(); i++ {
		for _, s := range sides {
			id := s.sandboxes[i%len(s.sandboxes)].ID
			turn := must(s.Run(ctx, id, command("again")))(b)
			s.samples = append(s.samples, turn.StartedAt.Sub(turn.AcceptedAt))
			s.until(b, id, api.Suspended)
		}
	}
	median := func(s *side) float64 {
		slices.Sort(s.samples)
		return s.samples[len(s.samples)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(sides[0]), "median-ms/10")
	b.ReportMetric(median(sides[1]), "median-ms/1000")
	b.ReportMetric(median(sides[1])/median(sides[0]), "ratio")
}
