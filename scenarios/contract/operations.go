package contract

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/guest/echo"
	"github.com/wakeproof/wakeproof/fixtures/host/audit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/scenarios/runner"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

// The checks of provider-contract that are about what each operation does.

func (c *contract) wireVersion(ctx context.Context, _ *runner.Result) error {
	reply, err := c.session.Install.Client.Do(ctx, providers.Request{Op: providers.OpDescribe, WireVersion: providers.WireVersion + 1000})
	if expected := "a request of an unknown wire version to be refused as wire_version"; err == nil {
		return runner.Failf(expected, "it succeeded")
	} else if reply.Error == nil || reply.Error.Code != providers.ErrWireVersion {
		return runner.Expect(expected, err)
	}
	return nil
}

func (c *contract) renew(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	req := c.request(providers.OpRenew)
	if _, err := c.Client.Do(ctx, req); err != nil {
		return runner.Expect("renew to succeed", err)
	}
	info, err := c.Client.GetInfo(ctx, c.Allocation)
	if err == nil && !info.ExpiresAt.Equal(req.ExpiresAt) {
		return runner.Failf(fmt.Sprint("the expiry ", req.ExpiresAt), "get_info has %s", info.ExpiresAt)
	}
	return runner.Expect("an account of the allocation", err)
}

func (c *contract) foreignOwner(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	ops := []providers.Op{providers.OpGetInfo, providers.OpRunCommand, providers.OpRenew, providers.OpKill}
	if c.session.Install.Description.Capabilities.Suspension {
		ops = append(ops, providers.OpSuspend, providers.OpKillCompute)
	}
	for _, test := range []struct {
		what   string
		change func(*sandbox.Sandbox)
	}{
		{"installation", func(b *sandbox.Sandbox) { b.Client.Config.Installation = "foreign" }},
		{"sandbox", func(b *sandbox.Sandbox) { b.Allocation.Sandbox = "foreign" }},
		{"allocation", func(b *sandbox.Sandbox) { b.Allocation.ID = "foreign" }},
	} {
		stranger := contract{Sandbox: new(*c.Sandbox)}
		test.change(stranger.Sandbox)
		for _, op := range ops {
			if err := stranger.expectRefusal(ctx, fmt.Sprintf("%s by another %s", op, test.what), stranger.request(op), providers.ErrNotOwner); err != nil {
				return err
			}
		}
	}
	return c.expectSameGuest(ctx)
}

func (c *contract) exitCodes(ctx context.Context, _ *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	for _, opts := range []echo.Options{{Exit: 3}, {Exit: 255}, {Signal: syscall.SIGKILL}} {
		want := opts.Exit
		if opts.Signal != 0 {
			want = 128 + int(opts.Signal)
		}
		expected := fmt.Sprint("the exit code ", want)
		if got, err := c.Exec(ctx, echo.Command(opts, nil)); err != nil {
			return runner.Expect(expected, err)
		} else if got.ExitCode != want {
			return runner.Failf(expected, "the exit code %d", got.ExitCode)
		}
	}
	return nil
}

// echoed runs the echo command, and requires it to succeed and print want.
func (c *contract) echoed(ctx context.Context, expected string, cmd providers.Command, want []byte) (providers.Result, error) {
	got, err := c.Exec(ctx, cmd)
	switch {
	case err != nil:
		return got, runner.Expect(expected, err)
	case got.ExitCode != 0:
		return got, runner.Failf(expected, "the command exited %d: %.200q", got.ExitCode, got.Stderr)
	case !bytes.Equal(got.Stdout, want):
		same := 0
		for same < min(len(want), len(got.Stdout)) && want[same] == got.Stdout[same] {
			same++
		}
		return got, runner.Failf(expected, "the output has %d bytes in place of %d, and differs from byte %d", len(got.Stdout), len(want), same)
	}
	return got, nil
}

func randomBytes(r *runner.Result, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(r.Rand.Uint32())
	}
	return data
}

