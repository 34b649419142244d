// Package dockerd runs a private Docker daemon. It touches the directory that it is given and one
// socket in the temporary directory, and leaves the host's own daemon, network and mounts alone.
package dockerd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Daemon is a running private daemon.
type Daemon struct {
	// Host is its address, as DOCKER_HOST takes it.
	Host string

	dir    string
	stop   context.CancelFunc
	exited chan struct{}
	// cause is why it exited.
	cause error
}

// Available says why this host cannot run a private daemon, if it cannot.
func Available() error {
	if _, err := exec.LookPath("dockerd"); err != nil {
		return errors.New("dockerd is not installed: install docker.io, or name a daemon with DOCKER_HOST or --set runtime=ADDRESS")
	}
	if os.Geteuid() != 0 {
		return errors.New("only root can start a private Docker daemon: name one with DOCKER_HOST or --set runtime=unix:///run/docker.sock")
	}
	return nil
}

// Start makes dir, and returns once the daemon answers. The daemon ends with this process at the latest.
func Start(ctx context.Context, dir string) (*Daemon, error) {
	if err := Available(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// dir may be too deep for a socket's address.
	host := "unix://" + filepath.Join(os.TempDir(), "wakeproof-dockerd-"+rand.Text()[:10]+".sock")
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	d := &Daemon{Host: host, dir: dir, stop: stop, exited: make(chan struct{})}
	go func() {
		defer close(d.exited)
		d.cause = d.run(life)
	}()
	if err := d.await(ctx); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) run(ctx context.Context) error {
	// With a file of its own the daemon reads nothing from /etc/docker, and writes no key there.
	config := filepath.Join(d.dir, "daemon.json")
	settings, _ := json.Marshal(map[string]string{"deprecated-key-path": filepath.Join(d.dir, "key.json")})
	if err := os.WriteFile(config, settings, 0o600); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(d.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	// An empty /run hides the host's containerd, which the daemon would otherwise join.
	cmd := exec.CommandContext(ctx, "sh", "-c", `mount -t tmpfs tmpfs /run && exec dockerd "$@"`, "sh",
		"--config-file", config, "--host", d.Host, "--group", "root", "--data-root", filepath.Join(d.dir, "data"),
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--log-level=warn")
	cmd.Stdout, cmd.Stderr = log, log
	// In the host's network namespace, --bridge=none would delete the docker0 of the host's daemon.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET, Setsid: true, Pdeathsig: syscall.SIGTERM}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = time.Minute
	// Pdeathsig follows the thread that started the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return cmd.Run()
}

func (d *Daemon) await(ctx context.Context) error {
	client, err := docker.Connect(d.Host)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		if _, err := client.Ping(ctx); err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-d.exited:
			log, _ := os.ReadFile(filepath.Join(d.dir, "log")) // The cause stands without it.
			return fmt.Errorf("the private Docker daemon did not start (%w): %s", d.cause, log[max(0, len(log)-1000):])
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Close stops the daemon, which stops its containers, and removes its directory.
func (d *Daemon) Close() error {
	d.stop()
	<-d.exited
	return remove.Tree(d.dir)
}
