package agent

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"time"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/agent/resident"
)

// Client talks to the agent of one compute. Each method is one Exec, and may be repeated after a
// lost reply.
type Client struct {
	Exec providers.Exec
	// Credential belongs to the compute's generation. Ping and Prove do not need it.
	Credential Secret
}

func (c Client) do(ctx context.Context, req Request) (Reply, error) {
	if size := len(req.Data) + len(req.Turn.Command.Stdin); size > MaxInput {
		return Reply{}, errInputSize(size)
	}
	req.WireVersion = WireVersion
	if req.Op != OpPing && req.Op != OpProve {
		req.Credential = c.Credential
	}
	reply, rest, err := resident.AskWithRest[Reply](ctx, c.Exec, "call", WireVersion, req, req.Piece.Data)
	reply.Piece.Data = rest
	switch {
	case errors.As(err, new(*resident.VersionError)):
		return Reply{}, refuse(ErrWireVersion, "%v", err)
	case err != nil:
		return Reply{}, err
	case reply.Error != nil:
		return Reply{}, reply.Error
	case reply.Status.Phase == "":
		return Reply{}, errors.New("the agent's reply has no status")
	}
	return reply, nil
}

// Ping is the cheapest answer that a guest can give. It works in every phase.
func (c Client) Ping(ctx context.Context) (Status, error) {
	reply, err := c.do(ctx, Request{Op: OpPing})
	return reply.Status, err
}

// Check is Ping, and also finds out whether the workspace still takes writes.
func (c Client) Check(ctx context.Context) (Status, error) {
	reply, err := c.do(ctx, Request{Op: OpPing, Check: true})
	return reply.Status, err
}

// Enrol gives a freshly booted guest its generation, c.Credential and the environment of its Turns.
func (c Client) Enrol(ctx context.Context, gen providers.Generation, env map[string]string) error {
	_, err := c.do(ctx, Request{Op: OpEnrol, Generation: gen, Env: env})
	return err
}

// Turn starts a Turn, unless the agent knows its ID, and waits up to wait for the result, which is
// nil while it runs. Keep wait well below the timeout of Exec.
func (c Client) Turn(ctx context.Context, turn Turn, wait time.Duration) (*providers.Result, error) {
	reply, err := c.do(ctx, Request{Op: OpTurn, Turn: turn, Wait: wait})
	return reply.Result, err
}

// Await is Turn for one that was sent before. It never starts anything.
func (c Client) Await(ctx context.Context, id TurnID, wait time.Duration) (*providers.Result, error) {
	reply, err := c.do(ctx, Request{Op: OpAwait, Turn: Turn{ID: id}, Wait: wait})
	return reply.Result, err
}

// Upload replaces a file in the workspace, making its directories, and syncs it.
func (c Client) Upload(ctx context.Context, path string, data []byte) error {
	return c.UploadOnce(ctx, "", path, data)
}

// UploadOnce is Upload under an ID, which no Turn may share. A copy of the request that arrives
// late then cannot undo a later write.
func (c Client) UploadOnce(ctx context.Context, id TurnID, path string, data []byte) error {
	_, err := c.do(ctx, Request{Op: OpUpload, Turn: Turn{ID: id}, Path: path, Data: data})
	return err
}

// List returns a workspace directory's entries by name, or a file's own. "" is the top.
func (c Client) List(ctx context.Context, path string) ([]Entry, error) {
	reply, err := c.do(ctx, Request{Op: OpList, Path: path})
	return reply.Entries, err
}

// Park freezes the workloads, syncs, installs the secret and stops admitting work, or fails with
// ErrBusy. Whatever its outcome, a caller that gives up must roll back with Activate, because a
// delayed copy of the request may still arrive.
func (c Client) Park(ctx context.Context, s Suspension) error {
	_, err := c.do(ctx, Request{Op: OpPark, Suspension: s})
	return err
}

// Prove has both sides prove the secret against a fresh nonce. It changes nothing, and still works
// after Activate.
func (c Client) Prove(ctx context.Context, s Suspension) error {
	nonce := rand.Text()
	reply, err := c.do(ctx, Request{Op: OpProve, Suspension: Suspension{Number: s.Number}, Nonce: nonce, Proof: s.sign("host", nonce)})
	if err == nil && !hmac.Equal(reply.Proof, s.sign("guest", nonce)) {
		return refuse(ErrProof, "the guest could not prove the secret of suspension %d", s.Number)
	}
	return err
}

// Activate ends a suspension: the guest takes gen and c.Credential, sets its clock, reseeds its
// kernel, thaws and admits work. With the generation and credential that it has already, this is a
// rollback, which needs no Prove and succeeds whether or not the park arrived.
func (c Client) Activate(ctx context.Context, s Suspension, gen providers.Generation) error {
	_, err := c.do(ctx, Request{
		Op: OpActivate, Generation: gen, Suspension: Suspension{Number: s.Number}, Proof: s.signActivation(gen, c.Credential),
		Repair: Repair{Now: time.Now(), Entropy: []byte(rand.Text() + rand.Text()), HostKernel: resident.KernelID()},
	})
	return err
}
