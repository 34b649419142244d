package overlap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/wakeproof/wakeproof/fixtures/faults/points"
	"github.com/wakeproof/wakeproof/fixtures/host/workdir"
	"github.com/wakeproof/wakeproof/fixtures/install"
	"github.com/wakeproof/wakeproof/fixtures/standin"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/providers/target"
)

// Target is a helper that is ready to be explored.
type Target struct {
	Install *install.Installation
	// Own is set before the exploration.
	Own Own

	// Mute says that the stand-in's guests do not understand how the helper runs a command, and are not asked.
	Mute bool

	client  providers.Client
	standIn bool
	// path, if set, is the helper's PATH.
	path  string
	model model
	scope points.Scope
	// patience is each request's time to its deadline.
	patience time.Duration
	// keys are the key points of each operation, and nested says that some are in a child of the helper.
	keys   map[providers.Op][]points.Point
	nested bool
}

// On returns the Target of an installation that is open already.
func On(in *install.Installation) *Target {
	client := in.Client
	client.Caller = in.Direct()
	return &Target{
		Install: in, client: client, model: model{in.Description.Capabilities}, scope: points.ScopeOf(in.Client.Config, in.Description),
		patience: in.Target.Timeout, keys: map[providers.Op][]points.Point{},
	}
}

// Open makes an installation of its own, which the caller closes. With standIn, the helper finds
// package standin in the place of its runtime: first on its PATH, and as the configuration's runtime.
func Open(ctx context.Context, t target.Target, run *workdir.Run, standIn bool) (*Target, error) {
	resolved, err := prepare.Resolve(ctx, t)
	if err != nil {
		return nil, err
	}
	env := &Target{}
	if standIn {
		if env.path, err = placeStandIn(run, &resolved.Config); err != nil {
			return nil, err
		}
	}
	in, err := install.Open(env.context(ctx), resolved, run, prepare.Options{StandIn: standIn})
	if err != nil {
		if in != nil {
			err = errors.Join(err, in.Close())
		}
		return nil, err
	}
	opened := On(in)
	opened.path, opened.standIn = env.path, standIn
	return opened, nil
}

// placeStandIn returns a PATH that leads to it.
func placeStandIn(run *workdir.Run, config *providers.Config) (string, error) {
	name := filepath.Base(config.Runtime)
	if config.Runtime != "" && !slices.Contains(standin.Names, name) {
		return "", fmt.Errorf("there is no stand-in for %s, only for %s", name, strings.Join(standin.Names, " and "))
	}
	guest, err := cache.Sibling("wakeproof-guest")
	if err != nil {
		return "", providers.OwnerHost.Own(err)
	}
	program, err := os.ReadFile(guest)
	dir, dirErr := run.TempDir("stand-in")
	if err := errors.Join(err, dirErr); err != nil {
		return "", providers.OwnerHost.Own(err)
	}
	for _, name := range standin.Names { // Copies, because it goes by its name, and a helper may resolve a link.
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), program, 0o700))
	}
	if config.Runtime != "" {
		config.Runtime = filepath.Join(dir, name)
	}
	return dir + string(os.PathListSeparator) + os.Getenv("PATH"), providers.OwnerHost.Own(err)
}

// context is for each call of the helper.
func (t *Target) context(ctx context.Context) context.Context {
	if t.path == "" {
		return ctx
	}
	return helper.Via(ctx, []string{"env", "PATH=" + t.path})
}
