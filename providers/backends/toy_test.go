package backends_test

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

// This file and this one line are all that a new backend takes.
func init() { backends.All = append(backends.All, toyBackend) }

var toyBackend = backends.Descriptor{
	Name:     "toy",
	Open:     func(config providers.Config) (helper.Backend, error) { return toy{config}, nil },
	Forms:    providers.FormRootfs,
	Targets:  map[string]string{"toy": "provider: toy"},
	Keys:     []string{"restore"},
	Defaults: "{expect: none, restore: forked}",
	Find: func(_ context.Context, s *backends.Settings) error {
		s.Runtime = "/bin/sh"
		return nil
	},
}

// toy's guest is a link to the image, and a command looks its program up in that.
type toy struct{ config providers.Config }

func guestOf(c helper.Ref) string { return filepath.Join(c.Allocation.StateDir, c.Name()) }

func (t toy) Describe(context.Context) (providers.Description, error) {
	return providers.Description{RuntimeName: t.config.Runtime, RuntimeVersion: string(t.config.Restore), Virtualization: providers.VirtualizationNone}, nil
}
func (toy) Boot(_ context.Context, c helper.Ref) error {
	return os.Symlink(c.Spec.Image.Rootfs, guestOf(c))
}
func (toy) Remove(_ context.Context, c helper.Ref) error { return os.Remove(guestOf(c)) }

func (toy) Inspect(_ context.Context, c helper.Ref) (providers.Compute, error) {
	states := map[bool]providers.State{true: providers.StateRunning, false: providers.StateAbsent}
	_, err := os.Stat(guestOf(c))
	return providers.Compute{Generation: c.Generation, State: states[err == nil]}, nil
}

func (toy) Exec(_ context.Context, c helper.Ref, cmd providers.Command) (providers.Result, error) {
	info, err := os.Lstat(filepath.Join(guestOf(c), cmd.Argv[0]))
	if err != nil {
		return providers.Result{}, err
	}
	return providers.Result{Stdout: []byte(info.Name())}, nil
}

// The harness looks for its other programs beside itself.
func besideTheTest(t *testing.T) {
	t.Helper()
	self, err := os.Executable()
	for _, name := range []string{"wakeproof-guest", "wakeproof-helper"} {
		if link := filepath.Join(filepath.Dir(self), name); err == nil {
			err = os.Symlink(testkit.Binary(t, name), link)
			t.Cleanup(func() { _ = os.Remove(link) })
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestABackendIsOneDescriptor(t *testing.T) {
	besideTheTest(t)
	if !slices.Contains(target.Bundled(), "toy") {
		t.Errorf("the bundled targets are %v", target.Bundled())
	}
	if _, err := target.Load("toy", []string{"accel=tcg"}); err == nil || !strings.Contains(err.Error(), "it is a setting of qemu") {
		t.Errorf("another backend's key: %v", err)
	}
	ctx, loaded := t.Context(), must(target.Load("toy", nil))(t)
	if settings := loaded.Settings(); settings["restore"] != "forked" || settings["expect"] != "none" || settings["integrity"] != "" {
		t.Errorf("settings: %v", settings)
	}

	bundledHelper := providers.CallerFunc(func(ctx context.Context, req providers.Request) (providers.Reply, error) {
		data, err := json.Marshal(req)
		return helper.Serve(ctx, bytes.NewReader(data), backends.Open, nil), err
	})
	r := must(prepare.Open(ctx, must(prepare.Resolve(ctx, loaded))(t), bundledHelper, "test", t.TempDir(), prepare.Options{}))(t)
	if d := r.Description; d.RuntimeName != "/bin/sh" || d.RuntimeVersion != "forked" {
		t.Errorf("the helper was not given what Find and the defaults say: %+v", d)
	}
	alloc := must(install.NewAllocation(t.TempDir()))(t)
	must(r.Client.Create(ctx, providers.Attempt{Allocation: alloc, ID: "create"}, 1, r.Spec))(t)
	result := must(r.Client.RunCommand(ctx, alloc, 1, providers.Command{Argv: []string{providers.GuestBinary}}))(t)
	if string(result.Stdout) != "wakeproof-guest" {
		t.Errorf("the guest's image holds %q", result.Stdout)
	}
}
