// Command wakeproof-guest is everything that wakeproof runs inside a guest. It starts under
// emulation on every call, so it imports little.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/wakeproof/wakeproof/fixtures/guest/census"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
	"github.com/wakeproof/wakeproof/fixtures/guest/echo"
	"github.com/wakeproof/wakeproof/fixtures/guest/leftover"
	"github.com/wakeproof/wakeproof/fixtures/guest/network"
	"github.com/wakeproof/wakeproof/fixtures/guest/probes"
	"github.com/wakeproof/wakeproof/fixtures/guest/workload"
	"github.com/wakeproof/wakeproof/fixtures/standin"
	"github.com/wakeproof/wakeproof/providers/agent"
	"github.com/wakeproof/wakeproof/providers/agent/pages"
	"github.com/wakeproof/wakeproof/providers/backends/guestjob"
	"github.com/wakeproof/wakeproof/providers/backends/qemu/guestinit"
)

func main() {
	if os.Args[0] == "/init" && os.Getpid() == 1 {
		guestinit.Main()
	}
	standin.Main()
	exitOn(run(os.Args[1:], os.Stdout), 1)
}

func exitOn(err error, code int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "wakeproof-guest:", err)
		os.Exit(code)
	}
}

func run(args []string, out io.Writer) error {
	command := ""
	if len(args) > 0 {
		command = args[0]
	}
	switch command {
	case "agent":
		return agent.Run()
	case "call":
		return agent.Call(os.Stdin, out)
	case "census":
		return census.Main(args[1:], os.Stdin, out)
	case "challenge":
		return challenge.Main(args[1:], os.Stdin, out)
	case "echo":
		return echo.Main(args[1:])
	case "leftover":
		return leftover.Main(args[1:], out)
	case "network":
		return network.Main(args[1:], os.Stdin, out)
	case pages.Subcommand:
		return pages.Main(args[1:], out, os.Stderr, func(command string, out io.Writer) error { return run([]string{command}, out) })
	case "probe":
		return probes.Main(args[1:], os.Stdin, out)
	case workload.Subcommand:
		return workload.Main(args[1:], os.Stdin, out)
	case guestjob.Subcommand:
		exitOn(guestjob.Main(args[1:]), 127) // as a shell does for a command that it cannot run
		return nil
	default:
		return errors.New("usage: wakeproof-guest agent|call|census|challenge|probe (wakeproof runs these inside a guest)")
	}
}
