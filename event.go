package octane

import (
	"errors"
	"sync"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/queue"
)

// Event is a point in a stream's work. It is safe for concurrent use.
type Event struct {
	stream *Stream
	jobs   *queue.Resource
	at     time.Time // on the CPU, when the stream reached it
	handle driver.Event
}

// eventHandles keeps events from being destroyed while the driver compares two of them.
var eventHandles sync.RWMutex

// Record returns an event that happens when the work so far is over.
func (s *Stream) Record() (e *Event, err error) {
	e = &Event{stream: s, jobs: queue.NewResource()}
	uses := []queue.Use{{Resource: e.jobs, Writes: true}}
	if s.gpu == nil {
		err = s.queue.Go(uses, func() error {
			e.at = time.Now()
			return nil
		})
	} else if e.handle, err = s.gpu.NewEvent(); err == nil {
		err = s.queue.Launch(uses, func(handle driver.Stream) error { return s.gpu.Record(e.handle, handle) }, nil)
	}
	if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Wait makes the stream's later work wait for an event. The caller goes on.
func (s *Stream) Wait(e *Event) error {
	if err := e.check(); err != nil {
		return err
	}
	if err := s.check(e.stream.device); err != nil {
		return err
	}
	// A job that reads the event is ordered behind the one that wrote it.
	return s.move([]queue.Use{{Resource: e.jobs, Name: "the event"}}, place{}, place{}, 0)
}

// Done reports whether the event has happened.
func (e *Event) Done() bool { return e.jobs.Written() }

// Synchronize waits for the event, and reports a failure of its stream as Stream.Synchronize does.
func (e *Event) Synchronize() error {
	if err := e.check(); err != nil {
		return err
	}
	e.jobs.WaitWritten()
	return e.stream.queue.Err()
}

// Since waits for both events, and returns the time that passed on the device from start to e.
func (e *Event) Since(start *Event) (time.Duration, error) {
	if err := errors.Join(e.check(), start.check()); err != nil {
		return 0, err
	}
	if err := e.stream.check(start.stream.device); err != nil {
		return 0, err
	}
	start.jobs.WaitWritten()
	e.jobs.WaitWritten()
	if e.stream.gpu == nil {
		return e.at.Sub(start.at), nil
	}
	eventHandles.RLock()
	defer eventHandles.RUnlock()
	if err := errors.Join(e.check(), start.check()); err != nil {
		return 0, err
	}
	milliseconds, err := e.stream.gpu.Elapsed(start.handle, e.handle)
	return time.Duration(milliseconds * float64(time.Millisecond)), err
}

// Close frees the event. Streams that wait for it still do. It may be called again.
func (e *Event) Close() error {
	eventHandles.Lock()
	defer eventHandles.Unlock()
	if !e.jobs.Close() || e.handle == 0 {
		return nil
	}
	return e.stream.gpu.DestroyEvent(e.handle)
}

func (e *Event) check() error {
	switch {
	case e == nil || e.jobs == nil:
		return errors.New("the event is nil; get one from Stream.Record")
	case e.jobs.Closed():
		return queue.ClosedError("the event")
	}
	return nil
}
