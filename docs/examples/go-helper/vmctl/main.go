// Command vmctl stands for a helper that you have already. It runs virtual machines with msb, speaks
// a protocol of its own, and knows nothing of wakeproof.
//
//	vmctl VERB <request.json >response.json
//
// It touches the directories that a request names, and the processes that it has started.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"time"
)

type request struct {
	Runtime runtime `json:"runtime"`
	Lease   lease   `json:"lease"`
	// Ticket names one try at a change. With Query, the change is only asked about.
	Ticket  string    `json:"ticket"`
	Query   bool      `json:"query"`
	Expires time.Time `json:"expires"`

	// Generation is 0 for the machine that boots, and higher for each that is restored.
	Generation int       `json:"generation"`
	Shape      shape     `json:"shape"`
	Guest      guest     `json:"guest"`
	Checkpoint string    `json:"checkpoint"`
	Until      time.Time `json:"until"`
	Argv       []string  `json:"argv"`
	Input      []byte    `json:"input"`
}

// lease is one owner's right to one machine.
type lease struct {
	Owner         string `json:"owner"`
	Dir           string `json:"dir"`
	CheckpointDir string `json:"checkpoint_dir"`
}

// shape is what a checkpoint and the machine that it is restored as must agree on.
type shape struct {
	MemoryMiB int    `json:"memory_mib"`
	CPUs      int    `json:"cpus"`
	Image     string `json:"image"`
}

type guest struct {
	Archive string            `json:"archive"`
	Tag     string            `json:"tag"`
	Env     map[string]string `json:"env"`
	Daemon  []string          `json:"daemon"`
}

type status string

const (
	done status = "done"
	// The change was not tried, and never will be under this ticket.
	declined      status = "declined"
	badCheckpoint status = "bad-checkpoint"
	// The change was tried and taken back, or with machineLost could not be.
	failed      status = "failed"
	machineLost status = "machine-lost"
	// A change was cut short. Nothing else changes until an operator runs `vmctl repair`.
	stuck status = "stuck"

	foreign status = "foreign"
	unknown status = "unknown"
	invalid status = "invalid"
	broken  status = "broken"
)

type response struct {
	Status status `json:"status"`
	Reason string `json:"reason,omitempty"`

	Version     string       `json:"version,omitempty"`
	Destroyed   bool         `json:"destroyed,omitempty"`
	Until       time.Time    `json:"until,omitzero"`
	Machine     *machine     `json:"machine,omitempty"`
	Checkpoints []checkpoint `json:"checkpoints,omitempty"`
	Output      *output      `json:"output,omitempty"`
}

type machine struct {
	Generation int  `json:"generation"`
	Paused     bool `json:"paused"`
}

type checkpoint struct {
	Name       string   `json:"name"`
	Generation int      `json:"generation"`
	Files      []string `json:"files"`
	// ID is msb's own.
	ID string `json:"id"`
}

type output struct {
	Code   int    `json:"code"`
	Stdout []byte `json:"stdout"`
	Stderr []byte `json:"stderr"`
}

func refuse(s status, format string, args ...any) response {
	return response{Status: s, Reason: fmt.Sprintf(format, args...)}
}

func main() {
	syscall.Umask(0o077) // A checkpoint holds the guest's memory.
	var req request
	if err := json.NewDecoder(os.Stdin).Decode(&req); err != nil || len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: vmctl VERB <request.json")
		os.Exit(2)
	}
	ctx, cancel := context.WithDeadline(context.Background(), req.Expires)
	defer cancel()
	if err := json.NewEncoder(os.Stdout).Encode(answer(ctx, os.Args[1], req)); err != nil {
		fmt.Fprintln(os.Stderr, "vmctl:", err)
	}
}

func answer(ctx context.Context, verb string, req request) response {
	if verb == "version" {
		version, err := req.Runtime.version(ctx)
		if err != nil {
			return refuse(broken, "%v", err)
		}
		return response{Status: done, Version: version}
	}
	v, refusal := open(verb, req)
	if v == nil {
		return refusal
	}
	defer v.lock.Close()
	switch {
	case verb == "repair":
		return v.repair(ctx)
	case changes[verb] != nil:
		return v.change(ctx, verb)
	case verb != "show" && verb != "exec":
		return refuse(invalid, "there is no verb %q", verb)
	case v.Owner == "":
		return refuse(unknown, "this lease was never used")
	case verb == "show":
		return v.show(ctx)
	default:
		return v.exec(ctx)
	}
}
