package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/lifecycle/api"
	"github.com/wakeproof/wakeproof/providers/lifecycle/client"
)

func init() {
	flags := new(controlFlags)
	flags.group("sandbox", "Create, use, suspend and resume the sandboxes of a running `wakeproof serve`",
		sandboxCreate(flags),
		&cobra.Command{Use: "list", Short: "List sandboxes", Args: cobra.NoArgs,
			RunE: controlRun(flags, func(ctx context.Context, c *client.Client, _ []string) ([]api.Sandbox, error) {
				return c.List(ctx)
			}, printSandboxes)},
		sandboxCommand(flags, "get", "Show a sandbox, without waking it", (*client.Client).Get, printSandbox),
		sandboxCommand(flags, "history", "List a sandbox's Turns, without waking it", (*client.Client).History, printTurns),
		sandboxCommand(flags, "events", "List a sandbox's phases, retries and losses of memory", (*client.Client).Events, printSandboxEvents),
		sandboxExec(flags), sandboxUpload(flags), sandboxDownload(flags), sandboxFiles(flags),
		sandboxAction(flags, api.ActionSuspend, "Freeze the workload and keep its memory; work is refused until resume", (*client.Client).Suspend),
		sandboxAction(flags, api.ActionResume, "Continue the workload under a new generation", (*client.Client).Resume),
		sandboxAction(flags, api.ActionStop, "Discard memory; keep files, history and configuration", (*client.Client).Stop),
		sandboxAction(flags, api.ActionStart, "Boot afresh, discarding retained memory", (*client.Client).Start),
		sandboxAction(flags, api.ActionDelete, "Remove the sandbox with its files and history", deleteSandbox),
	)
}

// sandboxMethod is a method of the client that takes only a sandbox.
type sandboxMethod[T any] func(*client.Client, context.Context, providers.SandboxID) (T, error)

func sandboxCommand[T any](flags *controlFlags, name, short string, method sandboxMethod[T], text func(io.Writer, T) error) *cobra.Command {
	return &cobra.Command{Use: name + " SANDBOX", Short: short, Args: cobra.ExactArgs(1),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (T, error) {
			return method(c, ctx, providers.SandboxID(args[0]))
		}, text)}
}

const noWaitUsage = "return once the request is stored"

func sandboxAction(flags *controlFlags, action api.Action, short string, wait sandboxMethod[api.Sandbox]) *cobra.Command {
	var noWait bool
	cmd := sandboxCommand(flags, string(action), short, func(c *client.Client, ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
		if noWait {
			return c.Request(ctx, id, action)
		}
		return wait(c, ctx, id)
	}, printSandboxLine)
	cmd.Flags().BoolVar(&noWait, "no-wait", false, noWaitUsage)
	return cmd
}

func deleteSandbox(c *client.Client, ctx context.Context, id providers.SandboxID) (api.Sandbox, error) {
	sb, err := c.Get(ctx, id)
	if err != nil {
		return sb, err
	}
	return api.Sandbox{ID: sb.ID, Name: sb.Name, Status: "Deleted", Generation: sb.Generation, CreatedAt: sb.CreatedAt}, c.Delete(ctx, sb.ID)
}

func sandboxCreate(flags *controlFlags) *cobra.Command {
	var (
		req              api.Create
		env              []string
		initial, restart string
		noWait           bool
	)
	cmd := &cobra.Command{Use: "create [NAME]", Short: "Create a sandbox and wait until it is Ready", Args: cobra.MaximumNArgs(1),
		RunE: controlRun(flags, func(ctx context.Context, c *client.Client, args []string) (_ api.Sandbox, err error) {
			req.Name = strings.Join(args, "")
			req.Configuration.Init, req.Configuration.Start = shellArgv(initial), shellArgv(restart)
			if req.Configuration.Env, err = parseEnvFlags(env); err != nil {
				return api.Sandbox{}, err
			}
			if noWait {
				return c.Provision(ctx, req)
			}
			return c.Create(ctx, req)
		}, printSandboxLine)}
	cmd.Flags().StringArrayVarP(&env, "env", "e", nil, "`NAME=value` for the guest; NAME alone copies your own variable, which keeps a secret out of the arguments")
	cmd.Flags().StringVar(&initial, "init", "", "shell `command` that runs once in the sandbox's life")
	cmd.Flags().StringVar(&restart, "start", "", "shell `command` that is left running after each clean boot")
	cmd.Flags().StringVar(&req.Key, "key", "", "idempotency key: a repeat returns the first sandbox")
	cmd.Flags().BoolVar(&noWait, "no-wait", false, noWaitUsage)
	return cmd
}

func shellArgv(script string) []string {
	if script == "" {
		return nil
	}
	return []string{"sh", "-c", script}
}

func parseEnvFlags(entries []string) (map[string]string, error) {
	env := map[string]string{}
	for _, entry := range entries {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, fmt.Errorf("--env %q: no such variable is set; give NAME=value", name)
			}
		}
		env[name] = value
	}
	return env, nil
}
