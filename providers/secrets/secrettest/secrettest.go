// Package secrettest makes secrets for tests to plant, and looks for them without the help of the
// code that is meant to remove them.
package secrettest

import (
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"regexp"
	"strings"

	"pgregory.net/rapid"
)

// Value generates secrets: short, long, of several lines, with quotes, and not ASCII. Each has
// stretches that no other text holds by chance, which Leak goes by.
func Value() *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		stretch := func(n int) string {
			text := make([]byte, n)
			for i := range text {
				alphabet := []string{"GHJKQVWXYZ", "23456789", "ghjkqvwxyz"}[i%3]
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			return string(text)
		}
		parts := []string{stretch(rapid.SampledFrom([]int{4, 5, 7, 12, 40, 1200}).Draw(t, "length"))}
		joints := []string{"\n", "\n  ", " ", `"`, "'", `\`, `\n`, "/", "%41", "+", "$", "<&>", "é", "鍵", "🔑", "\t"}
		for _, joint := range rapid.SliceOfN(rapid.SampledFrom(joints), 0, 5).Draw(t, "joints") {
			parts = append(parts, joint, stretch(4+random.IntN(20)))
		}
		return strings.Join(parts, "") + rapid.SampledFrom([]string{"", "\n"}).Draw(t, "end")
	})
}

var stretches = regexp.MustCompile(`([GHJKQVWXYZ][2-9][ghjkqvwxyz])+[GHJKQVWXYZ]?[2-9]?`)

// Leak returns a piece of a Value that text holds, plain or in hex or base64, or "" if there is none.
func Leak(value, text string) string {
	for _, stretch := range stretches.FindAllString(value, -1) {
		n := min(len(stretch), 6)
		for i := 0; i+n <= len(stretch); i++ {
			piece := []byte(stretch[i : i+n])
			for _, form := range []string{string(piece), hex.EncodeToString(piece), base64.RawStdEncoding.EncodeToString(piece)} {
				if strings.Contains(text, form) {
					return form
				}
			}
		}
	}
	return ""
}
