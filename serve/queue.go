package serve

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"

	"github.com/octane/octane"
)

// job is a request whose inputs suit the model's ports.
type job struct {
	part
	ctx     context.Context
	arrived time.Time

	done    chan struct{}
	outputs octane.Tensors
	err     error
}

func rowsOf(tensors octane.Tensors) (rows int) {
	for _, t := range tensors {
		if len(t.Shape()) == 0 || t.Shape()[0] == 0 || rows != 0 && t.Shape()[0] != rows {
			return 0
		}
		rows = t.Shape()[0]
	}
	return rows
}

func (j *job) joins(other *job) bool {
	if j.rows == 0 || other.rows == 0 {
		return false
	}
	for name, t := range j.Tensors {
		if !t.Shape()[1:].Equal(other.Tensors[name].Shape()[1:]) {
			return false
		}
	}
	return true
}

// queue holds a model's jobs until a worker is free. All that wait then, and fit, run as one batch.
type queue struct {
	limit, maxRows int
	maxDelay       time.Duration
	metrics        modelMetrics
	staging        *staging // nil unless the workers are lanes

	gathering sync.Mutex // one worker gathers at a time, so that they do not split a batch between them
	arrivals  chan struct{}

	mu   sync.Mutex
	jobs []*job
}

func newQueue(limit, maxRows int, maxDelay time.Duration, metrics modelMetrics) *queue {
	return &queue{limit: limit, maxRows: maxRows, maxDelay: maxDelay, metrics: metrics, arrivals: make(chan struct{}, 1)}
}

var errQueueFull = failure(connect.CodeUnavailable, "the model's queue is full; try again later")

func (q *queue) isFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.jobs) >= q.limit
}

// run waits for its turn and its result. If ctx ends while its batch is running, it waits for that batch.
func (q *queue) run(ctx context.Context, r request) (octane.Tensors, error) {
	j := &job{part: q.staging.put(r.inputs), ctx: ctx, arrived: time.Now(), done: make(chan struct{})}
	defer q.staging.release(j.part)
	if j.staged && r.recycle != nil {
		r.recycle() // the next request then arrives in memory that is still in the cache
	}
	if !q.add(j) {
		return nil, errQueueFull
	}
	select {
	case <-j.done:
	case <-ctx.Done():
		if len(q.take(func(other *job) bool { return other == j })) > 0 {
			return nil, ctx.Err()
		}
		<-j.done
	}
	return j.outputs, j.err
}

func (q *queue) add(j *job) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.jobs) >= q.limit {
		return false
	}
	q.jobs = append(q.jobs, j)
	q.metrics.queued.Inc()
	select {
	case q.arrivals <- struct{}{}:
	default:
	}
	return true
}

// take removes the jobs that are wanted, which it offers oldest first.
func (q *queue) take(wanted func(*job) bool) (taken []*job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	rest := q.jobs[:0]
	for _, j := range q.jobs {
		if wanted(j) {
			taken = append(taken, j)
		} else {
			rest = append(rest, j)
		}
	}
	clear(q.jobs[len(rest):])
	q.jobs = rest
	q.metrics.queued.Sub(float64(len(taken)))
	return taken
}

// gather returns the oldest job and those that can join it, or nothing once the queue is closed.
func (q *queue) gather() (batch []*job) {
	q.gathering.Lock()
	defer q.gathering.Unlock()
	var first *job
	rows := 0
	fits := func(j *job) bool {
		if first == nil {
			first = j
		} else if rows+j.rows > q.maxRows || !first.joins(j) {
			return false
		}
		rows += j.rows
		return true
	}
	for {
		var overdue <-chan time.Time
		if batch = append(batch, q.take(fits)...); first != nil {
			left := q.maxDelay - time.Since(first.arrived)
			if left <= 0 || rows == 0 || rows >= q.maxRows {
				return batch
			}
			overdue = time.After(left)
		}
		select {
		case <-overdue:
		case _, open := <-q.arrivals:
			if !open {
				return batch
			}
		}
	}
}

// work runs batches until the queue is closed.
func (q *queue) work(run runFunc) {
	for batch := q.gather(); len(batch) > 0; batch = q.gather() {
		began := time.Now()
		for _, j := range batch {
			q.metrics.waiting.Observe(began.Sub(j.arrived).Seconds())
		}
		joined := len(batch) > 1 && q.runJoined(run, batch) == nil
		for _, j := range batch {
			if !joined { // so that whichever job is at fault fails alone
				q.metrics.rows.Observe(float64(j.rows))
				j.outputs, j.err = run(j.ctx, j.part)
			}
			close(j.done)
		}
	}
}

func (q *queue) runJoined(run runFunc, batch []*job) error {
	slices.SortStableFunc(batch, func(a, b *job) int { return a.at - b.at }) // for few stretches
	parts, rows, start := make([]part, len(batch)), 0, 0
	for i, j := range batch {
		parts[i], rows = j.part, rows+j.rows
	}
	outputs, err := run(context.Background(), parts...) // no one caller may cancel it
	if err != nil {
		return err
	}
	if rowsOf(outputs) != rows {
		return fmt.Errorf("the outputs do not have %d rows", rows)
	}
	q.metrics.rows.Observe(float64(rows))
	for _, j := range batch {
		j.outputs = octane.Tensors{}
		for name, t := range outputs {
			j.outputs[name] = t.Rows(start, j.rows)
		}
		start += j.rows
	}
	return nil
}

// close lets the workers end. No job may be added afterwards.
func (q *queue) close() { close(q.arrivals) }
