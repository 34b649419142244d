package helper

import (
	"context"
	"errors"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/secrets"
)

// call is one request on its way through the journal.
type call struct {
	*Journal
	req     providers.Request
	alloc   *allocationRecord
	secrets *secrets.Set
	// about is what the next steps serve.
	about Step
	steps []providers.StepTiming
}

// Call answers one request. It implements providers.Caller, and always has a reply.
func (j *Journal) Call(ctx context.Context, req providers.Request) (providers.Reply, error) {
	c := &call{
		Journal: j, req: req,
		about: Step{Op: req.Op, OperationID: req.OperationID, Allocation: req.Allocation.ID, Generation: req.Generation},
	}
	reply, err := c.answer(ctx)
	reply.WireVersion, reply.Steps = providers.WireVersion, c.steps
	if err != nil {
		// Trouble with the journal itself says nothing about what an attempt did.
		fallback := providers.ErrBackend
		if req.Op.Mutates() {
			fallback = providers.ErrUnconfirmed
		}
		reply.Error = refusal(err, fallback)
		reply.Error.Message = secrets.Redact(c.withSecrets(ctx), reply.Error.Message)
	}
	if c.alloc != nil {
		reply.Killed = c.alloc.Killed
	}
	return reply, nil
}

// withSecrets lets the backend redact what its runtime prints, before it cuts that short.
func (c *call) withSecrets(ctx context.Context) context.Context {
	if c.secrets == nil && c.alloc != nil {
		c.secrets = secrets.Of(c.req.Spec.Env, c.alloc.Spec.Env)
	} else if c.secrets == nil {
		c.secrets = secrets.Of(c.req.Spec.Env)
	}
	return secrets.With(ctx, c.secrets)
}

// refusal puts an error on the wire, under its own code if it has one.
func refusal(err error, fallback providers.Code) *providers.Error {
	code := providers.CodeOf(err)
	if code == "" {
		code = fallback
	}
	return coded(code, err)
}

// coded gives an error another code, and keeps its text and its owner.
func coded(code providers.Code, err error) *providers.Error {
	return &providers.Error{Code: code, Message: message(err), Owner: providers.OwnerOf(err)}
}

// during says where an error arose. It keeps the owner, but not the code, which was about another step.
func during(what string, err error) error {
	return providers.OwnerOf(err).Own(errors.New(what + ": " + message(err)))
}

// message is err's text without the code in front.
func message(err error) string {
	if e, ok := errors.AsType[*providers.Error](err); ok && e.Error() == err.Error() {
		return e.Message
	}
	return err.Error()
}

func (c *call) answer(ctx context.Context) (providers.Reply, error) {
	if err := validate(c.req); err != nil {
		return providers.Reply{}, err
	}
	if c.req.Op == providers.OpDescribe {
		d, err := c.Backend.Describe(ctx)
		if err != nil {
			return providers.Reply{}, err
		}
		d.HelperVersion = Version()
		return providers.Reply{Description: &d}, nil
	}
	if err := c.loadAllocation(); err != nil {
		return providers.Reply{}, err
	}
	ctx = c.withSecrets(ctx)
	if err := c.checkSupported(ctx); err != nil {
		return providers.Reply{}, err
	}
	switch {
	case !c.req.Op.Mutates():
		return c.read(ctx)
	case c.req.ObserveOnly:
		return c.observe(ctx)
	default:
		return c.mutate(ctx)
	}
}

func (c *call) checkSupported(ctx context.Context) error {
	if !c.req.Op.NeedsSuspension() {
		return nil
	}
	_, supported := c.Backend.(Checkpointer)
	if supported && c.alloc != nil && c.alloc.Capabilities != (providers.Capabilities{}) {
		supported = c.alloc.Capabilities.Suspension
	} else if supported {
		d, err := c.Backend.Describe(ctx)
		if err != nil {
			return err
		}
		supported = d.Capabilities.Suspension
	}
	if !supported {
		return providers.Errorf(providers.ErrUnsupported, "this provider does not support suspension")
	}
	return nil
}

// checkpointer may be used once checkSupported has passed, or a snapshot is on record.
func (c *call) checkpointer() Checkpointer { return c.Backend.(Checkpointer) }

func (c *call) ref(gen providers.Generation) Ref {
	return Ref{Installation: c.alloc.Installation, Allocation: c.alloc.Allocation, Generation: gen, Spec: c.alloc.Spec, Formerly: c.alloc.Formerly}
}

// step runs one durable write or backend call between its two hooks, and times it.
func (c *call) step(ctx context.Context, name StepName, do func() error) error {
	step := c.about
	step.Name = name
	if c.Hook != nil {
		c.Hook(ctx, step)
	}
	start := c.Now()
	err := do()
	c.steps = append(c.steps, providers.StepTiming{Name: string(name), Duration: c.Now().Sub(start), Failed: err != nil})
	if c.Hook != nil {
		step.After, step.Failed = true, err != nil
		c.Hook(ctx, step)
	}
	return err
}

func (c *call) lookup(ctx context.Context, gen providers.Generation) (compute providers.Compute, err error) {
	err = c.step(ctx, StepLookup, func() error {
		compute, err = c.Backend.Inspect(ctx, c.ref(gen))
		return err
	})
	compute.Generation = gen
	return compute, err
}

// read answers the operations that take no lock.
func (c *call) read(ctx context.Context) (providers.Reply, error) {
	if c.alloc == nil {
		return providers.Reply{}, c.notFound()
	}
	gen := c.req.Generation
	switch c.req.Op {
	case providers.OpGetInfo:
		return c.info(ctx)
	case providers.OpInspectCompute:
		if !c.alloc.hasCompute(gen) {
			return providers.Reply{Compute: &providers.Compute{Generation: gen, State: providers.StateAbsent}}, nil
		}
		compute, err := c.lookup(ctx, gen)
		return providers.Reply{Compute: &compute}, err
	default:
		return c.runCommand(ctx)
	}
}

func (c *call) notFound() error {
	return providers.Errorf(providers.ErrNotFound, "allocation %s was never created, or is released", c.req.Allocation.ID)
}

func (c *call) info(ctx context.Context) (providers.Reply, error) {
	info := providers.Info{Ended: c.alloc.Ended, ExpiresAt: c.alloc.ExpiresAt, Snapshots: c.alloc.Snapshots}
	for _, record := range c.alloc.Computes {
		compute, err := c.lookup(ctx, record.Generation)
		if err != nil {
			return providers.Reply{}, err
		}
		if compute.State != providers.StateAbsent {
			info.Computes = append(info.Computes, compute)
		}
	}
	return providers.Reply{Info: &info}, nil
}

func (c *call) runCommand(ctx context.Context) (providers.Reply, error) {
	gen := c.req.Generation
	gone := providers.Errorf(providers.ErrNotFound, "generation %d of allocation %s does not exist", gen, c.req.Allocation.ID)
	if !c.alloc.hasCompute(gen) {
		return providers.Reply{}, gone
	}
	var result providers.Result
	err := c.step(ctx, StepExec, func() (err error) {
		result, err = c.Backend.Exec(ctx, c.ref(gen), c.req.Command)
		return err
	})
	if err == nil {
		return providers.Reply{Result: &result}, nil
	}
	if compute, lookupErr := c.lookup(ctx, gen); lookupErr == nil && compute.State == providers.StateAbsent {
		return providers.Reply{}, coded(gone.Code, during(gone.Message, err))
	}
	return providers.Reply{}, err
}
