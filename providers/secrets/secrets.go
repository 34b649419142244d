// Package secrets takes the values of a guest's environment out of text that a guest, a runtime or
// a helper has printed. Redact text where it enters, before it is cut or quoted, and never redact
// data that is compared or that a user asked for. The package touches nothing on the host.
package secrets

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
)

// Set is the values to withhold. The nil Set has none.
type Set struct{ index func() *index }

// Of returns the values of environments, which must not change afterwards. It costs nothing until
// there is text to redact.
func Of(envs ...map[string]string) *Set {
	if !slices.ContainsFunc(envs, func(env map[string]string) bool { return len(env) > 0 }) {
		return nil
	}
	return &Set{index: sync.OnceValue(func() *index { return newIndex(envs) })}
}

type contextKey struct{}

// With returns a context under which Redact withholds s, besides what it did under ctx.
func With(ctx context.Context, s *Set) context.Context {
	sets, _ := ctx.Value(contextKey{}).([]*Set)
	if s == nil || slices.Contains(sets, s) {
		return ctx
	}
	return context.WithValue(ctx, contextKey{}, append(slices.Clip(sets), s))
}

// Redact is Set.Redact for all the sets that With has put in ctx.
func Redact[T string | []byte](ctx context.Context, text T) string {
	sets, _ := ctx.Value(contextKey{}).([]*Set)
	return redact(sets, string(text))
}

// margin is how far Head and Tail look past their limit, to recognise a value that straddles it.
const margin = 4 << 10

// Head redacts, and then keeps at most the first limit bytes.
func Head[T string | []byte](ctx context.Context, text T, limit int) string {
	head := Redact(ctx, text[:min(len(text), limit+margin)])
	return head[:min(len(head), limit)]
}

// Tail redacts, and then keeps at most the last limit bytes.
func Tail[T string | []byte](ctx context.Context, text T, limit int) string {
	tail := Redact(ctx, text[max(len(text)-limit-margin, 0):])
	return tail[max(len(tail)-limit, 0):]
}

// Redact puts $NAME wherever the value of NAME appears: whole or in part, quoted or encoded.
func (s *Set) Redact(text string) string {
	if s == nil {
		return text
	}
	return redact([]*Set{s}, text)
}

// span is a stretch of text that gives a value away.
type span struct {
	start, end int
	name       string
}

func redact(sets []*Set, text string) string {
	if len(sets) == 0 || text == "" {
		return text
	}
	var spans []span
	for v := range views(text) {
		for _, s := range sets {
			for _, found := range s.index().find(v.text) {
				spans = append(spans, v.origin(found))
			}
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end, cmp.Compare(a.name, b.name)) })
	var out strings.Builder
	done, last := 0, ""
	for _, s := range spans {
		if s.end > done && (s.start > done || s.name != last) {
			out.WriteString(text[done:max(s.start, done)] + "$" + s.name)
			last = s.name
		}
		done = max(done, s.end)
	}
	return out.String() + text[done:]
}
