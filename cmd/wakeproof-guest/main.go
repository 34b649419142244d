// Command wakeproof-guest is everything that wakeproof runs inside a guest. It starts under
// emulation on every call, so it imports little.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/qemu/guestinit"
)

func main() {
	if os.Args[0] == "/init" && os.Getpid() == 1 {
		guestinit.Main()
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "wakeproof-guest:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	command := ""
	if len(args) > 0 {
		command = args[0]
	}
	switch command {
	case "agent":
		return agent.Run()
	case "call":
		return agent.Call(os.Stdin, os.Stdout)
	default:
		return errors.New("usage: wakeproof-guest agent|call|challenge|probe (wakeproof runs these inside a guest)")
	}
}
