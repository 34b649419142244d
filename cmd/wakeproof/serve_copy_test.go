package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/proc"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
	"github.com/wakeproof/wakeproof/providers/lifecycle/deployment"
	"github.com/wakeproof/wakeproof/providers/lifecycle/postgres/pgtest"
)

func (s *served) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *served) host(argv ...string) {
	s.Helper()
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		s.Fatalf("%q: %v: %s", argv, err, out)
	}
}

// copy runs a program, such as cp -a, on the data directory and a new name.
func (s *served) copy(program ...string) *served {
	s.Helper()
	to := newServed(s.T)
	to.env, to.target = s.env, s.target
	s.host(append(program, s.dir, to.dir)...)
	return to
}

func (s *served) shell(name, script string) string {
	s.Helper()
	return s.expect(0, "", "sandbox", "exec", name, "--", "sh", "-c", script)
}

// populate makes a sandbox for each name, which says in what state to leave it. Each has its name in
// a file and in memory.
func (s *served) populate(names ...string) {
	s.Helper()
	for _, name := range names {
		s.expect(0, "Ready", "sandbox", "create", name)
		s.shell(name, "echo "+name+" | tee file >/tmp/memory")
		if action := map[string]string{"suspended": "suspend", "stopped": "stop"}[name]; action != "" {
			s.expect(0, "", "sandbox", action, name)
		}
	}
}

// holds checks a sandbox of populate's, and leaves it running.
func (s *served) holds(name string, memory bool) {
	s.Helper()
	if action := map[string]string{"suspended": "resume", "stopped": "start"}[name]; action != "" {
		s.expect(0, "Ready", "sandbox", action, name)
	}
	want := name + "\n"
	if memory {
		want += want
	}
	if got := s.shell(name, "cat file; [ ! -e /tmp/memory ] || cat /tmp/memory"); got != want {
		s.Errorf("sandbox %s has %q in its file and memory, want %q", name, got, want)
	}
	s.expect(0, "tee file", "sandbox", "history", name)
}

func (s *served) await(name string, status api.Status) api.Sandbox {
	s.Helper()
	sb, err := client.New(deployment.Socket(s.dir)).Watch(s.Context(), providers.SandboxID(name), func(sb api.Sandbox) bool { return sb.Status == status })
	s.must(err)
	return sb
}

// processes are those of a running sandbox, known by the name that only its guests have.
func (s *served) processes(name string) (found []proc.ID) {
	s.Helper()
	journal, err := helper.OpenStored(s.await(name, api.Ready).Allocation.StateDir)
	s.must(err)
	all, err := procfs.AllProcs()
	s.must(err)
	for _, p := range all {
		argv, _ := p.CmdLine()
		if id, alive := proc.Identify(p.PID); alive && slices.ContainsFunc(argv, func(arg string) bool { return strings.HasPrefix(arg, journal.Prefix()) }) {
			found = append(found, id)
		}
	}
	if len(found) == 0 {
		s.Fatalf("sandbox %s has no process", name)
	}
	return found
}

func TestACopyOfARunningDeploymentLeavesTheOriginalAlone(t *testing.T) {
	t.Parallel()
	prod := newServed(t)
	prod.start()
	prod.populate("running", "suspended", "stopped")
	staging := prod.copy("cp", "-a")
	staging.start()
	if sb := staging.await("running", api.Stopped); sb.MemoryLost.Cause.Code != api.CauseRelocated {
		t.Errorf("the copy lost its memory for %v", sb.MemoryLost.Cause)
	}
	// Both now run generation 2 of one allocation.
	prod.holds("suspended", true)
	for name, memory := range map[string]bool{"running": false, "suspended": true, "stopped": false} {
		staging.holds(name, memory)
		staging.shell(name, "echo staging | tee file /tmp/memory")
	}
	staging.close()
	prod.holds("running", true)
	prod.holds("suspended", true)
	prod.holds("stopped", false)

	prod.close()
	prod.copy("cp", "-al").expect(3, "hard links", "serve", "--target", "gvisor")
}

func TestADeploymentSurvivesMovesAndARestore(t *testing.T) {
	t.Parallel()
	first := newServed(t)
	first.start()
	first.populate("running", "suspended")
	renamed := first.copy("mv")
	if err := first.cmd.Wait(); first.cmd.ProcessState.ExitCode() != exitInconclusive {
		t.Errorf("the server of a directory that was moved away ended with %v", err)
	}
	first.cmd = nil
	renamed.start()
	renamed.holds("running", true)
	renamed.expect(0, "", "sandbox", "suspend", "running")
	renamed.expect(0, "", "sandbox", "resume", "running")
	guest := renamed.processes("running")
	renamed.stop()

	// This is what mv does between file systems.
	s := renamed.copy("cp", "-a")
	s.must(remove.Tree(renamed.dir))
	s.start()
	if slices.ContainsFunc(guest, proc.ID.Alive) {
		t.Errorf("the guest whose files were deleted still runs, as %v", guest)
	}
	s.holds("running", false)
	s.holds("suspended", true)
	s.expect(0, "", "sandbox", "suspend", "suspended")
	s.stop()

	backup := s.copy("cp", "-a")
	aside := s.copy("mv")
	s.host("cp", "-a", backup.dir, s.dir)
	s.start()
	s.holds("suspended", true)
	s.holds("running", false)
	s.close()
	aside.start()
	aside.holds("suspended", true)
	if got := aside.expect(0, "", "sandbox", "get", "running"); !strings.Contains(got, "Ready") {
		t.Errorf("the restored backup took the guest of the directory that it replaced:\n%s", got)
	}
	aside.holds("running", false)
}

func TestACopyGetsItsOwnExternalDatabase(t *testing.T) {
	t.Parallel()
	db, err := pgtest.Server(t).NewDatabase(t.Context())
	prod := newServed(t)
	prod.must(err)
	prod.env = []string{"WAKEPROOF_DATABASE=" + db.URL}
	prod.start("--installation", "prod")
	prod.populate("stopped")
	prod.stop()
	staging, late := prod.copy("cp", "-a"), prod.copy("cp", "-a")
	staging.start("--installation", "prod")
	prod.start()
	staging.holds("stopped", false)
	staging.close()
	prod.holds("stopped", false)
	prod.close()
	late.expect(3, "the original has changed the database", "serve", "--target", "gvisor")

	linked := prod.copy("cp", "-a")
	workspaces := filepath.Join(linked.dir, "workspaces")
	prod.must(errors.Join(os.Remove(workspaces), os.Symlink(filepath.Join(prod.dir, "workspaces"), workspaces)))
	linked.expect(3, "its workspaces is a link", "serve", "--target", "gvisor")
}

func TestAKilledGuestIsNotReadyAndItsNextInputRuns(t *testing.T) {
	t.Parallel()
	s := newServed(t)
	s.start()
	s.populate("running")
	kill := func() {
		for _, id := range s.processes("running") {
			s.must(id.Signal(syscall.SIGKILL))
		}
	}
	kill()
	if sb := s.await("running", api.Stopped); sb.Cause == nil || sb.Cause.Code != api.CauseComputeLost {
		t.Errorf("the cause is %v", sb.Cause)
	}
	s.holds("running", false)
	kill()
	s.holds("running", false)
}
