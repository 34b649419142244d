package secrets_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeproof/wakeproof/providers/secrets"
	"github.com/wakeproof/wakeproof/providers/secrets/secrettest"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func inner(quoted string) string { return quoted[1 : len(quoted)-1] }

var quotings = map[string]func(string) string{
	"none":     func(s string) string { return s },
	"Go":       func(s string) string { return inner(strconv.Quote(s)) },
	"Go ASCII": func(s string) string { return inner(strconv.QuoteToASCII(s)) },
	"JSON":     func(s string) string { data, _ := json.Marshal(s); return inner(string(data)) },
	"shell":    func(s string) string { return strings.ReplaceAll(s, "'", `'\''`) },
	"dash":     func(s string) string { return strings.ReplaceAll(s, "'", `'"'"'`) },
	"path":     url.PathEscape,
	"HTML":     html.EscapeString,
}

var encodings = map[string]func(string) string{
	"none":       func(s string) string { return s },
	"trimmed":    strings.TrimSpace,
	"query":      url.QueryEscape,
	"hex":        func(s string) string { return hex.EncodeToString([]byte(s)) },
	"HEX spaced": func(s string) string { return fmt.Sprintf("% X", s) },
	"base64":     func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
	"base64 URL": func(s string) string { return base64.URLEncoding.EncodeToString([]byte(s + "\n")) },
	"base64 +1":  func(s string) string { return base64.StdEncoding.EncodeToString([]byte(":" + s + ";")) },
	"base64 +2":  func(s string) string { return base64.StdEncoding.EncodeToString([]byte("u:" + s + ";")) },
	"wrapped": func(s string) string {
		return regexp.MustCompile(".{76}").ReplaceAllString(base64.StdEncoding.EncodeToString([]byte(s)), "$0\n")
	},
}

func TestNoEncodingOfAValueSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := secrettest.Value().Draw(t, "value")
		set := secrets.Of(map[string]string{"T": value})
		for _, name := range slices.Sorted(maps.Keys(encodings)) {
			quoting := rapid.SampledFrom(slices.Sorted(maps.Keys(quotings))).Draw(t, "quoting")
			got := set.Redact("before «" + quotings[quoting](encodings[name](value)) + "» after")
			// Digits of base64 that also depend on a neighbour may stay, and so may white space at the ends.
			if !regexp.MustCompile(`^before «.{0,3}(\$T)+(?s:.{0,12})» after$`).MatchString(got) || secrettest.Leak(value, got) != "" {
				t.Fatalf("%s, quoted for %s: %q", name, quoting, got)
			}
		}
	})
}

func TestRedact(t *testing.T) {
	for _, c := range []struct{ value, text, want string }{
		{"1", "exit 1 after 10 s with T=1, not T=12", "exit 1 after 10 s with T=$T, not T=12"},
		{"true", "true is true", "true is true"},
		{"", "nothing", "nothing"},
		{"4711", "pin 4711, process 147110", "pin $T, process 147110"},
		{"rest", `rest in restore, "a\nrest"`, `$T in restore, "a\n$T"`},
		{"x7Qz", "a line\nx7Qz\nanother", "a line\n$T\nanother"},
		{"x7Qz", "gluedx7Qzin", "glued$Tin"},
		{"snapshot-service", "no snapshot for snapshot-service", "no snapshot for $T"},
		{"correct horse battery staple", "a horse battery staple!", "a$T!"},
		{"k3y-9f8e7d6c5b4a39281706", "part 7d6c5b4a3 of it", "part $T of it"},
		{"k3y-9f8e7d6c5b4a39281706", "81706 and k3y-9\n", "$T and $T\n"},
		{"first1\nab3\n", "only ab3 then first1", "only $T then $T"},
		{"one1\n  two2\n", "one1 two2", "$T"},
		{"postgres://me:pw42@db/x", "pw42 was refused by postgres", "$T was refused by postgres"},
		{"🔑/🔑", `"\ud83d\udd11\/\ud83d\udd11" b'\xf0\x9f\x94\x91/\360\237\224\221'`, `"$T" b'$T'`},
		{`a"b\c`, strconv.Quote(strconv.Quote(strconv.Quote(`a"b\c`))), `"\"\\\"$T\\\"\""`},
	} {
		if got := secrets.Redact(secrets.With(t.Context(), secrets.Of(map[string]string{"T": c.value})), c.text); got != c.want {
			t.Errorf("with the value %q, %q became %q, want %q", c.value, c.text, got, c.want)
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("s3cr3t", `\u00e9 %41 '\'' &amp; 0a 1b`, "\r\n\\")
	f.Fuzz(func(t *testing.T, value, before, after string) {
		value = "Q7" + value + "7Q"
		if got := secrets.Of(map[string]string{"_": value}).Redact(before + value + after); strings.Contains(got, value) {
			t.Errorf("%q", got)
		}
	})
}

func BenchmarkRedactLog(b *testing.B) {
	set := secrets.Of(map[string]string{"T": secrettest.Value().Example(1)})
	log := strings.Repeat("[ 12.5] a+b said \"it\\'s 50%25\" at 0a 1b, &lt; '' and so on and so forth\n", 3600)
	b.SetBytes(int64(len(log)))
	for b.Loop() {
		set.Redact(log)
	}
}
