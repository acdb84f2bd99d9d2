package queue

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

// Resource stands for something that jobs use, such as a buffer. Jobs on different
// queues that use one run in the order of their submission, unless both only read it.
type Resource struct {
	id uint64 // resources are locked in this order

	mu       sync.Mutex
	closed   bool
	lastUses []fence // at most one for each queue
	written  fence
}

var resources atomic.Uint64

// NewResource returns a resource that no job uses yet.
func NewResource() *Resource { return &Resource{id: resources.Add(1)} }

// Use is a job's need of a resource.
type Use struct {
	Resource *Resource
	Writes   bool
	Name     string // for the error, should the resource be closed
}

// lockAll locks each resource once. It does so even if it refuses one.
func lockAll(uses []Use) (err error) {
	slices.SortFunc(uses, func(a, b Use) int { return cmp.Compare(a.Resource.id, b.Resource.id) })
	for i, use := range uses {
		if i == 0 || use.Resource != uses[i-1].Resource {
			use.Resource.mu.Lock()
		}
		if use.Resource.closed {
			err = ClosedError(use.Name)
		}
	}
	return err
}

func unlockAll(uses []Use) {
	for i, use := range uses {
		if i == 0 || use.Resource != uses[i-1].Resource {
			use.Resource.mu.Unlock()
		}
	}
}

// ClosedError is the error for a use of something that was closed.
func ClosedError(name string) error {
	return fmt.Errorf("%s is %w; make another, or close it later", name, ErrClosed)
}

// appendConflicts adds the jobs of other queues that this use has to wait for.
func (u Use) appendConflicts(conflicts []fence, own *Queue) []fence {
	earlier := u.Resource.lastUses
	if !u.Writes {
		earlier = []fence{u.Resource.written}
	}
	for _, f := range earlier {
		if f.queue != own && !f.passed() && !slices.Contains(conflicts, f) {
			conflicts = append(conflicts, f)
		}
	}
	return conflicts
}

func (u Use) note(at fence) {
	r := u.Resource
	r.lastUses = append(slices.DeleteFunc(r.lastUses, func(f fence) bool { return f.queue == at.queue || f.passed() }), at)
	if u.Writes {
		r.written = at
	}
}

// Close refuses further jobs, without waiting for the earlier ones. It reports whether the resource was open.
func (r *Resource) Close() (wasOpen bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	wasOpen, r.closed = !r.closed, true
	return wasOpen
}

// Closed reports whether Close was called.
func (r *Resource) Closed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.closed
}

// Wait returns once the jobs that use the resource are over and finished.
func (r *Resource) Wait() {
	for _, f := range r.pending() {
		f.wait()
	}
}

// Idle reports whether Wait would return at once.
func (r *Resource) Idle() bool {
	return !slices.ContainsFunc(r.pending(), func(f fence) bool { return !f.reached() })
}

// WaitWritten returns once the last job that writes the resource is over.
func (r *Resource) WaitWritten() { r.lastWrite().wait() }

// Written reports whether WaitWritten would return at once.
func (r *Resource) Written() bool { return r.lastWrite().reached() }

func (r *Resource) lastWrite() fence {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.written
}

func (r *Resource) pending() []fence {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastUses = slices.DeleteFunc(r.lastUses, fence.passed)
	return slices.Clone(r.lastUses)
}
