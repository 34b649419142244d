package lifecycle

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
)

func FuzzInput(f *testing.F) {
	f.Add(`{"argv":["true"],"key":"k"}`)
	f.Add("\ufeff" + `{"kind":"upload","path":"/workspace/a/../b","data":"AA=="}`)
	f.Add(`{"kind":"list","path":"../.."}`)
	f.Fuzz(func(t *testing.T, body string) {
		in, err := decode[api.Input](strings.NewReader(body))
		if err == nil {
			in, err = cleanInput(in, false)
		}
		if err != nil && api.CodeOf(err) == "" || err == nil && in.Kind != api.KindCommand && !filepath.IsLocal(in.Path) {
			t.Errorf("got %+v, %v", in, err)
		}
	})
}
