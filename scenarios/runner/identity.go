package runner

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/wakeproof/wakeproof/providers/prepare"
	"github.com/wakeproof/wakeproof/reports"
)

// Identify brings the report's account of the target's files up to date with what guests have run
// on. The error says that the runtime has changed under the run, which must then stop.
func (r *Runner) Identify() error {
	if r.Install == nil {
		return nil
	}
	files, err := r.Install.Identity()
	d := r.Install.Description
	versions := map[string]string{"helper": d.HelperVersion, prepare.RoleRuntime: strings.TrimSpace(d.RuntimeName + " " + d.RuntimeVersion)}
	if !hasRuntime(files) && versions[prepare.RoleRuntime] != "" {
		files = append(files, prepare.File{Role: prepare.RoleRuntime})
	}
	var components []reports.Component
	for _, f := range files {
		components = append(components, reports.Component{Name: f.Role, Version: cmp.Or(versions[f.Role], f.Version), SHA256: f.SHA256, Path: f.Path})
	}
	r.reportMu.Lock()
	defer r.reportMu.Unlock()
	r.Report.Environment.Components = append(components, r.self)
	return err
}

// identifyShard boots a guest to find a runtime that no file names. A shard may boot none otherwise,
// and could then not be merged with the others.
func (r *Runner) identifyShard(ctx context.Context) {
	if files, _ := r.Install.Identity(); r.Options.Shard.Count > 0 && r.described == nil && !hasRuntime(files) {
		_ = r.Install.LookAtGuest(ctx) // The checks will say why a guest does not boot.
	}
}

func hasRuntime(files []prepare.File) bool {
	return slices.ContainsFunc(files, func(f prepare.File) bool { return f.Role == prepare.RoleRuntime })
}
