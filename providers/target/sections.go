package target

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func (v value) each(spell func(string) string, visit func(value) error) error {
	entries, err := v.entries(spell)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := visit(entry); err != nil {
			return err
		}
	}
	return nil
}

func (v value) script() (string, error) {
	text, err := v.text()
	if strings.TrimSpace(text) == "" {
		return "", err
	}
	return text, err
}

func (t *Target) readRuntime(v value) (string, error) {
	word, err := v.word()
	switch release := strings.TrimPrefix(word, "v"); {
	case err != nil:
		return "", err
	case t.Provider == microsandbox && releaseNumber.MatchString(release):
		return release, nil
	case t.Provider == microsandbox && (word == "latest" || word != "" && strings.Trim(release, "0123456789.x") == ""):
		return "", v.errorf("expected an exact release number, such as %s, or the path of msb", DefaultRelease)
	case t.Provider == docker && strings.Contains(word, "://"):
		return strings.TrimSpace(v.node.Value), nil
	case t.Provider == docker:
		socket, err := v.path()
		return "unix://" + socket, err
	default:
		return v.path()
	}
}

var envName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (t *Target) readEnv(v value) error {
	if t.Env == nil {
		t.Env = map[string]string{}
	}
	return v.each(strings.TrimSpace, func(entry value) error {
		if !envName.MatchString(entry.name) {
			// `TOKEN=secret` in braces is a key to YAML, so the key is not quoted.
			v.line = entry.line
			return v.errorf("expected `NAME: value`, with a name of letters, digits and underscores")
		}
		_, err := entry.text()
		// As written, so that `null` and `~` reach the guest too.
		t.Env[entry.name] = entry.node.Value
		return err
	})
}

func (t *Target) readExpect(v value) error {
	const none = "none"
	t.Expect = nil
	for _, item := range v.items() {
		list, err := item.word()
		if err != nil {
			return err
		}
		for word := range strings.SplitSeq(list, ",") {
			item.node = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: word}
			c, err := oneOf(Suspension, Clones, Workspace, FormatVersion, Clock, Entropy, none)(item)
			if err != nil {
				return err
			}
			if c != none && !t.Expects(c) {
				t.Expect = append(t.Expect, c)
			}
		}
	}
	slices.Sort(t.Expect)
	return nil
}

var (
	latencyName    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	percentileForm = regexp.MustCompile(`^p(\d\d?(?:\.\d{1,3})?)$`)
)

func (t *Target) readBudgets(v value) error {
	if t.Budgets == nil {
		t.Budgets = map[string]Budget{}
	}
	return v.each(foldKey, func(latency value) error {
		if !latencyName.MatchString(latency.name) || latency.node.Kind != yaml.MappingNode || len(latency.node.Content) == 0 {
			return latency.errorf("expected a latency and its percentiles, such as `resume: {p95: 400ms}`")
		}
		if t.Budgets[latency.name] == nil {
			t.Budgets[latency.name] = Budget{}
		}
		spell := func(key string) string { return strings.Replace(foldKey(key), "median", "p50", 1) }
		return latency.each(spell, func(gate value) (err error) {
			var percentile float64
			if match := percentileForm.FindStringSubmatch(gate.name); match != nil {
				percentile, _ = strconv.ParseFloat(match[1], 64)
			}
			if percentile == 0 {
				return gate.errorf("unknown key; expected a percentile, such as p50, p95 or p99.9")
			}
			t.Budgets[latency.name][Percentile(percentile)], err = gate.duration()
			return err
		})
	})
}

func (p Percentile) String() string { return "p" + strconv.FormatFloat(float64(p), 'f', -1, 64) }

func (w *Waiver) keys() []key {
	line := func(v value) (string, error) {
		text, err := v.text()
		return strings.Join(strings.Fields(text), " "), err
	}
	return []key{field("check", &w.Check, line), field("reason", &w.Reason, line), field("expires", &w.Expires, value.date)}
}

func (t *Target) readWaivers(v value) error {
	t.Waivers = nil
	if isNull(v.node) {
		return nil
	}
	for _, item := range v.items() {
		var w Waiver
		switch err := section("waiver", w.keys()...).read(item); {
		case err != nil:
			return err
		case w.Check == "" || w.Reason == "" || w.Expires.IsZero():
			return item.errorf("a waiver needs all of check, reason and expires")
		case strings.ContainsAny(w.Check, "*?, "):
			return item.errorf("a waiver names exactly one check, as the report spells it, not %q", w.Check)
		case slices.ContainsFunc(t.Waivers, func(other Waiver) bool { return other.Check == w.Check }):
			return item.errorf("the check %q is waived twice", w.Check)
		}
		t.Waivers = append(t.Waivers, w)
	}
	return nil
}
