package helper

import (
	"context"
	"strings"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// Bounds on the text that is taken from a helper.
const (
	maxSaid    = 2 << 10
	maxMessage = 16 << 10
	maxName    = 128
)

// redactReply covers the parts of a reply that are for people. A command's result is data.
func redactReply(ctx context.Context, reply *providers.Reply) {
	if e := reply.Error; e != nil {
		e.Message = secrets.Head(ctx, e.Message, maxMessage)
		e.Code = providers.Code(clipName(ctx, string(e.Code)))
	}
	for i := range reply.Steps {
		reply.Steps[i].Name = clipName(ctx, reply.Steps[i].Name)
	}
	for i := range reply.Killed {
		reply.Killed[i] = secrets.Head(ctx, reply.Killed[i], maxName)
	}
}

// clipName leaves a name such as "restore" or "not_found" alone: programs go by it, even if some
// variable has it for a value.
func clipName(ctx context.Context, name string) string {
	if len(name) <= 24 && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_-") == "" {
		return name
	}
	return secrets.Head(ctx, name, maxName)
}
