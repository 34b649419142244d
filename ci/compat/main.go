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
	only := flag.String("only", "", "run the rows whose SUITE/NAME matches this `expression`")
	table := flag.Bool("table", false, "then write the table from the latest report of each row, if all have one")
	flag.Parse()
	log.SetFlags(0)
	caches, err := cache.Dir()
	if err != nil {
		log.Fatal("compat: ", err)
	}
	trees := filepath.Join(caches, "trees")
	if err = runMatrix(context.Background(), trees, *only); *table {
		err = errors.Join(err, writeTable(trees))
	}
	if err != nil {
		log.Fatal("compat: ", err)
	}
}

func runMatrix(ctx context.Context, trees, only string) error {
	chosen, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	rows := slices.DeleteFunc(slices.Clone(matrix), func(r row) bool { return !chosen.MatchString(r.suite + "/" + r.name) })
	if len(rows) == 0 {
		return fmt.Errorf("no row matches %q", only)
	}
	var failures []error
	for _, r := range rows {
		log.Printf("compat: %s/%s", r.suite, r.name)
		if err := r.run(ctx, trees); err != nil {
			failures = append(failures, fmt.Errorf("%s/%s: %w", r.suite, r.name, err))
		}
	}
	return errors.Join(failures...)
}

// out is the folder of the row's report, within its tree.
func (r row) out() string { return "/tmp/compat-" + r.name }

func (r row) run(ctx context.Context, trees string) error {
	var flags []string
	env := []string{"env", "W=/src/bin/wakeproof", "OUT=" + r.out()}
	if r.asUser {
		flags = append(flags, "--user")
	}
	if r.other != "" {
		if err := inTree(ctx, r.other, "ci/setup.sh", r.setup); err != nil {
			return err
		}
		other := filepath.Join(trees, r.other)
		flags, env = append(flags, "--share", other), append(env, "OTHER="+other)
	}
	if strings.Contains(r.script, "$MSB") {
		// On the host, whose npm settings a tree does not have.
		msb, err := msbrelease.Resolve(ctx, msbrelease.Files{Runtime: msbrelease.Default}, "")
		if err != nil {
			return err
		}
		flags, env = append(flags, "--share", filepath.Dir(filepath.Dir(msb.Runtime))), append(env, "MSB="+msb.Runtime)
	}
	folder := filepath.Join(trees, r.suite, r.out())
	if err := errors.Join(inTree(ctx, r.suite, "ci/setup.sh", r.setup), remove.Tree(folder)); err != nil {
		return err
	}
	if err := inTree(ctx, slices.Concat(flags, []string{r.suite}, env, []string{"sh", "-c", r.script})...); err != nil {
		return fmt.Errorf("%w; see %s", err, folder)
	}
	_, err := reports.Load(folder)
	return err
}

func inTree(ctx context.Context, args ...string) error {
	cmd := exec.CommandContext(ctx, "ci/tree.sh", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func (r row) line(report *reports.Report) string {
	runtime := r.name
	for _, c := range report.Environment.Components {
		if c.Name == "runtime" && c.Version != "" {
			runtime = c.Version
		}
	}
	return fmt.Sprintf("| %s | %s | run: %s | %s (%s) |\n", releases[r.suite], runtime, r.what, report.Verdict, report.Tally())
}

func writeTable(trees string) error {
	var lines []string
	for _, r := range matrix {
		report, err := reports.Load(filepath.Join(trees, r.suite, r.out()))
		if err != nil {
			log.Printf("compat: the table stays as it is, since %s/%s has no report", r.suite, r.name)
			return nil //nolint:nilerr // A row that was run and left none has failed already.
		}
		lines = append(lines, r.line(report))
	}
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
