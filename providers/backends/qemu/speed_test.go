package qemu_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/montanaflynn/stats"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/helper"
)

// side is one way to suspend and resume a guest.
type side struct {
	name    string
	exec    providers.Exec
	suspend func() (files []string)
	resume  func()
	discard func()

	ram                       *challenge.Challenge
	suspends, resumes, reread stats.Float64Data
}

// BenchmarkMappedAgainstPlainMigration runs both in turns. The mapped side goes through the helper
// executable, with its journal and all verification; the plain side is bare QMP in this process.
// Both fsync, and both restore from a cold cache until the agent answers.
func BenchmarkMappedAgainstPlainMigration(b *testing.B) {
	for _, memory := range []int{256, 1024, 4096} {
		b.Run(fmt.Sprintf("%dMiB", memory), func(b *testing.B) {
			mapped, plain := mappedSide(b, memory), plainSide(b, memory)
			for _, s := range []*side{mapped, plain} {
				s.ram = must(challenge.Start(b.Context(), s.exec, challenge.Options{Seed: 1, Bytes: int64(memory) << 19}))(b)
				s.cycle(b)
				b.Logf("%s: the first suspend after boot took %.0f ms", s.name, s.suspends[0])
				s.suspends, s.resumes, s.reread = nil, nil, nil
			}
			for first, second := mapped, plain; b.Loop(); first, second = second, first {
				first.cycle(b)
				second.cycle(b)
			}
			plainTotal, plainReread := plain.report(b)
			mappedTotal, mappedReread := mapped.report(b)
			b.ReportMetric(plainTotal/mappedTotal, "speedup")
			b.ReportMetric(plainReread/mappedReread, "speedup-with-reread")
			b.ReportMetric(0, "ns/op")
		})
	}
}

func (s *side) cycle(b *testing.B) {
	ctx := b.Context()
	timed := func(into *stats.Float64Data, do func()) {
		start := time.Now()
		do()
		*into = append(*into, time.Since(start).Seconds()*1000)
	}
	check(b, s.ram.Advance(ctx, s.exec, challenge.Step{Fraction: 0.1}))
	var files []string
	timed(&s.suspends, func() { files = s.suspend() })
	check(b, helper.Disk{}.Evict(files))
	timed(&s.resumes, func() {
		s.resume()
		must(agent.Client{Exec: s.exec}.Ping(ctx))(b)
	})
	timed(&s.reread, func() { must(s.ram.VerifyMemory(ctx, s.exec))(b) })
	s.discard()
}

func (s *side) report(b *testing.B) (total, withReread float64) {
	for name, data := range map[string]stats.Float64Data{"suspend": s.suspends, "resume": s.resumes, "reread": s.reread} {
		median := must(data.Median())(b)
		b.ReportMetric(median, s.name+"-"+name+"-ms")
		if withReread += median; name != "reread" {
			total += median
		}
	}
	return total, withReread
}

func mappedSide(b *testing.B, memoryMiB int) *side {
	g := newGuest(b, providers.SnapshotMapped, memoryMiB)
	g.create()
	var snap providers.Snapshot
	return &side{
		name: "mapped", exec: g.exec,
		suspend: func() []string { snap = g.suspend(); return snap.Paths },
		resume:  func() { g.resume(snap) },
		discard: func() { g.consume(snap) },
	}
}

func plainSide(b *testing.B, memoryMiB int) *side {
	g := newGuest(b, providers.SnapshotStream, memoryMiB)
	backend := must(qemu.New(g.client.Config))(b)
	ref := helper.Ref{Installation: "test", Allocation: g.alloc, Generation: 1, Spec: g.spec}
	b.Cleanup(func() { check(b, backend.Remove(context.Background(), ref)) })
	check(b, backend.Boot(b.Context(), ref))
	file := filepath.Join(g.alloc.SnapshotDir, "stream")
	return &side{
		name: "plain",
		exec: func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
			return backend.Exec(ctx, ref, cmd)
		},
		suspend: func() []string { check(b, qemu.PlainSuspend(b.Context(), ref, file)); return []string{file} },
		resume:  func() { check(b, backend.PlainResume(b.Context(), ref, file)) },
		discard: func() { check(b, os.Remove(file)) },
	}
}
