package queue

import "github.com/octane/octane/internal/cuda/driver"

// fence is a point in a queue. The zero fence is always passed.
type fence struct {
	queue  *Queue
	ticket uint64
}

func (f fence) passed() bool { return f.ticket == 0 || f.queue.retired.Load() >= f.ticket }

// onEvent gives the driver a GPU fence's event, unless the fence is passed. Should
// the slot be reused meanwhile, the event only stands for a later point.
func (f fence) onEvent(use func(driver.Event) error) error {
	f.queue.handles.RLock()
	defer f.queue.handles.RUnlock()
	if f.passed() {
		return nil
	}
	return use(f.queue.ring[f.ticket%depth].event)
}

// wait returns once the jobs up to the fence have retired.
func (f fence) wait() {
	q := f.queue
	switch {
	case f.passed():
	case q.gpu != nil:
		q.retire(f.ticket, f.onEvent(q.gpu.WaitEvent))
	default:
		q.mu.Lock()
		defer q.mu.Unlock()
		for !f.passed() {
			q.progress.Wait()
		}
	}
}

// reached is wait without the waiting. It reports whether the jobs have retired.
func (f fence) reached() bool {
	if q := f.queue; !f.passed() && q.gpu != nil {
		done := false
		err := f.onEvent(func(e driver.Event) (err error) {
			done, err = q.gpu.Done(e)
			return err
		})
		if done || err != nil {
			q.retire(f.ticket, err)
		}
	}
	return f.passed()
}
