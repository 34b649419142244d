package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/digitalocean/go-qemu/qmp"

	"github.com/wakeproof/wakeproof/providers/internal/socket"
)

// monitor is a QMP connection.
type monitor struct {
	qmp *qmp.SocketMonitor
	// migrations carries the status of each MIGRATION event, and is closed with the connection.
	migrations chan string
}

// arguments are those of one QMP command.
type arguments map[string]any

// runState is QEMU's RunState.
type runState string

const running runState = "running"

// withMonitor connects, which waits for a QEMU that is still starting.
func (m machine) withMonitor(ctx context.Context, name string, do func(*monitor) error) error {
	address, release, err := socket.Address(m.path(name))
	if err != nil {
		return err
	}
	defer release()
	mon := &monitor{migrations: make(chan string, 64)}
	if mon.qmp, err = qmp.NewSocketMonitor("unix", address, 0); err != nil {
		return monitorFailure(err)
	}
	hangUp := func() { _ = mon.qmp.Disconnect() }
	stop := context.AfterFunc(ctx, hangUp)
	defer func() {
		if stop() {
			hangUp()
		}
	}()
	if err = mon.qmp.Connect(); err != nil {
		err = monitorFailure(err)
	} else {
		mon.watch(ctx)
		err = do(mon)
	}
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("QEMU's monitor: %w", context.Cause(ctx))
	}
	return err
}

func (mon *monitor) watch(ctx context.Context) {
	events, _ := mon.qmp.Events(ctx) // A socket monitor always has events.
	go func() {
		defer close(mon.migrations)
		for event := range events {
			if status, ok := event.Data["status"].(string); ok && event.Event == "MIGRATION" {
				mon.migrations <- status
			}
		}
	}()
}

// disconnected reports whether err says that QEMU's end of a socket is closed.
func disconnected(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// query runs a command, passing QEMU a descriptor if file is set, and returns its result.
func query[T any](mon *monitor, command string, args arguments, file *os.File) (T, error) {
	var reply struct{ Return T }
	if args == nil {
		args = arguments{}
	}
	request, err := json.Marshal(qmp.Command{Execute: command, Args: args})
	if err != nil {
		return reply.Return, err
	}
	data, err := mon.qmp.RunWithFile(request, file)
	if _, empty := errors.AsType[*json.SyntaxError](err); empty {
		err = io.EOF // How the library reports a connection that closed.
	}
	if err != nil {
		return reply.Return, monitorFailure(fmt.Errorf("QMP %s: %w", command, err))
	}
	err = json.Unmarshal(data, &reply)
	return reply.Return, err
}

func (mon *monitor) run(command string, args arguments) error {
	_, err := query[struct{}](mon, command, args, nil)
	return err
}

func (mon *monitor) runState() (runState, error) {
	status, err := query[struct{ Status runState }](mon, "query-status", nil, nil)
	return status.Status, err
}

type migration struct {
	Status string `json:"status"`
	Error  string `json:"error-desc"`
}

func (m migration) over() bool {
	return m.Status == "" || m.Status == "none" || m.Status == "completed" || m.Status == "failed" || m.Status == "cancelled"
}

// fileChannel names a file in the way that this QEMU takes it. Old versions take only a descriptor,
// and new ones refuse a descriptor of a file. All that have mapped-ram take a path.
func (mon *monitor) fileChannel(file *os.File) (arguments, error) {
	type capability struct{ Capability string }
	capabilities, err := query[[]capability](mon, "query-migrate-capabilities", nil, nil)
	if err != nil {
		return nil, err
	}
	if slices.Contains(capabilities, capability{"mapped-ram"}) {
		address := arguments{"transport": "file", "filename": file.Name(), "offset": 0}
		return arguments{"channels": []arguments{{"channel-type": "main", "addr": address}}}, nil
	}
	_, err = query[struct{}](mon, "getfd", arguments{"fdname": "state"}, file)
	return arguments{"uri": "fd:state"}, err
}

// migrate runs "migrate" or "migrate-incoming", to the end, on a file that it opens with flag.
func (mon *monitor) migrate(command, path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	events := arguments{"capabilities": []arguments{{"capability": "events", "state": true}}}
	if err := mon.run("migrate-set-capabilities", events); err != nil {
		return err
	}
	channel, err := mon.fileChannel(file)
	if err != nil {
		return err
	}
	if err := mon.run(command, channel); err != nil {
		return err
	}
	for status := range mon.migrations {
		if status == "completed" {
			return nil
		} else if (migration{Status: status}).over() {
			why, _ := query[migration](mon, "query-migrate", nil, nil) // QEMU exits when a load fails.
			return loadOrSaveFailure(errors.New(strings.TrimSuffix("migration "+status+": "+why.Error, ": ")))
		}
	}
	return loadOrSaveFailure(fmt.Errorf("QEMU's monitor closed during migration: %w", io.EOF))
}

// cancelMigration returns once no migration, this helper's or a dead one's, is under way.
func (mon *monitor) cancelMigration() error {
	if err := mon.run("migrate_cancel", nil); err != nil {
		return err
	}
	for {
		now, err := query[migration](mon, "query-migrate", nil, nil)
		if err != nil || now.over() {
			return err
		}
		<-mon.migrations
	}
}

// resume lets the guest run. QEMU reports a migration as over an instant before its thread lets
// go of the machine, and refuses until then.
func (mon *monitor) resume() error {
	for {
		state, err := mon.runState()
		if err != nil {
			return err
		}
		if state != "finish-migrate" {
			return mon.run("cont", nil)
		}
	}
}
