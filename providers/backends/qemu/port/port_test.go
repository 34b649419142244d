package port

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
)

func FuzzARequestArrivesAsJSONWouldDecodeItAndACutOneNever(f *testing.F) {
	f.Add(`],"stdin":"`, []byte("\x00\xff\n"), uint(40))
	f.Add("stdin", []byte{}, uint(3))
	f.Fuzz(func(t *testing.T, text string, stdin []byte, cut uint) {
		var wire bytes.Buffer
		sent := Request{ID: text, Command: providers.Command{Argv: []string{text}, Stdin: stdin}, Env: map[string]string{"stdin": text}}
		var want Request
		if err := Send(&wire, sent); err != nil || json.Unmarshal(wire.Bytes(), &want) != nil {
			t.Fatal(err)
		}
		abandoned := wire.Bytes()[:cut%uint(wire.Len()-1)]
		var got []Request
		_ = Receive(io.MultiReader(bytes.NewReader(abandoned), &wire), func(req Request) bool { got = append(got, req); return true })
		if !reflect.DeepEqual(got, []Request{want}) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

// pages yields as little for each read as a virtio-serial port does.
type pages struct{ io.Reader }

func (p pages) Read(b []byte) (int, error) { return p.Reader.Read(b[:min(len(b), 4096)]) }

// BenchmarkReceive has the same speed in bytes for every size.
func BenchmarkReceive(b *testing.B) {
	for _, mib := range []int{1, 2, 4, 8} {
		var wire bytes.Buffer
		_ = Send(&wire, Request{Command: providers.Command{Argv: []string{"cat"}, Stdin: make([]byte, mib<<20)}})
		b.Run(fmt.Sprint(mib, "MiB"), func(b *testing.B) {
			b.SetBytes(int64(mib) << 20)
			for b.Loop() {
				_ = Receive(pages{bytes.NewReader(wire.Bytes())}, func(Request) bool { return false })
			}
		})
	}
}
