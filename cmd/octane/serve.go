package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/octane/octane/internal/flags"
	"github.com/octane/octane/serve"
)

const tokenVariable = "OCTANE_TOKEN"

type serveFlags struct {
	serve.Options
	addresses            [2]string
	requestMiB, heldMiB  uint32
	cert, key, tokenFile string
	level                slog.Level
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve REPOSITORY",
		Short: "Serve engines over the protocol of Triton and KServe",
		Long: `Serve REPOSITORY/NAME/VERSION/model.engine, or model.onnx, over the Open Inference Protocol v2.

With --device auto or cuda, all GPUs share the work. Logs are JSON, and /metrics is for Prometheus.`,
		Args: cobra.ExactArgs(1),
	}
	var f serveFlags
	set := cmd.Flags()
	set.StringVar(&f.addresses[0], "http", "127.0.0.1:8000", "the `ADDR` for HTTP, or off")
	set.StringVar(&f.addresses[1], "grpc", "127.0.0.1:8001", "the `ADDR` for gRPC, or off")
	set.StringVar(&f.cert, "tls-cert", "", "serve TLS with the certificate in this PEM `FILE`")
	set.StringVar(&f.key, "tls-key", "", "the PEM `FILE` of the certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	set.StringVar(&f.tokenFile, "token-file", "", "demand the bearer token in this `FILE` (default: $"+tokenVariable+", if set)")
	set.IntVar(&f.MaxBatch, "max-batch", 0, "join requests into at most `N` rows; 1 turns batching off (default: 64 on a GPU, 4 on a CPU)")
	set.DurationVar(&f.MaxDelay, "max-delay", 0, "let a request that could run wait this `TIME` for others to join it")
	set.IntVar(&f.Instances, "instances", 0, "have `N` runs of a model under way on each device (default 2)")
	set.IntVar(&f.MaxQueue, "max-queue", serve.DefaultMaxQueue, "refuse requests while `N` wait for their model")
	set.Uint32Var(&f.requestMiB, "max-request", serve.DefaultMaxRequestBytes>>20, "refuse a request larger than this many `MiB`")
	set.Uint32Var(&f.heldMiB, "max-held", serve.DefaultMaxHeldBytes>>20, "refuse requests while those under way hold this many `MiB`")
	set.DurationVar(&f.Timeout, "timeout", serve.DefaultTimeout, "give up on a request after this `TIME`")
	set.DurationVar(&f.Poll, "poll", serve.DefaultPoll, "look for new versions after each `TIME`; a negative one means never")
	set.TextVar(&f.level, "log-level", slog.LevelInfo, "the `LEVEL` to log from: debug, which has each request, info, warn or error")
	flags.AddDevice(set, &f.Engine)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.Log = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: f.level}))
		f.MaxRequestBytes, f.MaxHeldBytes = int64(f.requestMiB)<<20, int64(f.heldMiB)<<20
		if err := f.readSecrets(); err != nil {
			return err
		}
		listeners, err := f.listen()
		if err != nil {
			return err
		}
		return serve.Serve(cmd.Context(), args[0], f.Options, listeners...)
	}
	return cmd
}

func (f *serveFlags) readSecrets() error {
	token, given := os.LookupEnv(tokenVariable)
	if f.tokenFile != "" {
		contents, err := os.ReadFile(f.tokenFile)
		if err != nil {
			return err
		}
		token, given = strings.TrimPrefix(string(contents), "\ufeff"), true
	}
	if f.Token = strings.TrimSpace(token); given && f.Token == "" {
		return errors.New("the bearer token is empty, which would let everyone in")
	}
	if f.cert == "" {
		return nil
	}
	pair, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return fmt.Errorf("%s and %s: %w", f.cert, f.key, err)
	}
	f.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	return nil
}

func (f *serveFlags) listen() (listeners []net.Listener, err error) {
	for _, address := range f.addresses {
		if address == "off" {
			continue
		}
		l, err := net.Listen("tcp", address)
		if err != nil {
			for _, earlier := range listeners {
				earlier.Close()
			}
			return nil, err
		}
		if listeners = append(listeners, l); !l.Addr().(*net.TCPAddr).IP.IsLoopback() && f.Token == "" {
			f.Log.Warn("other machines can reach this address, and no token is demanded", "address", address)
		}
	}
	if listeners == nil {
		return nil, errors.New("--http and --grpc are both off")
	}
	return listeners, nil
}
