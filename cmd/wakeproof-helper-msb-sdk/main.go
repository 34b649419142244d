// Command wakeproof-helper-msb-sdk is the microsandbox backend on the makers' Go SDK. It shares all
// but the native calls with the bundled helper, and is a module of its own because the SDK needs cgo.
package main

import (
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
	"github.com/wakeproof/wakeproof/providers/helper"
)

func main() { helper.Main(open, nil) }

func open(config providers.Config) (helper.Backend, error) {
	if config.Provider != providers.KindMicrosandbox {
		return nil, providers.Errorf(providers.ErrUnsupported, "this helper has only the provider microsandbox, not %.64q", config.Provider)
	}
	// The SDK and the command line of another release do not read each other's records.
	home, err := microsandbox.NewHome(config, "msb-sdk")
	if err != nil {
		return nil, err
	}
	if err := enter(home); err != nil {
		return nil, providers.Errorf(providers.ErrHost, "preparing %s: %v", home.Dir, err)
	}
	return microsandbox.On(sdk{home: home}, home, config), nil
}
