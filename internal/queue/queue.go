// Package queue runs work asynchronously, on a GPU's streams or on the host. It knows which
// resources each piece of work touches, so that none is freed, reused or raced on while in use.
package queue

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/panics"
)

// ErrClosed matches the error of any use of a closed queue or resource.
var ErrClosed = errors.New("closed")

// depth is how many jobs may be in flight. Beyond that, submitting waits for the oldest.
const depth = 256

// Queue runs jobs in the order of their submission. It is safe for concurrent use.
//
// Locks are taken in the order submitting, resources, handles, mu.
type Queue struct {
	gpu     driver.Device // nil on the host
	handle  driver.Stream
	foreign bool

	submitting sync.Mutex
	// handles is read-locked while the driver's objects are used outside a submission.
	handles sync.RWMutex
	closed  bool // written under both of the above

	mu        sync.Mutex
	progress  sync.Cond // on the host, signalled as jobs retire
	ring      [depth]job
	submitted uint64        // the ticket of the last job; tickets start at one
	retired   atomic.Uint64 // the ticket of the last job that is known to be over
	err       error         // the first failure that nobody has been told of
}

type job struct {
	event driver.Event // on a GPU it is recorded after the job, and serves the slot for good
	after []fence      // what a host job waits for
	// work is all of a host job, and what is left to do once a GPU job is over.
	work func() error
}

// New returns a queue on a new stream of the GPU or, if that is nil, on the host.
func New(gpu driver.Device) (q *Queue, err error) {
	q = &Queue{gpu: gpu}
	q.progress.L = &q.mu
	if gpu != nil {
		q.handle, err = gpu.NewStream()
	}
	return q, err
}

// Wrap returns a queue on a stream that stays its owner's.
func Wrap(gpu driver.Device, handle driver.Stream) *Queue {
	return &Queue{gpu: gpu, handle: handle, foreign: true}
}

// Handle is the GPU's stream.
func (q *Queue) Handle() driver.Stream { return q.handle }

// Launch has launch put a job on the GPU's stream, behind the other work on the resources. It reorders uses.
// If launch is called, then so is finish, unless it is nil: once, at some time after the job is over.
func (q *Queue) Launch(uses []Use, launch func(driver.Stream) error, finish func() error) error {
	slot, err := q.begin(uses)
	if err != nil {
		return err
	}
	defer q.end(uses)
	if slot.event == 0 {
		if slot.event, err = q.gpu.NewMarker(); err != nil {
			return err
		}
	}
	for _, f := range slot.after {
		if err := f.onEvent(func(e driver.Event) error { return q.gpu.Wait(q.handle, e) }); err != nil {
			return err
		}
	}
	launched := launch(q.handle) // part of a job that fails may be running, so it is tracked too
	recorded := q.gpu.Record(slot.event, q.handle)
	q.commit(slot, uses, finish)
	return cmp.Or(launched, recorded)
}

// Go runs work on a host queue, behind the other work on the resources. It reorders uses.
func (q *Queue) Go(uses []Use, work func() error) error {
	slot, err := q.begin(uses)
	if err != nil {
		return err
	}
	defer q.end(uses)
	if wasIdle := q.commit(slot, uses, work); wasIdle {
		go q.drain()
	}
	return nil
}

// begin takes the locks for a submission, and returns a free slot that lists what the job has to wait for.
func (q *Queue) begin(uses []Use) (*job, error) {
	q.submitting.Lock()
	if q.closed {
		q.submitting.Unlock()
		return nil, ClosedError("the stream")
	}
	if q.submitted >= depth {
		fence{q, q.submitted + 1 - depth}.wait()
	}
	if err := lockAll(uses); err != nil {
		q.end(uses)
		return nil, err
	}
	slot := &q.ring[(q.submitted+1)%depth]
	slot.after = slot.after[:0]
	for _, use := range uses {
		slot.after = use.appendConflicts(slot.after, q)
	}
	return slot, nil
}

func (q *Queue) commit(slot *job, uses []Use, work func() error) (wasIdle bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	wasIdle = q.retired.Load() == q.submitted
	slot.work = work
	q.submitted++
	for _, use := range uses {
		use.note(fence{q, q.submitted})
	}
	return wasIdle
}

func (q *Queue) end(uses []Use) {
	unlockAll(uses)
	q.submitting.Unlock()
}

// drain runs a host queue's jobs until there are none left.
func (q *Queue) drain() {
	for more := true; more; {
		slot := &q.ring[(q.retired.Load()+1)%depth]
		for _, f := range slot.after {
			f.wait()
		}
		err := slot.run()
		q.mu.Lock()
		q.err = cmp.Or(q.err, err)
		more = q.retired.Add(1) < q.submitted
		q.mu.Unlock()
		q.progress.Broadcast()
	}
}

func (j *job) run() (err error) {
	defer panics.Catch(&err)
	work := j.work
	if j.work = nil; work == nil {
		return nil
	}
	return work()
}

// retire finishes a GPU's jobs up to a ticket, which the GPU has reached or, with an error, never will.
func (q *Queue) retire(ticket uint64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.err = cmp.Or(q.err, err)
	for ; q.retired.Load() < ticket; q.retired.Add(1) {
		q.err = cmp.Or(q.err, q.ring[(q.retired.Load()+1)%depth].run())
	}
}

func (q *Queue) last() fence {
	q.mu.Lock()
	defer q.mu.Unlock()
	return fence{q, q.submitted}
}

// Synchronize waits for everything on the stream, also what others put there, and returns Err.
func (q *Queue) Synchronize() error {
	q.handles.RLock()
	defer q.handles.RUnlock()
	switch last := q.last(); {
	case q.closed:
		return ClosedError("the stream")
	case q.gpu == nil:
		last.wait()
	default:
		q.retire(last.ticket, q.gpu.Synchronize(q.handle))
	}
	return q.Err()
}

// Err returns, and forgets, the first failure of the jobs that are known to be over.
func (q *Queue) Err() (err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	err, q.err = q.err, nil
	return err
}

// Close waits for the jobs and returns Err. It may be called again.
func (q *Queue) Close() error {
	q.submitting.Lock()
	defer q.submitting.Unlock()
	if q.closed {
		return nil
	}
	q.last().wait()
	q.handles.Lock()
	defer q.handles.Unlock()
	q.closed = true
	errs := []error{q.Err()}
	for i := range q.ring {
		if q.ring[i].after = nil; q.ring[i].event != 0 {
			errs = append(errs, q.gpu.DestroyEvent(q.ring[i].event))
		}
	}
	if q.gpu != nil && !q.foreign {
		errs = append(errs, q.gpu.DestroyStream(q.handle))
	}
	return errors.Join(errs...)
}
