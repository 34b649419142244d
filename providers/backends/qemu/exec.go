package qemu

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/port"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/internal/socket"
)

// ask sends one request to the guest's init. QEMU holds it back until the guest has booted.
func (m machine) ask(ctx context.Context, req port.Request) (providers.Result, error) {
	name, release, err := m.freePort(ctx)
	if err != nil {
		return providers.Result{}, err
	}
	defer release()
	conn, err := socket.Dial(ctx, m.path(name))
	if err != nil {
		return providers.Result{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	req.ID = rand.Text()
	// Sent while reading: the guest may be stuck writing a reply that an earlier caller left.
	go func() { _ = port.Send(conn, req) }()
	var reply port.Reply
	err = port.Receive(conn, func(r port.Reply) bool {
		reply = r
		return r.ID != req.ID
	})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return reply.Result, err
}

// freePort reserves a port against other helpers.
func (m machine) freePort(ctx context.Context) (name string, release func(), err error) {
	for {
		for i := range port.Count {
			release, err := helper.FileLocks{}.TryLock(ctx, m.path(portSocket(i)+".lock"))
			if release != nil || err != nil {
				return portSocket(i), release, err
			}
		}
		select {
		case <-ctx.Done():
			return "", nil, context.Cause(ctx)
		case <-time.After(5 * time.Millisecond):
		}
	}
}
