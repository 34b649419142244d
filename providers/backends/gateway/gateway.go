// Package gateway gives a network to a runtime that has no policy of its own. The guest's traffic
// ends in a network namespace with no route out, and a relay carries only the published and allowed
// ports between there and the host's loopback. It touches those ports, the namespaces that it makes,
// and its own two processes.
package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/proc"
)

// The guest's network. The addresses are those that QEMU's user network has by default.
var (
	HostAddress  = netip.AddrFrom4([4]byte{10, 0, 2, 2})
	GuestAddress = netip.AddrFrom4([4]byte{10, 0, 2, 15})
)

// HostName is the only name that the name server at HostAddress knows.
const HostName = "host.wakeproof.internal"

// Link is how a guest is attached.
type Link string

const (
	// Forwarded is for a runtime that runs in the gateway's namespace and translates the guest's
	// traffic itself. It maps HostAddress to 127.0.0.1, and listens there on each published host port.
	Forwarded Link = "forwarded"
	// Ethernet gives the guest a namespace of its own, whose eth0 has GuestAddress.
	Ethernet Link = "ethernet"
)

// The names under which this executable becomes a gateway's two processes.
const (
	relayName  = "wakeproof-gateway"
	insideName = "wakeproof-gateway-inside"
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != relayName && os.Args[0] != insideName {
		return
	}
	// Descriptor 3 leads to the process that started this one, and 4 takes the reason for a failure.
	syscall.CloseOnExec(3)
	syscall.CloseOnExec(4)
	complaints, serve := os.NewFile(4, "complaints"), serveRelay
	if os.Args[0] == insideName {
		serve = serveInside
	}
	var p plan
	err := json.Unmarshal([]byte(os.Args[1]), &p)
	if err == nil {
		err = serve(p, os.NewFile(3, "parent"), complaints)
	}
	fmt.Fprintln(complaints, err)
	os.Exit(1)
}

type plan struct {
	Link    Link
	Network providers.Network
}

func (p plan) command(name string, parent, complaints *os.File) *exec.Cmd {
	encoded, _ := json.Marshal(p) // It holds only numbers and text.
	return &exec.Cmd{Path: "/proc/self/exe", Args: []string{name, string(encoded)}, Dir: "/", ExtraFiles: []*os.File{parent, complaints}}
}

// Gateway is one that runs.
type Gateway struct {
	// PID is the process that holds the gateway's namespace.
	PID int
	// GuestNamespace is the path of an Ethernet link's other namespace.
	GuestNamespace string
}

// Enter is the command that runs its arguments in the gateway's namespace.
func (g Gateway) Enter() ([]string, error) {
	nsenter, err := exec.LookPath("nsenter")
	enter := []string{nsenter, "--target", strconv.Itoa(g.PID), "--net"}
	if os.Geteuid() != 0 {
		enter = append(enter, "--user", "--preserve-credentials")
	}
	return enter, providers.OwnerHost.Own(err)
}

func marker(name string) string { return "WAKEPROOF_GATEWAY=" + name }

// Start returns once every port listens. The gateway runs until Stop is called with the same name.
func Start(ctx context.Context, name string, link Link, network providers.Network) (g Gateway, err error) {
	answer, answerEnd, err := os.Pipe()
	if err != nil {
		return g, err
	}
	defer answer.Close()
	defer context.AfterFunc(ctx, func() { _ = answer.Close() })()
	relay := plan{link, network}.command(relayName, answerEnd, answerEnd)
	relay.Env, relay.SysProcAttr = append(os.Environ(), marker(name)), &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(relay.Start(), answerEnd.Close()); err != nil {
		return g, providers.OwnerHost.Own(err)
	}
	go func() { _ = relay.Wait() }()
	said, err := io.ReadAll(answer)
	if err != nil {
		return g, errors.Join(context.Cause(ctx), err)
	}
	if json.Unmarshal(said, &g) != nil {
		return g, providers.OwnerHost.Errorf("the guest's network could not be set up: %s", strings.ReplaceAll(strings.TrimSpace(string(said)), "\n", "; "))
	}
	return g, nil
}

// Stop returns once the gateway's ports are free. It succeeds if there is no gateway.
func Stop(ctx context.Context, name string) error { return proc.KillMarked(ctx, marker(name)) }
