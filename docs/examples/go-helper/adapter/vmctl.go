package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

// request and response are vmctl's protocol.
type request struct {
	Runtime struct {
		MSB       string `json:"msb"`
		Libkrunfw string `json:"libkrunfw"`
		Home      string `json:"home"`
	} `json:"runtime"`
	Lease struct {
		Owner         string `json:"owner"`
		Dir           string `json:"dir"`
		CheckpointDir string `json:"checkpoint_dir"`
	} `json:"lease"`
	Ticket     string    `json:"ticket"`
	Query      bool      `json:"query"`
	Expires    time.Time `json:"expires"`
	Generation int       `json:"generation"`
	Shape      struct {
		MemoryMiB int    `json:"memory_mib"`
		CPUs      int    `json:"cpus"`
		Image     string `json:"image"`
	} `json:"shape"`
	Guest struct {
		Archive string            `json:"archive"`
		Tag     string            `json:"tag"`
		Env     map[string]string `json:"env"`
		Daemon  []string          `json:"daemon"`
	} `json:"guest"`
	Checkpoint string    `json:"checkpoint"`
	Until      time.Time `json:"until"`
	Argv       []string  `json:"argv"`
	Input      []byte    `json:"input"`
}

type response struct {
	Status, Reason, Version string
	Destroyed               bool
	Until                   time.Time
	Machine                 *struct {
		Generation int
		Paused     bool
	}
	Checkpoints []struct {
		Name       string
		Generation int
		Files      []string
	}
	Output struct {
		Code           int
		Stdout, Stderr []byte
	}
}

// vmctlPath is beside the adapter.
func vmctlPath() string {
	self, _ := os.Executable() // Without it, the start fails and says so.
	return filepath.Join(filepath.Dir(self), "vmctl")
}

func vmctlVersion() (string, error) {
	program, err := os.ReadFile(vmctlPath())
	return fmt.Sprintf("vmctl sha256:%x", sha256.Sum256(program)), err
}

func vmctl(verb string, req request) (got response, err error) {
	input, err := json.Marshal(req)
	if err != nil {
		return got, err
	}
	cmd := exec.Command(vmctlPath(), verb)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), os.Stderr
	// A kill that is meant for the helper must reach vmctl. The signal comes when this thread ends.
	runtime.LockOSThread()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.Output()
	if err != nil {
		return got, fmt.Errorf("vmctl %s: %w", verb, err)
	}
	return got, json.Unmarshal(out, &got)
}
