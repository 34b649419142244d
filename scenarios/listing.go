package scenarios

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/runner"
)

// Overview is the table of scenarios.
func Overview(list []*runner.Scenario) reports.Table {
	table := reports.Table{Title: "Scenarios", Header: []string{"Scenario", "From profile", "Proves"}}
	for _, sc := range list {
		table.Rows = append(table.Rows, []string{sc.Name, cmp.Or(string(sc.From), "none"), sc.Summary})
	}
	return table
}

// anyScenario stands for all of them in a listing.
var anyScenario = &runner.Scenario{Name: "SCENARIO", Summary: "Any scenario can end with these", From: runner.Quick, Checks: runner.CommonChecks()}

func listedName(sc *runner.Scenario, c *runner.Check) string {
	if c.Family {
		return sc.Name + "/" + c.Name + "/*"
	}
	return sc.Name + "/" + c.Name
}

// firstProfile names the smallest profile that includes the check.
func firstProfile(sc *runner.Scenario, c *runner.Check) string {
	for _, p := range runner.Profiles {
		if sc.From != "" && p.AtLeast(sc.From) && (c.Only == nil || c.Only(p)) {
			return string(p.Name)
		}
	}
	return "none"
}

// WriteChecks describes each check for a terminal.
func WriteChecks(w io.Writer, list []*runner.Scenario) error {
	var text strings.Builder
	for _, sc := range append(slices.Clip(list), anyScenario) {
		for _, c := range sc.Checks {
			fmt.Fprintf(&text, "%s (profile: %s; judges: %s)\n    proves   %s\n    failure  %s\n", listedName(sc, c), firstProfile(sc, c), c.Subject(), c.Proves, c.Hint)
			for _, source := range c.Sources {
				fmt.Fprintf(&text, "    report   %s\n", source)
			}
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// WriteManual writes docs/checks.md.
func WriteManual(w io.Writer, list []*runner.Scenario) {
	fmt.Fprint(w, "# Checks\n\nThis page is the output of `wakeproof list --markdown`. A name that ends in `/*` is a family of checks.\n",
		"`wakeproof qualify --target T --check NAME` runs one check, or one family, alone.\n",
		"The links are public reports of the kind of defect that a check is there to catch.\n")
	cell := strings.NewReplacer("|", `\|`, "<", "&lt;").Replace
	for _, sc := range append(slices.Clip(list), anyScenario) {
		fmt.Fprintf(w, "\n## %s\n\n%s.\n\n| Check | From profile | Judges | Proves | A failure usually means | Reports |\n|---|---|---|---|---|---|\n",
			sc.Name, strings.TrimSuffix(sc.Summary, "."))
		for _, c := range sc.Checks {
			var links []string
			for _, source := range c.Sources {
				parts := strings.Split(source, "/")
				links = append(links, fmt.Sprintf("[%s#%s](%s)", parts[max(len(parts)-3, 0)], parts[len(parts)-1], source))
			}
			fmt.Fprintf(w, "| `%s` | %s | %s | %s | %s | %s |\n",
				strings.TrimPrefix(listedName(sc, c), sc.Name+"/"), firstProfile(sc, c), c.Subject(), cell(c.Proves), cell(c.Hint), strings.Join(links, ", "))
		}
	}
}
