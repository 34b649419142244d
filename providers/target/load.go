package target

import (
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

//go:embed bundled/*.yaml
var bundled embed.FS

// Bundled lists the names of the bundled targets.
func Bundled() []string {
	entries, _ := bundled.ReadDir("bundled")
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Load reads a bundled target or a target file, and then applies overrides of the form key=value.
// Relative paths start at the file, and in an override at the working directory.
func Load(nameOrPath string, sets []string) (Target, error) {
	name := strings.ToLower(nameOrPath)
	if data, err := bundled.ReadFile("bundled/" + name + ".yaml"); err == nil {
		return parse(Target{Name: name, source: name}, data, sets)
	}
	data, err := readFile(nameOrPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Target{}, fmt.Errorf("target %q is neither a file nor one of %s", nameOrPath, strings.Join(Bundled(), ", "))
	} else if err != nil {
		return Target{}, fmt.Errorf("reading the target: %w", err)
	}
	file, err := filepath.Abs(nameOrPath)
	if err != nil {
		return Target{}, err
	}
	name = strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
	return parse(Target{Name: name, File: file, source: nameOrPath}, data, sets)
}

// readFile stops one byte past the limit, which is enough to refuse the file.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxBytes+1))
}

func parse(t Target, data []byte, sets []string) (Target, error) {
	root, err := document(data)
	if err != nil {
		return Target{}, fmt.Errorf("%s: %w", t.source, err)
	}
	layers := []value{{node: root, origin: t.source, dir: filepath.Dir(t.File)}}
	for _, set := range sets {
		layer, err := override(set)
		if err != nil {
			return Target{}, err
		}
		layers = append(layers, layer)
	}
	t.sets = sets

	var given []value
	for _, layer := range layers {
		entries, err := layer.entries(foldKey)
		if err != nil {
			return Target{}, err
		}
		given = append(given, entries...)
	}
	if err := t.chooseProvider(given); err != nil {
		return Target{}, err
	}
	t.setDefaults()
	for _, v := range given {
		if err := t.apply(v); err != nil {
			return Target{}, err
		}
	}
	if err := t.check(); err != nil {
		return Target{}, fmt.Errorf("%s: %w", t.source, err)
	}
	return t, nil
}

// override turns a.b=c into the document {a: {b: c}}.
func override(set string) (value, error) {
	key, text, ok := strings.Cut(set, "=")
	if !ok || strings.TrimSpace(key) == "" {
		return value{}, errors.New("--set needs key=value, such as --set memory=512MiB")
	}
	if strings.Contains(text, Withheld) {
		return value{}, fmt.Errorf("--set %q: the report left this value out, as it may be secret; put it back in place of %s", key, Withheld)
	}
	// The last part may hold a dot itself, as in budgets.resume.p99.9.
	path := strings.SplitN(key, ".", 3)
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	literal := len(path) > 1 && secret(key)
	if trimmed := strings.TrimSpace(text); !literal && (strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")) {
		var err error
		if node, err = document([]byte(text)); err != nil {
			return value{}, fmt.Errorf("--set %q: %w", key, err)
		}
	} else {
		node.Tag = "!!str"
	}
	for _, name := range slices.Backward(path) {
		node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{{Kind: yaml.ScalarNode, Value: name}, node}}
	}
	return value{node: node, origin: overrideOrigin, dir: "."}, nil
}
