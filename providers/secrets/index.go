package secrets

import (
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const (
	// partLen is the shortest part of a value that is recognised anywhere.
	partLen = 8
	// phraseLen is the same for a part made of plain words, which other text may share by chance.
	phraseLen = 16
	// stumpLen is the same for what is left of a value where a text was cut off.
	stumpLen = 4
)

var (
	// ordinary values are settings. Any text is full of them, so they are withheld only after their name.
	ordinary = regexp.MustCompile(`(?i)^([\x00-\x7f]|-?\d\d?|\d\.\d|[[:punct:]]{2,3}|true|false|yes|no|on|off|null|none|auto|default|enabled|disabled|` +
		`trace|debug|info|warn|warning|error|dev|test|prod|production|root|en|utc)$`)
	// A short word or number is withheld only where it stands alone, not inside a longer one.
	short = regexp.MustCompile(`^([A-Z]?[a-z]{1,5}|[A-Z]{1,5}|\d{1,5}|[\x00-\x7f]{1,3})$`)
	token = regexp.MustCompile(`[^ /:._-]+`)
	word  = regexp.MustCompile(`^[A-Za-z][a-z]{0,11}$`)
)

// index recognises values in plain text.
type index struct {
	parts map[[partLen]byte]part
	// wholes are filed under their first two bytes.
	wholes map[[2]byte][]whole
	values []whole
}

type part struct {
	name  *string
	plain bool
}

// whole is a text that is too short to be recognised by its parts.
type whole struct {
	text, name string
	alone      bool
	// shown is how much of its start is no secret.
	shown int
}

func newIndex(envs []map[string]string) *index {
	x := &index{parts: map[[partLen]byte]part{}, wholes: map[[2]byte][]whole{}}
	for _, env := range envs {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			x.addValue(&name, env[name])
		}
	}
	return x
}

func (x *index) addValue(name *string, value string) {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return
	}
	if ordinary.MatchString(trimmed) {
		x.addWhole(whole{text: *name + "=" + trimmed, name: *name, alone: true, shown: len(*name) + 1})
		return
	}
	x.values = append(x.values, whole{text: trimmed, name: *name})
	x.addText(name, trimmed)
	x.addText(name, strings.Join(strings.Fields(trimmed), " ")) // As a shell's unquoted $NAME gives it.
	for _, form := range slices.Compact([]string{value, trimmed}) {
		x.addEncodings(name, form)
	}
	pieces := strings.Split(trimmed, "\n")
	if address, err := url.Parse(trimmed); err == nil {
		password, _ := address.User.Password()
		pieces = append(pieces, password)
	}
	for _, piece := range pieces {
		if piece = strings.TrimSpace(piece); piece != trimmed && piece != "" && !ordinary.MatchString(piece) {
			x.addText(name, piece)
			x.addEncodings(name, piece)
		}
	}
}

func (x *index) addText(name *string, text string) {
	if len(text) < phraseLen {
		x.addWhole(whole{text: text, name: *name, alone: len(text) < 6 && short.MatchString(text)})
	}
	odd := make([]bool, len(text))
	for _, at := range token.FindAllStringIndex(text, -1) {
		if !word.MatchString(text[at[0]:at[1]]) {
			copy(odd[at[0]:], slices.Repeat([]bool{true}, at[1]-at[0]))
		}
	}
	for i := 0; i+partLen <= len(text); i++ {
		// A part that only touches something odd, as "snapshot" does in "snapshot-7", is still plain.
		x.addPart(text[i:], part{name, !slices.Contains(odd[i:i+partLen], true)})
	}
}

func (x *index) addEncodings(name *string, value string) {
	forms := []string{hex.EncodeToString([]byte(value)), strings.ToUpper(hex.EncodeToString([]byte(value)))}
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(value)), encoding.EncodeToString([]byte(value+"\n")))
		// Inside longer data, only the digits that depend on the value alone are known.
		for before := range 3 {
			digits := encoding.EncodeToString(append(make([]byte, before), value...))
			forms = append(forms, digits[(before*8+5)/6:(before+len(value))*8/6])
		}
	}
	for _, form := range forms {
		if len(form) < partLen && len(form) > 2 {
			x.addWhole(whole{text: form, name: *name, alone: len(form) < 4 || len(value) < 3})
		}
		for i := 0; i+partLen <= len(form); i++ {
			x.addPart(form[i:], part{name: name})
		}
	}
}

func (x *index) addPart(text string, p part) {
	key := [partLen]byte([]byte(text[:partLen]))
	if known, ok := x.parts[key]; !ok || known.plain {
		x.parts[key] = p
	}
}

func (x *index) addWhole(w whole) {
	if len(w.text) > 1 {
		key := [2]byte{w.text[0], w.text[1]}
		x.wholes[key] = append(x.wholes[key], w)
	}
}

func (x *index) find(text string) []span {
	return slices.Concat(x.findParts(text), x.findWholes(text), x.findStumps(text))
}

func (x *index) findParts(text string) (found []span) {
	var run span
	plain := true
	for i := 0; i+partLen <= len(text)+1; i++ {
		var p part
		if i+partLen <= len(text) {
			p = x.parts[[partLen]byte([]byte(text[i:i+partLen]))]
		}
		if p.name != nil {
			if run.end == 0 {
				run, plain = span{start: i, name: *p.name}, true
			}
			run.end, plain = i+partLen, plain && p.plain
			continue
		}
		if run.end > 0 && (!plain || run.end-run.start >= phraseLen) {
			found = append(found, run)
		}
		run = span{}
	}
	return found
}

func (x *index) findWholes(text string) (found []span) {
	joined := func(i int) bool {
		return i > 0 && i < len(text) && isAlphanumeric(text[i-1]) && isAlphanumeric(text[i])
	}
	for i := 0; i+1 < len(text); i++ {
		for _, w := range x.wholes[[2]byte{text[i], text[i+1]}] {
			if end := i + len(w.text); strings.HasPrefix(text[i:], w.text) && (!w.alone || !joined(i) && !joined(end)) {
				found = append(found, span{i + w.shown, end, w.name})
			}
		}
	}
	return found
}

// findStumps finds the end of a value at the start of the text, and its start at the end.
func (x *index) findStumps(text string) (found []span) {
	body := strings.TrimRight(text, "\r\n")
	for _, v := range x.values {
		for n := stumpLen; n < min(phraseLen, len(v.text)); n++ {
			if stump := v.text[len(v.text)-n:]; strings.HasPrefix(body, stump) && !word.MatchString(stump) {
				found = append(found, span{0, n, v.name})
			}
			if stump := v.text[:n]; strings.HasSuffix(body, stump) && !word.MatchString(stump) {
				found = append(found, span{len(body) - n, len(body), v.name})
			}
		}
	}
	return found
}

func isAlphanumeric(c byte) bool {
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}
