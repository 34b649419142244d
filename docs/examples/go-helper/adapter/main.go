// Command adapter lets wakeproof speak to vmctl. It only translates: it keeps no record, takes no lock
// and retries nothing, so every guarantee that is checked is vmctl's own.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/wakeproof/wakeproof/providers"
)

// capabilities say how vmctl is, and not how wakeproof would like it.
var capabilities = providers.Capabilities{
	Suspension: true, Retention: providers.RetainSnapshot,
	FormatVersion: &providers.VersionField{File: "snapshot.json", Key: "schema"},
	Traits: providers.Traits{
		OrdinaryUser: true, OutputLimit: 1 << 20, WaitsForLock: true, NeedsOperator: true,
		GenerationsFromZero: true, EphemeralWorkspace: true,
	},
}

var verbs = map[providers.Op]string{
	providers.OpDescribe: "version", providers.OpCreate: "boot", providers.OpGetInfo: "show", providers.OpRenew: "extend",
	providers.OpKill: "destroy", providers.OpRunCommand: "exec", providers.OpSuspend: "checkpoint", providers.OpResume: "restore",
	providers.OpThaw: "unpause", providers.OpInspectCompute: "show", providers.OpKillCompute: "stop", providers.OpDeleteSnapshot: "forget",
}

var codes = map[string]providers.Code{
	"declined": providers.ErrAttemptClosed, "bad-checkpoint": providers.ErrCheckpointUnusable, "failed": providers.ErrAttemptFailed,
	"machine-lost": providers.ErrSourceLost, "stuck": providers.ErrUnconfirmed, "foreign": providers.ErrNotOwner,
	"unknown": providers.ErrNotFound, "invalid": providers.ErrBadRequest, "broken": providers.ErrBackend,
}

func main() {
	var req providers.Request
	var reply providers.Reply
	err := json.NewDecoder(os.Stdin).Decode(&req)
	if err == nil {
		reply, err = translate(req)
	}
	if reply.WireVersion = providers.WireVersion; err == nil {
		err = json.NewEncoder(os.Stdout).Encode(reply)
	}
	if err != nil { // If vmctl gave no answer, neither does its adapter.
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func translate(req providers.Request) (providers.Reply, error) {
	switch {
	case req.WireVersion != providers.WireVersion:
		return refusal(providers.ErrWireVersion, fmt.Sprintf("the request has wire version %d, and this adapter speaks %d", req.WireVersion, providers.WireVersion)), nil
	case verbs[req.Op] == "":
		return refusal(providers.ErrUnsupported, fmt.Sprintf("there is no operation %q", req.Op)), nil
	case req.AsOperator: // The runbook has one line. What came of it shows in the answer that follows.
		if _, err := vmctl("repair", toRequest(req)); err != nil {
			return providers.Reply{}, err
		}
	}
	got, err := vmctl(verbs[req.Op], toRequest(req))
	if err != nil {
		return providers.Reply{}, err
	}
	if got.Status != "done" {
		return refusal(codeOf(req.Op, got.Status), got.Reason), nil
	}
	return toReply(req, got)
}

func refusal(code providers.Code, message string) providers.Reply {
	return providers.Reply{Error: &providers.Error{Code: code, Message: message}}
}

func codeOf(op providers.Op, status string) providers.Code {
	switch {
	case op == providers.OpDescribe:
		return providers.ErrHost
	case op == providers.OpSuspend && status == "failed":
		return providers.ErrCaptureFailed
	case op == providers.OpResume && status == "failed":
		return providers.ErrRestoreFailed
	}
	return codes[status]
}

func toRequest(req providers.Request) (r request) {
	a, spec := req.Allocation, req.Spec
	r.Runtime.MSB, r.Runtime.Libkrunfw, r.Runtime.Home = req.Config.Runtime, req.Config.Firmware, req.Config.Home
	r.Lease.Owner = fmt.Sprintf("%s/%s/%s", req.Config.Installation, a.Sandbox, a.ID)
	r.Lease.Dir, r.Lease.CheckpointDir = a.StateDir, a.SnapshotDir
	r.Ticket, r.Query, r.Expires = string(req.OperationID), req.ObserveOnly, req.Deadline
	r.Generation, r.Checkpoint, r.Until = int(req.Generation), string(req.Snapshot.ID), req.ExpiresAt
	r.Shape.MemoryMiB, r.Shape.CPUs, r.Shape.Image = spec.MemoryMiB, spec.CPUs, spec.Image.Digest
	r.Guest.Archive, r.Guest.Tag, r.Guest.Env = spec.Image.Archive, spec.Image.Tag, spec.Env
	r.Guest.Daemon = []string{providers.GuestBinary, "agent"}
	r.Argv, r.Input = req.Command.Argv, req.Command.Stdin
	return r
}

func toReply(req providers.Request, got response) (reply providers.Reply, err error) {
	info := providers.Info{Ended: got.Destroyed, ExpiresAt: got.Until}
	if m := got.Machine; m != nil {
		info.Computes = []providers.Compute{{Generation: providers.Generation(m.Generation), State: providers.StateRunning}}
		if m.Paused {
			info.Computes[0].State = providers.StatePaused
		}
	}
	for _, c := range got.Checkpoints {
		info.Snapshots = append(info.Snapshots, providers.Snapshot{ID: providers.SnapshotID(c.Name), Generation: providers.Generation(c.Generation), Paths: c.Files})
	}
	switch req.Op {
	case providers.OpDescribe:
		reply.Description = &providers.Description{
			RuntimeName: "microsandbox", RuntimeVersion: got.Version, Virtualization: providers.VirtualizationKVM,
			Capabilities: capabilities, ExtraDirs: []string{filepath.Join(req.Config.Home, "sandboxes")},
		}
		// The report has the adapter's hash by itself. This ties the verdict to vmctl as well.
		reply.Description.HelperVersion, err = vmctlVersion()
	case providers.OpGetInfo:
		reply.Info = &info
	case providers.OpCreate, providers.OpResume, providers.OpInspectCompute:
		reply.Compute = &providers.Compute{Generation: req.Generation, State: providers.StateAbsent}
		if len(info.Computes) > 0 && info.Computes[0].Generation == req.Generation {
			reply.Compute = &info.Computes[0]
		}
	case providers.OpSuspend:
		reply.Snapshot = &info.Snapshots[0]
	case providers.OpRunCommand:
		reply.Result = &providers.Result{ExitCode: got.Output.Code, Stdout: got.Output.Stdout, Stderr: got.Output.Stderr}
	}
	return reply, err
}
