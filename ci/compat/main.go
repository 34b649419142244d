// Command compat runs the matrix of hosts and runtimes in trees of Debian releases, and writes the
// support table. `make compat` runs it from the top of the checkout, as root.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers/backends/microsandbox/msbrelease"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/providers/host/remove"
	"github.com/wakeproof/wakeproof/reports"
)

const (
	page = "docs/support.md"
	// tableHead begins the table, which is the end of the page.
	tableHead = "| Host | Runtime | Evidence | Result |\n| --- | --- | --- | --- |\n"
)

func main() {
	only := flag.String("only", "", "run the rows whose SUITE/NAME matches this `expression`, and leave the table alone")
	flag.Parse()
	log.SetFlags(0)
	if err := runMatrix(context.Background(), *only); err != nil {
		log.Fatal("compat: ", err)
	}
}

func runMatrix(ctx context.Context, only string) error {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	var lines []string
	var failures []error
	for _, r := range matrix {
		if !chosen.MatchString(r.suite + "/" + r.name) {
			continue
		}
		log.Printf("compat: %s/%s", r.suite, r.name)
		report, err := r.run(ctx)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s/%s: %w", r.suite, r.name, err))
		}
		lines = append(lines, r.line(report))
	}
	if len(lines) == 0 {
		return fmt.Errorf("no row matches %q", only)
	}
	if only == "" {
		failures = append(failures, writeTable(lines))
	}
	return errors.Join(failures...)
}

// run returns the report of a row that did not pass as well, if there is one.
func (r row) run(ctx context.Context) (*reports.Report, error) {
	caches, err := cache.Dir()
	if err != nil {
		return nil, err
	}
	trees, out := filepath.Join(caches, "trees"), "/tmp/compat-"+r.name
	var flags []string
	env := []string{"env", "W=/src/bin/wakeproof", "OUT=" + out}
	if r.asUser {
		flags = append(flags, "--user")
	}
	if r.other != "" {
		if err := inTree(ctx, r.other, "ci/setup.sh", r.setup); err != nil {
			return nil, err
		}
		other := filepath.Join(trees, r.other)
		flags, env = append(flags, "--share", other), append(env, "OTHER="+other)
	}
	if strings.Contains(r.script, "$MSB") {
		// On the host, whose npm settings a tree does not have.
		msb, err := msbrelease.Resolve(ctx, msbrelease.Files{Runtime: msbrelease.Default}, "")
		if err != nil {
			return nil, err
		}
		flags, env = append(flags, "--share", filepath.Dir(filepath.Dir(msb.Runtime))), append(env, "MSB="+msb.Runtime)
	}
	folder := filepath.Join(trees, r.suite, out)
	if err := errors.Join(inTree(ctx, r.suite, "ci/setup.sh", r.setup), remove.Tree(folder)); err != nil {
		return nil, err
	}
	runErr := inTree(ctx, slices.Concat(flags, []string{r.suite}, env, []string{"sh", "-c", r.script})...)
	report, err := reports.Load(folder)
	if runErr != nil {
		return report, fmt.Errorf("%w; see %s", runErr, folder)
	}
	return report, err
}

func inTree(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "ci/tree.sh", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (r row) line(report *reports.Report) string {
	runtime, result := r.name, "no report"
	if report != nil {
		result = fmt.Sprintf("%s (%s)", report.Verdict, report.Tally())
		for _, c := range report.Environment.Components {
			if c.Name == "runtime" && c.Version != "" {
				runtime = c.Version
			}
		}
	}
	return fmt.Sprintf("| %s | %s | run: %s | %s |\n", releases[r.suite], runtime, r.what, result)
}

func writeTable(lines []string) error {
	text, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	for _, u := range unrun {
		lines = append(lines, fmt.Sprintf("| %s | %s | read from source only | %s |\n", u[0], u[1], u[2]))
	}
	prose, _, _ := strings.Cut(string(text), tableHead)
	return os.WriteFile(page, []byte(prose+tableHead+strings.Join(lines, "")), 0o644)
}
