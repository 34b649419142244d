package target

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxBytes bounds a target file, and its environment with aliases expanded.
const maxBytes = 256 << 10

// document parses the one YAML or JSON document in data.
func document(data []byte) (root *yaml.Node, err error) {
	if len(data) > maxBytes {
		return nil, fmt.Errorf("a target is limited to %d KiB", maxBytes>>10)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return nil, err
	}
	if json.Valid(data) {
		data = jsonString.ReplaceAllFunc(data, requote)
	}
	lines := lineBreak.Split(strings.TrimPrefix(string(data), "\ufeff"), -1)
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the target is empty; the least that it needs is a line such as `provider: qemu`")
		case errors.Is(err, io.EOF):
			return root, refuseTags(root, lines)
		case err != nil && strings.Contains(err.Error(), "unknown anchor"):
			// The library's message quotes the name, which may be a password.
			return nil, errors.New("YAML reads a leading * as an alias, and this one has no anchor; quote the value")
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), likelyCause(lines))
		case isNull(doc.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts here; a file holds one target", doc.Line)
		default:
			root = doc.Content[0]
		}
	}
}

var (
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
	// lineBreak is what the YAML library counts lines by.
	lineBreak = regexp.MustCompile("\r\n|[\r\n\u0085\u2028\u2029]")
)

// requote spells a JSON string in escapes that the YAML library has. It lacks \/ and surrogate pairs.
func requote(quoted []byte) []byte {
	var text string
	_ = json.Unmarshal(quoted, &text) // The document is valid JSON.
	return strconv.AppendQuote(nil, text)
}

// likelyCause names what editors and pasting leave in a file, of which the library's messages say nothing.
func likelyCause(lines []string) string {
	for i, line := range lines {
		switch {
		case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.ContainsRune(line, '\u00a0'):
			return fmt.Sprintf(" (line %d holds a no-break space)", i+1)
		case strings.HasPrefix(strings.TrimSpace(line), "//"):
			return fmt.Sprintf(" (line %d starts with //, but a comment starts with #)", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence)", i+1)
		}
	}
	return ""
}

// refuseTags keeps `verify: ! pidof app` from meaning its opposite. YAML takes the ! for a tag, and
// the library drops a bare one without a trace, so the text itself has to be looked at.
func refuseTags(root *yaml.Node, lines []string) error {
	runes := make([][]rune, len(lines)+1)
	for i, line := range lines {
		runes[i] = []rune(line)
	}
	for todo := []*yaml.Node{root}; len(todo) > 0; todo = append(todo[1:], todo[0].Content...) {
		n, line := todo[0], runes[min(todo[0].Line-1, len(lines))]
		rest := string(line[min(n.Column-1, len(line)):min(n.Column+len(n.Anchor)+80, len(line))])
		rest = strings.TrimLeft(strings.TrimPrefix(rest, "&"+n.Anchor), " \t")
		if n.Kind == yaml.ScalarNode && strings.HasPrefix(rest, "!") && !strings.HasPrefix(rest, "!!str ") {
			return fmt.Errorf("line %d: YAML reads a leading ! as a tag and drops it; quote the value", n.Line)
		}
	}
	return nil
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }
