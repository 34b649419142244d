package bench

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// BenchmarkHarnessOverhead gives the median sample of each operation on a backend that does
// nothing. All of it is overhead: the helper's processes, its journal's fsyncs, and the round trip
// to the guest. The journal's share depends on the disk, so the rest is given too.
func BenchmarkHarnessOverhead(b *testing.B) {
	must := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	ctx, idleHelper := b.Context(), filepath.Join(b.TempDir(), "idle-helper")
	build := exec.Command("go", "build", "-o", idleHelper, "./testdata/idle-helper")
	build.Env, build.Stderr = append(build.Environ(), "CGO_ENABLED=0"), b.Output()
	must(build.Run())
	r, err := runner.Start(ctx, runner.Options{Out: b.TempDir()})
	must(err)
	defer func() { _, _ = r.Finish(ctx, nil) }()
	installation, err := install.Open(ctx, &prepare.Resolved{
		Target: target.Target{Provider: providers.KindCommand, Timeout: time.Minute}, Helper: idleHelper,
		Config: providers.Config{Provider: providers.KindCommand}, Spec: providers.Spec{MemoryMiB: 256, CPUs: 1},
	}, r.Work, prepare.Options{})
	must(err)
	s := &runner.Session{Runner: r}
	for b.Loop() {
		guest, err := sandbox.NewElsewhere(s, installation)
		must(err)
		guest.Timed = true
		_, err = guest.Create(ctx)
		must(err)
		_, err = guest.Bounce(ctx)
		must(err)
		must(guest.Close(ctx))
	}
	b.ReportMetric(0, "ns/op")
	for _, l := range s.Report.Latencies {
		b.ReportMetric(reports.NewDistribution(l.SamplesMS).Percentile(50), l.Name+"-ms")
		outside := slices.Clone(l.SamplesMS)
		for i, sample := range l.Samples {
			for _, step := range sample.Steps {
				if step.Name != "wake" {
					outside[i] -= step.MS
				}
			}
		}
		b.ReportMetric(reports.NewDistribution(outside).Percentile(50), l.Name+"-less-journal-ms")
	}
}
