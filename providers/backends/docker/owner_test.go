package docker

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
)

func TestAFailureHasItsOwner(t *testing.T) {
	for _, c := range []struct {
		status  int
		message string
		want    providers.Owner
	}{
		{http.StatusBadRequest, "invalid mount config", providers.OwnerWakeproof},
		{http.StatusNotFound, "no such image, and then it does not load", providers.OwnerWakeproof},
		{http.StatusInternalServerError, "mkdir: no space left on device", providers.OwnerHost},
		{http.StatusInternalServerError, "the storage driver broke", providers.OwnerRuntime},
	} {
		socket := filepath.Join(t.TempDir(), "d")
		listener, err := net.Listen("unix", socket)
		if err != nil {
			t.Fatal(err)
		}
		daemon := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, "_ping") {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(c.status)
				fmt.Fprintf(w, `{"message": %q}`, c.message)
			}
		})}}
		daemon.Start()
		t.Cleanup(daemon.Close)
		backend, err := New(providers.Config{Runtime: socket})
		if err == nil {
			err = backend.Boot(t.Context(), helper.Ref{Spec: providers.Spec{Image: providers.Image{Archive: "owner_test.go"}}})
		}
		if providers.OwnerOf(err) != c.want || !strings.Contains(fmt.Sprint(err), c.message) {
			t.Errorf("the owner of %v is %q, want %s", err, providers.OwnerOf(err), c.want)
		}
	}
}
