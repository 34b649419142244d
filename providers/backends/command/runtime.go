package command

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
)

// runtimeEnv names the target's runtime to a script. It also makes it the one that PATH gives, so
// that a script which calls it by name, or through another program, cannot run some other copy.
func runtimeEnv(runtime string) []string {
	if runtime == "" {
		return nil
	}
	env := []string{"WP_RUNTIME=" + runtime}
	if found, _ := exec.LookPath(filepath.Base(runtime)); found != runtime {
		env = append(env, "PATH="+filepath.Dir(runtime)+":"+os.Getenv("PATH"))
	}
	return env
}

// checkRuntimeIsUsed keeps a run from reporting on a program that no script calls.
func checkRuntimeIsUsed(config providers.Config) error {
	scripts, err := json.Marshal(config.Commands)
	name, _ := json.Marshal(filepath.Base(config.Runtime)) // A string always encodes.
	if text := string(scripts); err != nil || config.Runtime == "" || strings.Contains(text, "WP_RUNTIME") || strings.Contains(text, strings.Trim(string(name), `"`)) {
		return err
	}
	return fmt.Errorf(`runtime is %s, but no command runs it: call it as "$WP_RUNTIME"`, config.Runtime)
}
