// Package serve offers a folder of engines over the Open Inference Protocol v2, as Triton and KServe speak it.
package serve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/octane/octane"
)

// The defaults of Options.
const (
	DefaultMaxQueue        = 256
	DefaultMaxRequestBytes = 64 << 20
	DefaultMaxHeldBytes    = 1 << 30
	DefaultTimeout         = 30 * time.Second
	DefaultPoll            = 2 * time.Second
)

// Options tune a server. The zero value gives the defaults.
type Options struct {
	// Engine says where and how models run. The devices "auto" and "cuda" stand for all GPUs.
	Engine octane.Options
	// Instances is the number of runs of one model that a device has under way. Zero suits the device.
	Instances int
	// MaxBatch limits the rows that requests are joined to. One turns batching off, and zero suits the device.
	MaxBatch int
	// MaxDelay is how long a request may wait for others to join it when it could already run.
	MaxDelay time.Duration
	// MaxQueue limits the requests that wait for one model.
	MaxQueue int
	// MaxRequestBytes limits one request, and MaxHeldBytes all requests and answers together.
	MaxRequestBytes, MaxHeldBytes int64
	// Timeout limits the time from a request's first byte to its answer.
	Timeout time.Duration
	// Poll is how often the repository is searched for changes. A negative one means never.
	Poll time.Duration
	// Token, unless empty, is the bearer token that every request needs, except for the server's health.
	Token string
	TLS   *tls.Config
	Log   *slog.Logger
}

func (o *Options) complete() error {
	if min(int64(o.Instances), int64(o.MaxBatch), int64(o.MaxDelay), int64(o.MaxQueue), o.MaxRequestBytes, o.MaxHeldBytes, int64(o.Timeout)) < 0 {
		return errors.New("a server's limits cannot be negative")
	}
	o.MaxQueue, o.Timeout, o.Poll = cmp.Or(o.MaxQueue, DefaultMaxQueue), cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.Poll, DefaultPoll)
	o.MaxRequestBytes, o.MaxHeldBytes = cmp.Or(o.MaxRequestBytes, DefaultMaxRequestBytes), cmp.Or(o.MaxHeldBytes, DefaultMaxHeldBytes)
	o.Log = cmp.Or(o.Log, slog.Default())
	if o.MaxRequestBytes > o.MaxHeldBytes {
		return errors.New("the limit on one request is above the limit on all of them")
	}
	return nil
}

type server struct {
	Options
	models  *repository
	metrics *metrics
	held    budget
	ready   atomic.Bool
	faults  []func() error // one for each device
}

// Serve loads the models in folder/NAME/VERSION/, and answers both HTTP and gRPC on each listener. Once ctx
// is done, it finishes the requests that it has accepted and returns nil. It closes the listeners.
func Serve(ctx context.Context, folder string, options Options, listeners ...net.Listener) error {
	s, err := newServer(folder, options)
	if err != nil {
		for _, l := range listeners {
			l.Close()
		}
		return err
	}
	return s.serve(ctx, listeners)
}

func newServer(folder string, options Options) (*server, error) {
	if err := options.complete(); err != nil {
		return nil, err
	}
	devices, err := findDevices(options.Engine.Device)
	if err != nil {
		return nil, err
	}
	s := &server{Options: options}
	s.held.limit = options.MaxHeldBytes
	s.metrics = newMetrics(&s.held)
	s.models = newRepository(folder, func(ctx context.Context, at location) (*model, error) {
		return openModel(ctx, at, devices, options, s.metrics)
	}, options.Log)
	for _, device := range devices {
		s.faults = append(s.faults, device.Err)
	}
	return s, nil
}

func findDevices(name string) ([]octane.Device, error) {
	first, err := octane.OpenDevice(name)
	if err != nil || first.Name == "cpu" || first.Name == name {
		return []octane.Device{first}, err
	}
	all, _ := octane.Devices() // the error is about GPUs that cannot be used
	return all[1:], nil
}

// serve listens before it loads, so that a slow load does not look like death.
func (s *server) serve(ctx context.Context, listeners []net.Listener) error {
	web := &http.Server{
		Handler: s.handler(), TLSConfig: s.TLS, Protocols: new(http.Protocols),
		ReadTimeout: s.Timeout, WriteTimeout: 2 * s.Timeout, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 16 << 10,
		HTTP2:    &http.HTTP2Config{WriteByteTimeout: s.Timeout},
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	web.Protocols.SetHTTP1(true)
	web.Protocols.SetHTTP2(true)
	web.Protocols.SetUnencryptedHTTP2(true)
	running, stop := context.WithCancelCause(ctx)
	for _, l := range listeners {
		s.Log.Info("listening", "address", l.Addr().String(), "tls", s.TLS != nil)
		go func() {
			if s.TLS != nil {
				stop(web.ServeTLS(l, "", ""))
			} else {
				stop(web.Serve(l))
			}
		}()
	}
	if err := s.models.loadAll(running); err != nil {
		stop(err)
	} else {
		s.ready.Store(true)
		s.Log.Info("ready")
		s.models.watch(running, s.Poll)
	}

	s.ready.Store(false)
	s.Log.Info("stopping")
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), web.WriteTimeout)
	defer cancel()
	err := errors.Join(web.Shutdown(grace), web.Close())
	s.models.close()
	stop(nil)
	if ctx.Err() == nil {
		return context.Cause(running)
	}
	return err
}

// fault returns the error of a device that only a new process can use again.
func (s *server) fault() error {
	for _, check := range s.faults {
		if err := check(); err != nil {
			s.Log.Error("a device has faulted", "error", err)
			return err
		}
	}
	return nil
}

func (s *server) isLive() bool { return s.fault() == nil }

func (s *server) isReady() bool { return s.ready.Load() && s.isLive() }
