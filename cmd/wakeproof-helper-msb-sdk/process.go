package main

import (
	"os"
	"strings"

	"github.com/wakeproof/wakeproof/providers/backends/microsandbox"
)

// enter sets this process up as the command line's would be: the SDK reads its settings from the
// environment, and the machines that it launches inherit it. A helper serves one request, so
// nothing has to be undone.
func enter(home microsandbox.Home) error {
	if err := home.Prepare(); err != nil {
		return err
	}
	env := home.Environ()
	os.Clearenv()
	if err := setenv(env); err != nil {
		return err
	}
	return os.Chdir(home.Dir)
}

func setenv(entries []string) error {
	for _, entry := range entries {
		if name, value, _ := strings.Cut(entry, "="); name != "" {
			if err := os.Setenv(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}
