package target

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A rule checks a value as people write it, and returns it in the one spelling that the YAML
// library decodes into a Target.
type rule func(value) (*yaml.Node, error)

const overrideOrigin = "--set"

// value is a node with all that an error needs to point at it.
type value struct {
	*yaml.Node
	// name is its own key, and key the dotted path to it.
	name, key string
	origin    string
	line      int
	// dir is where its relative paths start.
	dir string
}

func (v value) errorf(format string, args ...any) error {
	where := v.origin
	if v.origin != overrideOrigin {
		where += fmt.Sprintf(": line %d", max(v.line, 1))
	}
	if v.key != "" {
		where += fmt.Sprintf(": key %q", v.key)
	}
	return fmt.Errorf("%s: %s", where, fmt.Sprintf(format, args...))
}

func (v value) child(n *yaml.Node, line int) value {
	if v.Node, v.line = n, line; n.Kind == yaml.AliasNode {
		v.Node = n.Alias
	}
	return v
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// foldKey makes `Delete_Snapshot` the same key as `delete-snapshot`.
func foldKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
}

// mapping applies each to the values of a mapping, whose keys it spells anew.
func mapping(spell func(string) string, each rule) rule {
	return func(v value) (*yaml.Node, error) {
		if v.Kind != yaml.MappingNode && !isNull(v.Node) {
			return nil, v.errorf("expected `key: value` pairs, with a space after each colon")
		}
		out, seen := &yaml.Node{Kind: yaml.MappingNode}, map[string]int{}
		for pair := range slices.Chunk(v.Content, 2) {
			entry := v.child(pair[1], pair[0].Line)
			entry.name = spell(v.child(pair[0], 0).Value)
			entry.key = strings.TrimPrefix(v.key+"."+entry.name, ".")
			if first, ok := seen[entry.name]; ok {
				return nil, entry.errorf("given twice; it is also on line %d", first)
			}
			seen[entry.name] = entry.line
			node, err := each(entry)
			if err != nil {
				return nil, err
			}
			out.Content = append(out.Content, textNode(entry.name), node)
		}
		return out, nil
	}
}

// section is a mapping with fixed keys.
type section map[string]rule

func (s section) read(v value) (*yaml.Node, error) {
	return mapping(foldKey, func(entry value) (*yaml.Node, error) {
		if err := s.know(entry); err != nil {
			return nil, err
		}
		return s[entry.name](entry)
	})(v)
}

func (s section) know(v value) error {
	if s[v.name] == nil {
		return v.errorf("unknown key; the keys here are %s", join(slices.Sorted(maps.Keys(s))))
	}
	return nil
}

// list applies each to the items of a list. Anything else is a list of one.
func list(v value, each rule) (*yaml.Node, error) {
	items, out := v.Content, &yaml.Node{Kind: yaml.SequenceNode}
	if v.Kind != yaml.SequenceNode {
		items = []*yaml.Node{v.Node}
	}
	for _, item := range items {
		node, err := each(v.child(item, item.Line))
		if err != nil {
			return nil, err
		}
		out.Content = append(out.Content, node)
	}
	return out, nil
}

// text takes a scalar as it was written. Its own errors never quote it, for it may be a secret.
func text(tidy func(v value, text string) (string, error)) rule {
	return func(v value) (*yaml.Node, error) {
		written := v.Value
		switch {
		case v.Kind != yaml.ScalarNode:
			return nil, v.errorf("expected one value, not a list or a map; quote text that starts with [ or {")
		case strings.ContainsRune(written, 0):
			return nil, v.errorf("the value holds a NUL character")
		case isNull(v.Node):
			written = ""
		}
		written, err := tidy(v, written)
		if err != nil {
			return nil, v.errorf("%v", err)
		}
		return textNode(written), nil
	}
}

// word takes a scalar in any letter case, and says what it wanted if parse declines. The library
// reads what parse returns as a number, a duration or a date, as the field requires.
func word[T any](wanted string, parse func(word string) (T, bool)) rule {
	read := text(func(v value, text string) (string, error) {
		parsed, ok := parse(strings.ToLower(strings.TrimSpace(text)))
		if !ok {
			return "", fmt.Errorf("expected %s, not %.80q", wanted, v.Value)
		}
		return fmt.Sprint(parsed), nil
	})
	return func(v value) (*yaml.Node, error) {
		node, err := read(v)
		if err == nil {
			node.Tag = ""
		}
		return node, err
	}
}

func oneOf[T ~string](choices ...T) rule {
	return word("one of "+join(choices), func(word string) (string, bool) {
		return foldKey(word), slices.Contains(choices, T(foldKey(word)))
	})
}

func join[T ~string](words []T) string {
	texts := make([]string, len(words))
	for i, word := range words {
		texts[i] = string(word)
	}
	return strings.Join(texts, ", ")
}

// absolute refuses an empty path, which would qualify the default in place of the user's own file.
func absolute(v value, path string) (string, error) {
	path = strings.TrimSpace(path)
	switch rest, inHome := strings.CutPrefix(path, "~/"); {
	case path == "":
		return "", errors.New("expected a path; leave the key out for the default")
	case inHome:
		home, err := os.UserHomeDir()
		return filepath.Join(home, rest), err
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	default:
		return filepath.Abs(filepath.Join(v.dir, path))
	}
}
