package target

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
)

// Bundled lists the names of the bundled targets.
func Bundled() []string { return slices.Sorted(maps.Keys(bundled())) }

func bundled() map[string]string {
	targets := map[string]string{}
	for _, d := range backends.All {
		maps.Copy(targets, d.Targets)
	}
	return targets
}

// Load reads a bundled target or a target file, and then applies overrides of the form key=value.
// Relative paths start at the file, and in an override at the working directory.
func Load(nameOrPath string, sets []string) (Target, error) {
	name := strings.ToLower(nameOrPath)
	if text, ok := bundled()[name]; ok {
		return parse(Target{Name: name, source: name}, []byte(text), sets)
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
	layers := []value{{Node: root, origin: t.source, dir: filepath.Dir(t.File)}}
	for _, set := range sets {
		layer, err := override(set)
		if err != nil {
			return Target{}, err
		}
		layers = append(layers, layer)
	}
	t.sets = sets
	backend, scripts, err := chooseBackend(t.source, layers)
	if err != nil {
		return Target{}, err
	}
	var base []value
	for _, text := range []string{defaults, cmp.Or(backend.Defaults, "{}"), cmp.Or(scripts, "{}")} {
		node, err := document([]byte(text))
		if err != nil {
			return Target{}, err
		}
		base = append(base, value{Node: node, origin: "the defaults"})
	}
	merged := &yaml.Node{Kind: yaml.MappingNode}
	for i, layer := range append(base, layers...) {
		node, err := format(backend).read(layer)
		if err != nil {
			return Target{}, err
		}
		if i > len(base) || i == len(base) && t.File != "" {
			t.userScripts = t.userScripts || slices.ContainsFunc(node.Content, func(n *yaml.Node) bool { return n.Value == "commands" })
		}
		merge(merged, node)
	}
	if err = merged.Decode(&t); err == nil {
		err = t.check()
	}
	if err != nil {
		return Target{}, fmt.Errorf("%s: %w", t.source, err)
	}
	if t.Workload.Client != "" && !t.Expects(Network) { // Or the client would silently not run.
		t.Expect = append(t.Expect, Network)
	}
	return t, nil
}

// chooseBackend comes first, because the backend decides the defaults and which keys exist.
// A provider such as gvisor stands for the backend of that bundled target, whose text is returned.
func chooseBackend(source string, layers []value) (backend backends.Descriptor, base string, err error) {
	keys := format(backend)
	for _, layer := range layers {
		_, err := mapping(foldKey, func(v value) (*yaml.Node, error) {
			switch {
			case v.name == "providers", v.name == "engines", v.name == "placement",
				v.name == "provider" && (v.Kind != yaml.ScalarNode || strings.Contains(v.Value, ",")):
				return nil, v.errorf("a deployment has exactly one provider, so provider maps and per-engine placement are refused; write one line such as `provider: qemu`")
			case v.name == "provider":
				backend, _ = backends.Named(providers.Kind(foldKey(v.Value)))
				base = ""
				for _, d := range backends.All {
					if text, ok := d.Targets[foldKey(v.Value)]; ok && backend.Name == "" {
						backend, base, v.Value = d, text, string(d.Name)
					}
				}
				return provider(v)
			}
			return nil, keys.know(v)
		})(layer)
		if err != nil {
			return backend, "", err
		}
	}
	if backend.Name == "" {
		err = fmt.Errorf("%s: the key \"provider\" is missing; it is one of %s", source, join(providerNames()))
	}
	return backend, base, err
}

// merge lays one mapping over another. Mappings within them are merged too; other values are replaced.
func merge(under, over *yaml.Node) {
	values := map[string]*yaml.Node{}
	for pair := range slices.Chunk(under.Content, 2) {
		values[pair[0].Value] = pair[1]
	}
	for pair := range slices.Chunk(over.Content, 2) {
		switch old := values[pair[0].Value]; {
		case old == nil:
			under.Content = append(under.Content, pair...)
		case old.Kind == yaml.MappingNode:
			merge(old, pair[1])
		default:
			*old = *pair[1]
		}
	}
}

// check refuses settings that cannot hold together.
func (t Target) check() error {
	// The guest's kernel, its page tables and our own programs need the rest.
	if room := t.Memory - 96*MiB - t.Memory/16; t.Challenge > room {
		enough := ((t.Challenge+96*MiB)*16/15 + MiB) / MiB * MiB
		return fmt.Errorf("a challenge of %s does not fit in a guest with %s of memory: raise memory to at least %s, or lower challenge",
			t.Challenge, t.Memory, enough)
	}
	if t.Workload.Client != "" && t.Workload.Port == 0 {
		return errors.New("workload.client needs workload.port: the TCP port on which the service listens in the guest")
	}
	if check := t.Backend().Check; check != nil {
		return check(t.BackendSettings())
	}
	return nil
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
	node := textNode(text)
	literal := len(path) > 1 && secret(key)
	if trimmed := strings.TrimSpace(text); !literal && (strings.HasPrefix(trimmed, "{") || strings.HasPrefix(trimmed, "[")) {
		var err error
		if node, err = document([]byte(text)); err != nil {
			return value{}, fmt.Errorf("--set %q: %w", key, err)
		}
	}
	for _, name := range slices.Backward(path) {
		node = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{textNode(name), node}}
	}
	return value{Node: node, origin: overrideOrigin, dir: "."}, nil
}
