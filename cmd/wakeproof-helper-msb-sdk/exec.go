package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	msb "github.com/superradcompany/microsandbox/sdk/go"

	"github.com/wakeproof/wakeproof/providers"
)

// stdinChunk stays well below the size of one message to the guest.
const stdinChunk = 64 << 10

// Exec streams, because the SDK's collecting calls take no input and pass output through strings.
func (sdk) Exec(ctx context.Context, name string, cmd providers.Command, stdout, stderr io.Writer) error {
	return with(ctx, name, func(sandbox *msb.Sandbox) error {
		session, err := sandbox.ExecStream(ctx, cmd.Argv[0], cmd.Argv[1:], msb.WithExecStdinPipe())
		if err != nil {
			return err
		}
		defer session.Close()
		sink := session.TakeStdin()
		if sink == nil {
			return errors.New("the SDK gave no standard input for the command")
		}

		feeding, stop := context.WithCancel(ctx)
		defer stop()
		fed := make(chan error, 1)
		go func() { fed <- feed(feeding, sink, cmd.Stdin) }()
		if err = receive(ctx, session, stdout, stderr); err != nil {
			stop()
		}
		return errors.Join(err, <-fed)
	})
}

func feed(ctx context.Context, sink *msb.ExecSink, input []byte) error {
	for chunk := range slices.Chunk(input, stdinChunk) {
		// Closing the pipe now would pass a part of the input off as the whole.
		if _, err := sink.WriteCtx(ctx, chunk); err != nil {
			return err
		}
	}
	return sink.Close()
}

func receive(ctx context.Context, session *msb.ExecHandle, stdout, stderr io.Writer) error {
	outcome := errors.New("the session ended before the command")
	for {
		event, err := session.Recv(ctx)
		if err != nil {
			return err
		}
		switch event.Kind {
		case msb.ExecEventStdout:
			_, err = stdout.Write(event.Data)
		case msb.ExecEventStderr:
			_, err = stderr.Write(event.Data)
		case msb.ExecEventFailed:
			outcome = fmt.Errorf("the command did not start: %+v", event.Failure)
		case msb.ExecEventExited:
			if outcome = nil; event.ExitCode != 0 {
				outcome = fmt.Errorf("exit status %d", event.ExitCode)
			}
		case msb.ExecEventDone:
			return outcome
		}
		if err != nil {
			return err
		}
	}
}
