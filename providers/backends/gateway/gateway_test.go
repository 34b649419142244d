package gateway

import (
	"context"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/wakeproof/wakeproof/providers"
)

func start(t *testing.T, name string, link Link, network providers.Network) (Gateway, error) {
	t.Cleanup(func() {
		if err := Stop(context.Background(), name); err != nil {
			t.Error(err)
		}
	})
	return Start(t.Context(), name, link, network)
}

func TestTheNamespaceHasNoWayOut(t *testing.T) {
	g, err := start(t, providers.NewID(), Forwarded, providers.Network{})
	if err != nil {
		t.Fatal(err)
	}
	enter, err := g.Enter()
	if err != nil {
		t.Fatal(err)
	}
	routes, err := exec.Command(enter[0], slices.Concat(enter[1:], []string{"sed", "1d", "/proc/net/route"})...).CombinedOutput()
	if err != nil || len(routes) > 0 {
		t.Errorf("its routes: %q, %v", routes, err)
	}
}

func TestATakenPortIsTheHostsAndStopFreesOne(t *testing.T) {
	taken, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := netip.MustParseAddrPort(taken.Addr().String()).Port()
	network := providers.Network{Publish: []providers.PublishedPort{{Transport: providers.TCP, Host: port, Guest: 80}}}
	_, err = start(t, providers.NewID(), Ethernet, network)
	if providers.OwnerOf(err) != providers.OwnerHost || !strings.Contains(err.Error(), "address already in use") {
		t.Fatalf("with the port taken: %v", err)
	}
	taken.Close()
	for range 2 {
		name := providers.NewID()
		if _, err := start(t, name, Ethernet, network); err != nil {
			t.Fatal(err)
		}
		if err := Stop(t.Context(), name); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheNameServerKnowsOnlyTheHost(t *testing.T) {
	for name, answers := range map[string]int{"HOST.wakeproof.internal.": 1, "other.test.": 0} {
		message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}}}
		query, _ := message.Pack()
		reply, err := answerQuery(query)
		if err != nil || message.Unpack(reply) != nil || len(message.Answers) != answers || (message.RCode == dnsmessage.RCodeNameError) != (answers == 0) {
			t.Errorf("%s: %+v, %v", name, message, err)
		}
	}
}
