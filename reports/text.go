package reports

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits on untrusted text, in bytes.
const (
	maxName = 200
	maxText = 4000
)

// Safe makes untrusted text fit to print: one line of a few thousand bytes at most, in which
// control characters, direction overrides and invalid UTF-8 are spelled out as escapes.
func Safe(text string) string { return printable(text, maxText, false) }

func safeName(text string) string { return printable(text, maxName, false) }

// safeLines is Safe for formats that can keep line breaks apart from their own structure.
func safeLines(text string) string { return printable(text, maxText, true) }

// printable changes nothing in what it has produced, so text may pass through it more than once.
func printable(text string, limit int, keepLines bool) string {
	const roomForNotice = 32
	text = strings.TrimSpace(text)
	if len(text) <= limit && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return strings.Clone(text) // the trimmed text may be a sliver of a huge one
	}
	var out []byte
	cutOut, cutIn := 0, 0
	for i := 0; i < len(text); {
		if len(out) <= limit-roomForNotice {
			cutOut, cutIn = len(out), i
		}
		r, size := utf8.DecodeRuneInString(text[i:])
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\x%02x`, text[i])
		case r == '\t':
			out = append(out, ' ')
		case unicode.IsPrint(r) || r == '\n' && keepLines:
			out = append(out, text[i:i+size]...)
		default:
			out = append(out, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
		if len(out) > limit {
			return fmt.Sprintf("%s… (%d more bytes)", out[:cutOut], len(text)-cutIn)
		}
		i += size
	}
	return string(out)
}

// shortened is for a text that is given in full elsewhere. It keeps both ends, since an error's cause tends to come last.
func shortened(text string, letters int) string {
	if runes := []rune(text); len(runes) > letters {
		return string(runes[:letters/2]) + " … " + string(runes[len(runes)-letters/2:])
	}
	return text
}
