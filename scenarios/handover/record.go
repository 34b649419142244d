// Package handover carries suspended sandboxes to another host or another day, and judges them there.
// It writes to the handover's folder only while leaving it, and otherwise to the run's work directory.
package handover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/klauspost/cpuid/v2"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/reports"
	"github.com/wakeproof/wakeproof/scenarios/sandbox"
)

const formatVersion = 1

// The files of a handover. The sums are written last, so a folder that has them was left whole.
const (
	recordFile  = "handover.json"
	archiveFile = "sandboxes.tar"
	sumsFile    = "SHA256SUMS"
)

const maxRecordBytes = 16 << 20

// record is all that it takes to judge the sandboxes later.
type record struct {
	FormatVersion int                 `json:"format_version"`
	LeftAt        time.Time           `json:"left_at"`
	Environment   reports.Environment `json:"environment"`
	CPUFeatures   []string            `json:"cpu_features"`
	// WorkID and WorkDir are those of the run that left it. The archive holds entries of WorkDir, and
	// every path below lies in there.
	WorkID       string                    `json:"work_id"`
	WorkDir      string                    `json:"work_dir"`
	UID          int                       `json:"uid"`
	Installation providers.InstallationID  `json:"installation"`
	Home         string                    `json:"home"`
	Sandboxes    map[string]sandbox.Stored `json:"sandboxes"`
}

func cpuFeatures() []string {
	return strings.Fields(strings.ToLower(strings.Join(cpuid.CPU.FeatureSet(), " ")))
}

// save packs the entries of the work directory into dir, and makes it all durable.
func (rec *record) save(ctx context.Context, dir string, entries []string) error {
	archive := filepath.Join(dir, archiveFile)
	data, err := json.MarshalIndent(rec, "", "  ")
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, recordFile), data, 0o600), os.WriteFile(archive, nil, 0o600)); err != nil {
		return err
	}
	// One archive keeps holes, links, modes and owners through whatever carries the folder.
	if err := tar(ctx, append([]string{"--create", "--sparse", "--file", archive, "--directory", rec.WorkDir, "--"}, entries...)...); err != nil {
		return err
	}
	var sums []byte
	for _, name := range []string{recordFile, archiveFile} {
		sum, err := cache.FileSHA256(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%s  %s\n", sum, name)
	}
	if err := (helper.Disk{}).Sync([]string{dir}); err != nil {
		return err
	}
	return helper.Disk{}.Write(filepath.Join(dir, sumsFile), sums)
}

func tar(ctx context.Context, args ...string) error {
	if said, err := exec.CommandContext(ctx, "tar", append([]string{"--numeric-owner", "--force-local", "--xattrs"}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("tar: %w: %.500s", err, said)
	}
	return nil
}

// load reads a handover's record, once each of its files has proved to be whole.
func load(dir string) (*record, error) {
	read := func(name string) ([]byte, error) {
		f, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		defer f.Close()
		return io.ReadAll(io.LimitReader(f, maxRecordBytes))
	}
	sums, err := read(sumsFile)
	if err != nil {
		return nil, fmt.Errorf("the handover is not whole: %w", err)
	}
	for _, name := range []string{recordFile, archiveFile} {
		path := filepath.Join(dir, name)
		listed := regexp.MustCompile(`(?m)^([0-9a-f]{64})  ` + regexp.QuoteMeta(name) + `\r?$`).FindSubmatch(sums)
		switch sum, err := cache.FileSHA256(path); {
		case err != nil:
			return nil, fmt.Errorf("the handover is not whole: %w", err)
		case listed == nil:
			return nil, fmt.Errorf("%s is damaged or half copied: it has no line for %s", filepath.Join(dir, sumsFile), name)
		case string(listed[1]) != sum:
			return nil, fmt.Errorf("%s is damaged or half copied: it does not match %s", path, sumsFile)
		}
	}
	data, err := read(recordFile)
	if err != nil {
		return nil, err
	}
	rec, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", filepath.Join(dir, recordFile), err)
	}
	return rec, nil
}

var identifier = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// parse refuses paths outside the work directory, since the run will write and remove there.
func parse(data []byte) (*record, error) {
	var rec record
	switch err := json.Unmarshal(data, &rec); {
	case rec.FormatVersion != formatVersion && (err == nil || rec.FormatVersion != 0):
		return nil, fmt.Errorf("its format_version is %d, and this wakeproof reads %d", rec.FormatVersion, formatVersion)
	case err != nil:
		return nil, err
	case !identifier.MatchString(rec.WorkID) || !filepath.IsAbs(rec.WorkDir):
		return nil, errors.New("it names no work directory")
	}
	for _, kind := range kinds {
		if rec.Sandboxes[kind.name].Challenge == nil {
			return nil, fmt.Errorf("it lacks the sandbox %q", kind.name)
		}
	}
	var outside error
	rec.eachPath(func(path *string, depth int) {
		rest, inside := strings.CutPrefix(*path, rec.WorkDir+"/")
		if !inside || filepath.Clean(*path) != *path || strings.Count(rest, "/") < depth {
			outside = fmt.Errorf("%q is not among the handover's own files", *path)
		}
	})
	return &rec, outside
}

// eachPath visits every path, with how many directories at least lie between it and the work directory.
func (rec *record) eachPath(visit func(path *string, depth int)) {
	visit(&rec.Home, 0)
	for name, b := range rec.Sandboxes {
		paths := append(b.Spec.Image.Paths(), &b.Allocation.StateDir, &b.Allocation.SnapshotDir, &b.Allocation.WorkspaceDir)
		for i := range b.Snapshot.Paths {
			paths = append(paths, &b.Snapshot.Paths[i])
		}
		for i, path := range paths {
			if *path != "" || i >= len(b.Spec.Image.Paths()) {
				visit(path, 1)
			}
		}
		rec.Sandboxes[name] = b
	}
}
