package gateway

import (
	"net"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// serveNames is the guest's name server. It asks no other.
func serveNames(conn net.PacketConn) error {
	for buffer := make([]byte, maxDatagram); ; {
		n, sender, err := conn.ReadFrom(buffer)
		if err != nil {
			return err
		}
		if reply, err := answerQuery(buffer[:n]); err == nil {
			_, _ = conn.WriteTo(reply, sender) // A datagram may be lost.
		}
	}
}

func answerQuery(query []byte) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil {
		return nil, err
	}
	reply := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: header.ID, Response: true, Authoritative: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true},
		Questions: []dnsmessage.Question{question},
	}
	if !strings.EqualFold(question.Name.String(), HostName+".") {
		reply.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: HostAddress.As4()},
		}}
	}
	return reply.Pack()
}
