package lifecycle

import (
	"context"
	"errors"
)

// Serve runs a control plane and its API until ctx ends. Guests outlive it.
func Serve(ctx context.Context, cfg Config) error {
	return errors.New("the control plane is not built yet")
}
