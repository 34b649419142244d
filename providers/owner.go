package providers

import (
	"errors"
	"fmt"
	"syscall"
)

// Owner is who must act on an error. It is attached where the error arises, and travels with it.
type Owner string

// The owners. Only the first three are the target's, and can fail a run.
const (
	OwnerRuntime  Owner = "runtime"
	OwnerHelper   Owner = "helper"
	OwnerWorkload Owner = "workload"
	// OwnerHost is whoever keeps the machine: its disk, memory, packages and rights.
	OwnerHost Owner = "host"
	// OwnerWakeproof is for our own image, arguments or driver, when they do not fit the runtime.
	OwnerWakeproof Owner = "wakeproof"
)

// IsTarget reports whether the owner is part of what is being qualified.
func (o Owner) IsTarget() bool { return o == OwnerRuntime || o == OwnerHelper || o == OwnerWorkload }

type owned struct {
	error
	owner Owner
}

func (o owned) Unwrap() error { return o.error }

// Own makes o the owner of an error that has none yet. Nil stays nil.
func (o Owner) Own(err error) error {
	if err == nil || OwnerOf(err) != "" {
		return err
	}
	return owned{err, o}
}

// Errorf makes an error that is o's, whoever owns the errors that it wraps.
func (o Owner) Errorf(format string, args ...any) error { return owned{fmt.Errorf(format, args...), o} }

// OwnerOf returns the outermost owner in err's chain, or "" if there is none.
func OwnerOf(err error) Owner {
	if o, ok := errors.AsType[owned](err); ok {
		return o.owner
	}
	if refusal, ok := errors.AsType[*Error](err); ok && refusal.Owner != "" {
		return refusal.Owner
	}
	// A full disk is the host's, whoever met it. Where a check fills one on purpose, it expects the error.
	if errors.Is(err, ErrHost) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return OwnerHost
	}
	return ""
}
