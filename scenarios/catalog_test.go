package scenarios

import (
	"testing"

	"github.com/wakeproof/wakeproof/scenarios/runner"
)

func TestEveryCheckIsDescribedAndNamedOnce(t *testing.T) {
	seen := map[string]bool{}
	for _, sc := range All() {
		for _, c := range append(runner.CommonChecks(), sc.Checks...) {
			name := sc.Name + "/" + c.Name
			if seen[name] || c.Proves == "" || c.Hint == "" || c.Owner == "" {
				t.Errorf("%s is listed twice, or lacks its description", name)
			}
			seen[name] = true
		}
	}
}
