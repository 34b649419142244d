package qemu_test

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/montanaflynn/stats"
	"golang.org/x/sys/unix"

	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/backends/qemu"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/blocks"
)

var channels = flag.Int("channels", 4, "the baseline's number of multifd channels")

// timings holds samples in milliseconds, by name.
type timings map[string]stats.Float64Data

func (t timings) time(name string, do func()) {
	start := time.Now()
	do()
	t[name] = append(t[name], time.Since(start).Seconds()*1000)
}

func (t timings) sum(b *testing.B, names ...string) (medians float64) {
	for _, name := range names {
		medians += must(t[name].Median())(b)
	}
	return medians
}

// side is a running guest, and one way to suspend and resume it.
type side struct {
	name         string
	exec         providers.Exec
	suspend      func() (files []string)
	resume       func()
	discard, end func()

	ram *challenge.Challenge
}

// BenchmarkMappedAgainstQEMUsBest boots a guest for each side in every round, and has them take
// turns at a first cycle and a later one. The mapped side goes through the helper executable, with
// its journal and all verification; the baseline is bare QMP in this process. Both fsync, and both
// restore from a cold cache until the agent answers.
func BenchmarkMappedAgainstQEMUsBest(b *testing.B) {
	for _, memory := range []int{256, 1024, 4096} {
		b.Run(fmt.Sprintf("%dMiB", memory), func(b *testing.B) {
			took := timings{}
			for first, second := baselineSide, mappedSide; b.Loop(); first, second = second, first {
				sides := []*side{first(b, memory), second(b, memory)}
				for _, s := range sides {
					s.ram = must(challenge.Start(b.Context(), s.exec, challenge.Options{Seed: 1, Bytes: int64(memory) << 19}))(b)
				}
				var stored int64
				for _, suspend := range []string{"first-suspend", "suspend"} {
					for _, s := range sides {
						if size := s.cycle(b, took, suspend); s.name == "qemu" {
							stored = size
						}
					}
				}
				for _, s := range sides {
					s.end()
				}
				timeDisk(b, took, stored)
			}
			for name, samples := range took {
				b.Logf("%s: %.0f", name, samples)
				b.ReportMetric(took.sum(b, name), name+"-ms")
			}
			b.ReportMetric(took.sum(b, "qemu-suspend", "qemu-resume")/took.sum(b, "mapped-suspend", "mapped-resume"), "speedup")
			b.ReportMetric(took.sum(b, "qemu-suspend", "qemu-resume", "qemu-reread")/took.sum(b, "mapped-suspend", "mapped-resume", "mapped-reread"), "speedup-with-reread")
			b.ReportMetric(0, "ns/op")
		})
	}
}

// cycle returns the space that the snapshot's first path took on the disk.
func (s *side) cycle(b *testing.B, took timings, suspend string) (stored int64) {
	ctx := b.Context()
	check(b, s.ram.Advance(ctx, s.exec, challenge.Step{Fraction: 0.1}))
	var files []string
	took.time(s.name+"-"+suspend, func() { files = s.suspend() })
	check(b, helper.Disk{}.Evict(files))
	stored = must(os.Stat(files[0]))(b).Sys().(*syscall.Stat_t).Blocks * 512
	took.time(s.name+"-resume", func() {
		s.resume()
		must(agent.Client{Exec: s.exec}.Ping(ctx))(b)
	})
	took.time(s.name+"-reread", func() { must(s.ram.VerifyMemory(ctx, s.exec))(b) })
	s.discard()
	return stored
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
		end:     func() { check(b, g.client.Kill(b.Context(), g.attempt())) },
	}
}

func baselineSide(b *testing.B, memoryMiB int) *side {
	g := newGuest(b, providers.SnapshotStream, memoryMiB)
	q := qemu.Baseline{
		Backend: must(qemu.New(g.client.Config))(b), Ref: helper.Ref{Installation: "test", Allocation: g.alloc, Generation: 1, Spec: g.spec},
		File: filepath.Join(g.alloc.SnapshotDir, "mapped-ram"), Channels: *channels,
	}
	end := func() { check(b, q.Remove(context.Background(), q.Ref)) }
	b.Cleanup(end)
	check(b, q.Boot(b.Context(), q.Ref))
	if err := q.Available(b.Context()); err != nil {
		b.Fatalf("the baseline needs QEMU 10 or later, as in Debian 13: %v", err)
	}
	return &side{
		name: "qemu",
		exec: func(ctx context.Context, cmd providers.Command) (providers.Result, error) {
			return q.Exec(ctx, q.Ref, cmd)
		},
		suspend: func() []string { check(b, q.Suspend(b.Context())); return []string{q.File} },
		resume:  func() { check(b, q.Resume(b.Context())) },
		discard: func() { check(b, os.Remove(q.File)) },
		end:     end,
	}
}

// timeDisk measures the floor under both sides: to write and sync so many bytes, and to read them,
// past the cache and several blocks at a time, with nothing else to do.
func timeDisk(b *testing.B, took timings, size int64) {
	dir := must(os.MkdirTemp("/var/tmp", "wakeproof-test-"))(b)
	f := must(os.OpenFile(filepath.Join(dir, "floor"), os.O_RDWR|os.O_CREATE|unix.O_DIRECT, 0o600))(b)
	defer f.Close()
	check(b, errors.Join(os.Remove(f.Name()), os.Remove(dir)))
	buffer := must(unix.Mmap(-1, 0, blocks.Size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(b)
	defer func() { check(b, unix.Munmap(buffer)) }()
	check(b, unix.Madvise(buffer, unix.MADV_HUGEPAGE))
	must(rand.Read(buffer))(b)
	var numbers []int64
	for block := range size / blocks.Size {
		numbers = append(numbers, block)
	}
	each := func(transfer func([]byte, int64) (int, error)) error {
		return blocks.Each(b.Context(), numbers, func(block int64, _ []byte) error {
			_, err := transfer(buffer, block*blocks.Size)
			return err
		})
	}
	took.time("disk-write", func() { check(b, errors.Join(unix.Fallocate(int(f.Fd()), 0, 0, size), each(f.WriteAt), f.Sync())) })
	took.time("disk-read", func() { check(b, each(f.ReadAt)) })
}
