package queue

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/cuda/driver"
)

// The root package's tests run queues on a GPU. These hold work back, to see what waits for what.

func onHost(t *testing.T) *Queue {
	q, _ := New(nil)
	t.Cleanup(func() { check(t, q.Close()) })
	return q
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func reads(r *Resource) []Use  { return []Use{{Resource: r, Name: "it"}} }
func writes(r *Resource) []Use { return []Use{{Resource: r, Writes: true, Name: "it"}} }

func TestOnlyConflictingJobsWaitForOtherQueues(t *testing.T) {
	a, b, r, gate := onHost(t), onHost(t), NewResource(), make(chan struct{})
	var order []string
	note := func(name string) func() error { return func() error { order = append(order, name); return nil } }
	check(t, a.Go(reads(r), func() error { <-gate; return note("slow read")() }), b.Go(reads(r), note("read")), b.Synchronize())
	check(t, b.Go(writes(r), note("write")), a.Go(reads(r), note("last read")))
	if r.Idle() || r.Written() {
		t.Error("the resource is idle while its first job is held back")
	}
	close(gate)
	if r.Wait(); !slices.Equal(order, []string{"read", "slow read", "write", "last read"}) {
		t.Errorf("got %q", order)
	}
}

func TestManyJobsRunInOrderAndTheFirstFailureIsReportedOnce(t *testing.T) {
	q, next := onHost(t), 0
	for i := range 5 * depth {
		check(t, q.Go(nil, func() error {
			if next++; next != i+1 || i >= depth {
				panic(i)
			}
			return nil
		}))
	}
	if err := q.Synchronize(); err == nil || !strings.HasSuffix(err.Error(), "256") || next != 5*depth {
		t.Errorf("got %v after %d jobs", err, next)
	}
}

// lagging is a GPU whose work is over only once somebody waits for it.
type lagging struct {
	driver.Device
	events  driver.Event
	reached driver.Event
	waits   []driver.Stream
}

func (g *lagging) NewMarker() (driver.Event, error)       { g.events++; return g.events, nil }
func (*lagging) Record(driver.Event, driver.Stream) error { return nil }
func (*lagging) DestroyEvent(driver.Event) error          { return nil }
func (g *lagging) Done(e driver.Event) (bool, error)      { return e <= g.reached, nil }
func (g *lagging) WaitEvent(e driver.Event) error         { g.reached = max(g.reached, e); return nil }

func (g *lagging) Wait(s driver.Stream, _ driver.Event) error {
	g.waits = append(g.waits, s)
	return nil
}

func TestAGPUsJobsAreFinishedOnlyOnceTheyAreOver(t *testing.T) {
	gpu, r, fault, finished := new(lagging), NewResource(), errors.New("bad index"), 0
	a, b := Wrap(gpu, 1), Wrap(gpu, 2)
	launch, finish := func(driver.Stream) error { return nil }, func() error { finished++; return fault }
	check(t, a.Launch(writes(r), launch, finish), a.Launch(reads(r), launch, finish), b.Launch(reads(r), launch, nil))
	if r.Idle() || finished > 0 || !slices.Equal(gpu.waits, []driver.Stream{2}) {
		t.Fatalf("%d jobs are finished, and the streams %v wait", finished, gpu.waits)
	}
	r.Close()
	if err := a.Launch(reads(r), launch, finish); !errors.Is(err, ErrClosed) {
		t.Errorf("got %v from a job on a closed resource", err)
	}
	if r.Wait(); !r.Idle() || finished != 2 || !errors.Is(a.Close(), fault) {
		t.Errorf("%d jobs are finished, or their failure is lost", finished)
	}
	check(t, a.Close(), b.Close())
}
