package scenarios

import (
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
	"github.com/wakeproof/wakeproof/reports"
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
	run, err := workdir.Open("")
	must(err)
	defer run.Close(ctx)
	installation, err := install.Open(ctx, &prepare.Resolved{
		Target: target.Target{Provider: providers.KindCommand, Timeout: time.Minute}, Helper: idleHelper,
		Config: providers.Config{Provider: providers.KindCommand}, Spec: providers.Spec{MemoryMiB: 256, CPUs: 1},
	}, run, prepare.Options{})
	must(err)
	s := &Session{Runner: &Runner{Install: installation, Report: &reports.Report{}}, scenario: &Scenario{}}
	for b.Loop() {
		sandbox, err := s.NewSandbox()
		must(err)
		sandbox.Timed = true
		_, err = sandbox.Create(ctx)
		must(err)
		_, err = sandbox.Bounce(ctx)
		must(err)
		must(sandbox.Close(ctx))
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
