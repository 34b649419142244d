package reports

import "fmt"

// A few bytes of JSON can stand for hundreds in memory and in each format, so the entries of lists
// and maps are counted while a report is read, before anything is decoded.
const (
	// maxEntries bounds all lists and maps together, and so any that is added later.
	maxEntries = 200_000
	maxDepth   = 64
)

// longLists grow with a run's length, and have bounds of their own, each for the whole report.
var longLists = map[string]int{"samples_ms": maxOperations, "samples": 1_000_000, "steps": 3_000_000, "events": 200_000, "ranges": 1_000_000}

// counter is an io.Writer that fails as soon as the JSON written to it is past a limit. It leaves
// the syntax to the decoder.
type counter struct {
	// entries is by the name of a long list, and under "" for all else.
	entries map[string]int
	open    []container
	// text is the start of the latest string.
	text            []byte
	quoted, escaped bool
}

type container struct {
	name   string
	object bool
	// free is for an element of a long list, whose fields take no room of their own.
	free bool
}

func (c *counter) Write(data []byte) (int, error) {
	for _, b := range data {
		var err error
		switch {
		case c.quoted:
			c.quoted, c.escaped = b != '"' || c.escaped, b == '\\' && !c.escaped
			if c.quoted && len(c.text) < 40 {
				c.text = append(c.text, b)
			}
		case b == '"':
			c.quoted, c.text = true, c.text[:0]
		case b == '{' || b == '[':
			err = c.enter(b == '{')
		case len(c.open) == 0:
		case b == '}' || b == ']':
			c.open = c.open[:len(c.open)-1]
		case b == ',':
			err = c.count()
		}
		if err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (c *counter) enter(object bool) error {
	if len(c.open) == maxDepth {
		return fmt.Errorf("a report may have a depth of %d at most", maxDepth)
	}
	next := container{object: object}
	if len(c.open) > 0 {
		if parent := c.open[len(c.open)-1]; parent.object {
			next.name = string(c.text)
		} else {
			next.free = object && longLists[parent.name] > 0
		}
	}
	c.open = append(c.open, next)
	return c.count()
}

func (c *counter) count() error {
	in := c.open[len(c.open)-1]
	if in.free {
		return nil
	}
	if limit, long := longLists[in.name]; long {
		if c.entries[in.name]++; c.entries[in.name] > limit {
			return fmt.Errorf("a report may have %d entries of %q at most", limit, in.name)
		}
	} else if c.entries[""]++; c.entries[""] > maxEntries {
		return fmt.Errorf("a report's lists and maps may have %d entries at most, and this one passes that%s", maxEntries, c.where())
	}
	return nil
}

func (c *counter) where() (place string) {
	for _, in := range c.open {
		if in.name != "" {
			place = fmt.Sprintf(" in %q", in.name)
		}
	}
	return place
}
