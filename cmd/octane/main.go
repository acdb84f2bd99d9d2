// Command octane builds, runs, measures and serves engines.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/panics"
)

// The exit statuses.
const (
	statusFailed      = 1
	statusUsage       = 2
	statusInterrupted = 130
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	started := false
	root := &cobra.Command{
		Use:           "octane",
		Short:         "Octane turns a trained network into an INT8, FP16 or FP32 engine, and runs it on a GPU or a CPU.",
		Version:       octane.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
			started = err == nil
			return err
		},
	}
	root.AddCommand(
		buildCommand(),
		runCommand(),
		benchCommand(),
		evalCommand(),
		compareCommand(),
		exportCommand(),
		inspectCommand(),
		serveCommand(),
		trtexecCommand(),
		doctorCommand(),
	)
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := func() (_ *cobra.Command, err error) {
		defer panics.Catch(&err)
		return root.ExecuteContextC(ctx)
	}()
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		fmt.Fprintln(stderr, "octane: interrupted")
		return statusInterrupted
	case !started && cmd != nil:
		fmt.Fprintf(stderr, "octane: %s\nusage: %s\nSee '%s --help'.\n", printable(err.Error()), cmd.UseLine(), cmd.CommandPath())
		return statusUsage
	}
	fmt.Fprintf(stderr, "octane: %s\n", printable(err.Error()))
	return statusFailed
}
