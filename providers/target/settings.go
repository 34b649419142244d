package target

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"
)

// Withheld stands in for a value that may be secret.
const Withheld = "(withheld)"

// secret reports whether the value of a dotted key may hold a secret.
func secret(key string) bool {
	top, _, _ := strings.Cut(key, ".")
	top = foldKey(top)
	return top == "env" || top == "workload" || top == "commands"
}

var userInfo = regexp.MustCompile(`://.*@`)

func withoutUserInfo(address string) string {
	return userInfo.ReplaceAllString(address, "://"+Withheld+"@")
}

// Settings returns the effective settings by dotted key, fit for a report. The values of env are
// withheld. So are scripts, but each has a short digest, by which reports can tell that it changed.
func (t Target) Settings() map[string]string {
	settings := map[string]string{}
	for _, k := range t.keys() {
		if k.serves(t.Provider) {
			k.show(k.name, settings)
		}
	}
	for key, text := range settings {
		if secret(key) && text != Withheld {
			sum := sha256.Sum256([]byte(text))
			settings[key] = fmt.Sprintf("%s sha256:%x", Withheld, sum[:4])
		} else {
			settings[key] = withoutUserInfo(text)
		}
	}
	return settings
}

// Origin returns what Load was given, fit for a command in a report: the values of overrides that
// may be secret are withheld.
func (t Target) Origin() (nameOrPath string, sets []string) {
	for _, set := range t.sets {
		if key, _, _ := strings.Cut(set, "="); secret(key) {
			set = key + "=" + Withheld
		}
		sets = append(sets, withoutUserInfo(set))
	}
	return t.source, sets
}

func (t *Target) showEnv(name string, settings map[string]string) {
	for variable := range t.Env {
		settings[name+"."+variable] = Withheld
	}
}

func (t *Target) showExpect(name string, settings map[string]string) {
	settings[name] = cmp.Or(join(t.Expect), "none")
}

func (t *Target) showBudgets(name string, settings map[string]string) {
	for latency, budget := range t.Budgets {
		for percentile, limit := range budget {
			settings[fmt.Sprintf("%s.%s.%s", name, latency, percentile)] = limit.String()
		}
	}
}

func (t *Target) showWaivers(name string, settings map[string]string) {
	for _, w := range t.Waivers {
		settings[name+"."+w.Check] = "until " + w.Expires.Format(time.DateOnly)
	}
}
