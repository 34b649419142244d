// Package dockerd runs a private Docker daemon. It touches the directory that it is given and one
// socket in the temporary directory, and leaves the host's own daemon, network and mounts alone.
package dockerd

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends/docker"
	"github.com/wakeproof/wakeproof/providers/host/daemon"
	"github.com/wakeproof/wakeproof/providers/host/remove"
)

// Daemon is a running private daemon.
type Daemon struct {
	// Host is its address, as DOCKER_HOST takes it.
	Host string

	dir     string
	process *daemon.Process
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
	d := &Daemon{Host: host, dir: dir}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(providers.OwnerHost.Own(err), d.Close())
	}
	return d, nil
}

func (d *Daemon) start(ctx context.Context) error {
	// With a file of its own the daemon reads nothing from /etc/docker, and writes no key there.
	config := filepath.Join(d.dir, "daemon.json")
	settings, _ := json.Marshal(map[string]string{"deprecated-key-path": filepath.Join(d.dir, "key.json")})
	if err := os.WriteFile(config, settings, 0o600); err != nil {
		return err
	}
	// An empty /run hides the host's containerd, which the daemon would otherwise join.
	cmd := exec.Command("sh", "-c", `mount -t tmpfs tmpfs /run && exec dockerd "$@"`, "sh",
		"--config-file", config, "--host", d.Host, "--group", "root", "--data-root", filepath.Join(d.dir, "data"),
		"--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false", "--log-level=warn")
	// In the host's network namespace, --bridge=none would delete the docker0 of the host's daemon.
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWNET}
	client, err := docker.Connect(d.Host)
	if err != nil {
		return err
	}
	defer client.Close()
	d.process, err = daemon.Start(ctx, daemon.Spec{Name: "the private Docker daemon", Cmd: cmd, Log: filepath.Join(d.dir, "log"), Orphaned: syscall.SIGTERM})
	if err != nil {
		return err
	}
	err = daemon.Await(ctx, d.process.Exited(), func(ctx context.Context) error {
		_, err := client.Ping(ctx)
		return err
	})
	return cmp.Or(context.Cause(ctx), d.process.Err(), err)
}

// Close stops the daemon, which stops its containers, and removes its directory.
func (d *Daemon) Close() error {
	if d.process != nil {
		d.process.Stop(syscall.SIGTERM)
	}
	return remove.Tree(d.dir)
}
