package reports

import (
	"fmt"
	"os"
	"path/filepath"
)

// MergeInto merges the shards at the given paths, and writes the result with their evidence into dir.
func MergeInto(dir string, paths []string) (*Report, error) {
	replaced, _ := os.Stat(filepath.Join(dir, FileName))
	shards := make([]*Report, len(paths))
	for i, path := range paths {
		var err error
		if shards[i], err = Load(path); err != nil {
			return nil, err
		}
		if info, err := os.Stat(Locate(path)); err == nil && os.SameFile(info, replaced) {
			return nil, fmt.Errorf("the merged report would replace %s: choose another folder", Locate(path))
		}
	}
	if err := mergeable(shards); err != nil {
		return nil, err
	}
	for i, s := range shards {
		if err := s.CopyEvidence(filepath.Dir(Locate(paths[i])), dir, fmt.Sprint("shard-", s.Shard.Index)); err != nil {
			return nil, err
		}
	}
	merged, err := Merge(shards)
	if err != nil {
		return nil, err
	}
	return merged, merged.Write(dir)
}
