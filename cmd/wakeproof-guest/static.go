package main

// A guest has no C library. `make` builds without cgo, which leaves this file out; a plain
// `go install` would otherwise link the host's library dynamically, for the package net.

// #cgo LDFLAGS: -static
import "C"