func (c *contract) streams(ctx context.Context, r *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	size := 1<<20 + 1 // More than any pipe holds, and no multiple of any buffer.
	if limit := c.session.Traits().OutputLimit; limit > 0 {
		size = min(size, limit/2+1) // The limit may be for both streams together.
	}
	input := randomBytes(r, size)
	args := []string{"", "two  words", `'"\`, "$HOME `id` *", "line\nbreak", "--help", "größe"}
	got, err := c.echoed(ctx, "binary input to come back as the output", echo.Command(echo.Options{}, input, args...), input)
	if err != nil {
		return err
	}
	var seen echo.Seen
	switch {
	case json.Unmarshal(got.Stderr, &seen) != nil || got.Truncated:
		return runner.Failf("the command's own standard error, whole", "truncated is %t, and it has %d bytes", got.Truncated, len(got.Stderr))
	case !slices.Equal(seen.Args, args):
		return runner.Failf(fmt.Sprintf("the arguments %q", args), "the arguments %q", seen.Args)
	case seen.UID != 0 && !c.session.Traits().OrdinaryUser:
		return runner.Failf("a command that runs as root", "it ran as user %d, and the helper does not declare the trait ordinary_user", seen.UID)
	case seen.UID == 0 && c.session.Traits().OrdinaryUser:
		return runner.Failf("a command that runs as an ordinary user, as the trait ordinary_user declares", "it ran as root")
	}
	for key, value := range c.Spec.Env {
		// Runtimes add their own directories to PATH.
		if key != "PATH" && !slices.Contains(seen.Env, key+"="+value) {
			return runner.Failf("the environment of the spec", "%s is missing or changed", key)
		}
	}
	return nil
}

func (c *contract) outputLimit(ctx context.Context, r *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	if limit := c.session.Traits().OutputLimit; limit > 0 {
		return c.declaredLimit(ctx, r, limit)
	}
	input := randomBytes(r, providers.MaxStream)
	got, err := c.echoed(ctx, "output up to the limit", echo.Command(echo.Options{Pad: 1 << 20}, input), input)
	if err == nil && !got.Truncated {
		return runner.Failf("output past the limit to be marked as truncated", "it was dropped silently")
	}
	return err
}

func (c *contract) declaredLimit(ctx context.Context, r *runner.Result, limit int) error {
	input := randomBytes(r, limit)
	if _, err := c.echoed(ctx, fmt.Sprintf("output of the declared %d bytes", limit), echo.Command(echo.Options{Quiet: true}, input), input); err != nil {
		return err
	}
	const expected = "one byte more to be refused, as the trait output_limit declares"
	got, err := c.Exec(ctx, echo.Command(echo.Options{Quiet: true, Pad: limit + 1}, nil))
	switch {
	case err == nil:
		return runner.Failf(expected, "the command succeeded, with %d bytes of output", len(got.Stdout))
	case runner.Is[*providers.NoReplyError](err), errors.Is(err, providers.ErrNotFound): // A caller would give the guest up.
		return runner.Expect(expected, err)
	}
	r.Detailf("%d bytes pass, and one more is refused as %s", limit, providers.CodeOf(err))
	if err := c.Client.Renew(ctx, c.Attempt(), time.Now().Add(time.Hour)); err != nil {
		return runner.Expect("a refused command to leave the allocation in use", err)
	}
	return c.expectSameGuest(ctx)
}

// formatVersion keeps a wrong declaration from taking the cases of an unreadable format out of the run.
func (c *contract) formatVersion(ctx context.Context, r *runner.Result) error {
	if err := c.asleep(ctx); err != nil {
		return err
	}
	declared := c.session.Install.Description.Capabilities.FormatVersion
	expected := fmt.Sprintf("the snapshot to have a JSON file %q with the key %q, as declared", declared.File, declared.Key)
	files, err := c.SnapshotFiles()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(files, func(f audit.File) bool { return filepath.Base(f.Path) == declared.File })
	if i < 0 {
		return runner.Failf(expected, "none of its %d files has that name", len(files))
	}
	data, err := os.ReadFile(files[i].Path)
	if err != nil {
		return err
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil || fields[declared.Key] == nil {
		return runner.Failf(expected, "%s is no JSON object with that key", files[i].Path)
	}
	r.Detailf("%s is %.80s", declared.Key, fields[declared.Key])
	return nil
}

func (c *contract) unsupported(ctx context.Context, r *runner.Result) error {
	if err := c.running(ctx); err != nil {
		return err
	}
	ops := []providers.Op{"no_such_operation"}
	if !c.session.Install.Description.Capabilities.Suspension {
		ops = append(ops, providers.OpSuspend, providers.OpResume, providers.OpThaw, providers.OpInspectCompute, providers.OpKillCompute, providers.OpDeleteSnapshot)
	}
	for _, op := range ops {
		req := c.request(op)
		req.Snapshot = providers.Snapshot{ID: "unknown", Generation: 1}
		if err := c.expectRefusal(ctx, string(op), req, providers.ErrUnsupported); err != nil {
			return err
		}
	}
	r.Detailf("refused %v", ops)
	return c.expectSameGuest(ctx)
}

func (c *contract) exactCompute(ctx context.Context, _ *runner.Result) error {
	if err := c.restored(ctx); err != nil {
		return err
	}
	old := c.request(providers.OpRunCommand)
	old.Generation = c.Snapshot.Generation
	if err := c.expectRefusal(ctx, "a command for the earlier generation", old, providers.ErrNotFound); err != nil {
		return err
	}
	for gen, want := range map[providers.Generation]providers.State{old.Generation: providers.StateAbsent, c.Generation: providers.StateRunning} {
		expected := fmt.Sprintf("generation %d to be %s", gen, want)
		if got, err := c.Client.InspectCompute(ctx, c.Allocation, gen); err != nil {
			return runner.Expect(expected, err)
		} else if got.State != want {
			return runner.Failf(expected, "inspect_compute says that it is %s", got.State)
		}
	}
	if err := c.Client.KillCompute(ctx, c.Attempt(), old.Generation); err != nil {
		return runner.Expect("kill_compute to succeed on a compute that is gone", err)
	}
	if err := c.Client.Thaw(ctx, c.Attempt(), c.Generation); err != nil {
		return runner.Expect("thaw to succeed on a compute that runs", err)
	}
	return c.expectSameGuest(ctx)
}

func (c *contract) deleteDamaged(ctx context.Context, _ *runner.Result) error {
	if err := c.restored(ctx); err != nil {
		return err
	}
	files, err := audit.Files(c.Snapshot.Paths...)
	if err != nil {
		return err
	}
	for _, f := range files {
		// A new file, since the guest may be running on the old one.
		if err := errors.Join(os.Remove(f.Path), os.WriteFile(f.Path, []byte("rubbish"), 0o600)); err != nil {
			return err
		}
	}
	if err := runner.Sequence(ctx, c.Consume, c.Consume); err != nil {
		return err
	}
	c.resumed = providers.Request{}
	if files, err = audit.Files(c.Snapshot.Paths...); err != nil {
		return err
	} else if len(files) > 0 {
		return runner.Failf("the snapshot's files to be gone", "delete succeeded, but left %s", files[0].Path)
	}
	return c.expectRefusal(ctx, "a resume from the deleted snapshot", c.request(providers.OpResume), providers.ErrCheckpointUnusable, providers.ErrAttemptClosed)
}
