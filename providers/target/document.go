package target

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a target file. Aliases count as what they stand for.
const (
	maxBytes  = 256 << 10
	maxDepth  = 8
	maxValues = 10_000
)

// document parses one YAML document within the limits.
func document(data []byte) (*yaml.Node, error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("a target is limited to %d KiB", maxBytes>>10)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the target is empty; the least that it needs is a line such as `provider: qemu`")
		case errors.Is(err, io.EOF):
			if err := new(extent).add(root, 1); err != nil {
				return nil, err
			}
			return root, refuseTags(root, lines(data))
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The library's message quotes the name, which may be a password.
			return nil, errors.New("YAML reads a leading * as an alias, and this one has no anchor; quote the value")
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(data))
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; a file holds one target", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

// likelyCause names what editors and pasting leave in a file, of which the library's messages say nothing.
func likelyCause(data []byte) string {
	for i, runes := range lines(data) {
		switch line := string(runes); {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.ContainsRune(line, '\u00a0'):
			return fmt.Sprintf(" (line %d holds a no-break space)", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence)", i+1)
		}
	}
	return ""
}

type extent struct{ values, bytes int }

func (e *extent) add(n *yaml.Node, depth int) error {
	line := n.Line
	n = resolve(n)
	e.values++
	e.bytes += len(n.Value)
	switch {
	case depth > maxDepth:
		return fmt.Errorf("line %d: a target is limited to %d levels of nesting", line, maxDepth)
	case e.values > maxValues || e.bytes > maxBytes:
		return fmt.Errorf("line %d: a target is limited to %d values and %d KiB, with aliases expanded", line, maxValues, maxBytes>>10)
	}
	for _, child := range n.Content {
		if err := e.add(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// lineBreak is what the YAML library counts lines by.
var lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")

func lines(data []byte) [][]rune {
	var lines [][]rune
	for _, line := range lineBreak.Split(strings.TrimPrefix(string(data), "\ufeff"), -1) {
		lines = append(lines, []rune(line))
	}
	return lines
}

// refuseTags keeps `verify: ! pidof app` from meaning its opposite. YAML takes the ! for a tag, and
// the library drops a bare one without a trace, so the text itself has to be looked at.
func refuseTags(n *yaml.Node, lines [][]rune) error {
	if n.Kind == yaml.ScalarNode && n.Line <= len(lines) {
		line := lines[n.Line-1]
		rest := line[min(n.Column-1, len(line)):]
		start := strings.TrimLeft(strings.TrimPrefix(string(rest[:min(len(rest), len(n.Anchor)+80)]), "&"+n.Anchor), " \t")
		if strings.HasPrefix(start, "!") && !strings.HasPrefix(start, "!!str ") {
			return fmt.Errorf("line %d: YAML reads a leading ! as a tag and drops it; quote the value", n.Line)
		}
	}
	for _, child := range n.Content {
		if err := refuseTags(child, lines); err != nil {
			return err
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

const overrideOrigin = "--set"

// value is a node with all that an error needs to point at it.
type value struct {
	node *yaml.Node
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

// foldKey makes `Delete_Snapshot` the same key as `delete-snapshot`.
func foldKey(key string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(key)), "_", "-")
}

// entries returns the values of a mapping, named by their keys as spell writes them.
func (v value) entries(spell func(string) string) ([]value, error) {
	if isNull(v.node) {
		return nil, nil
	}
	if v.node.Kind != yaml.MappingNode {
		return nil, v.errorf("expected `key: value` pairs, with a space after each colon")
	}
	var entries []value
	seen := map[string]int{}
	for i := 0; i < len(v.node.Content); i += 2 {
		key := v.node.Content[i]
		entry := v
		entry.node, entry.line = resolve(v.node.Content[i+1]), key.Line
		entry.name = spell(resolve(key).Value)
		entry.key = strings.TrimPrefix(v.key+"."+entry.name, ".")
		if first, ok := seen[entry.name]; ok {
			return nil, entry.errorf("given twice; it is also on line %d", first)
		}
		seen[entry.name] = entry.line
		entries = append(entries, entry)
	}
	return entries, nil
}

// items returns the values of a list. Anything else is a list of one.
func (v value) items() []value {
	if v.node.Kind != yaml.SequenceNode {
		return []value{v}
	}
	items := make([]value, len(v.node.Content))
	for i, node := range v.node.Content {
		items[i] = v
		items[i].node, items[i].line = resolve(node), node.Line
	}
	return items
}
