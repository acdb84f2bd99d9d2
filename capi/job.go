package main

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/octane/octane"
)

const progressInterval = 50 * time.Millisecond

// job makes an engine on another goroutine, while the caller's thread serves the callbacks.
type job struct {
	callbacks C.octane_callbacks
	requests  chan func()
	progress  atomic.Pointer[progress]
}

type progress struct {
	phase       string
	done, total int
}

func newJob(callbacks *C.const_callbacks) *job {
	j := &job{requests: make(chan func())}
	if callbacks != nil {
		j.callbacks = *callbacks
	}
	j.report("preparing", 0, 0)
	return j
}

func (j *job) report(phase string, done, total int) { j.progress.Store(&progress{phase, done, total}) }

func (j *job) run(work func(context.Context) (*octane.Engine, error)) *octane.Engine {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var engine *octane.Engine
	result, ticker := make(chan error), time.NewTicker(progressInterval)
	defer ticker.Stop()
	go func() { result <- attempt(func() { engine = must(work(ctx)) }) }()
	for {
		select {
		case request := <-j.requests:
			request()
		case <-ticker.C:
			if ctx.Err() == nil && !j.tell() {
				cancel()
			}
		case err := <-result:
			if check(err); ctx.Err() != nil {
				check(errors.Join(ctx.Err(), engine.Close()))
			}
			return engine
		}
	}
}

// tell reports the progress, and returns whether to go on.
func (j *job) tell() bool {
	p := j.progress.Load()
	phase := C.CString(p.phase)
	defer C.free(unsafe.Pointer(phase))
	return C.bridge_progress(j.callbacks, phase, C.int64_t(p.done), C.int64_t(p.total)) == C.OCTANE_OK
}

// batches is nil without a callback.
func (j *job) batches(inputs side) iter.Seq2[octane.Tensors, error] {
	if j.callbacks.next_batch == nil {
		return nil
	}
	return func(yield func(octane.Tensors, error) bool) {
		for number := 1; ; number++ {
			var batch octane.Tensors
			result := make(chan error)
			j.requests <- func() { result <- attempt(func() { batch = j.nextBatch(inputs) }) }
			if err := <-result; err != nil {
				yield(nil, fmt.Errorf("calibration batch %d: %w", number, err))
				return
			}
			if batch == nil || !yield(batch, nil) {
				return
			}
		}
	}
}

func (j *job) nextBatch(inputs side) octane.Tensors {
	first, count := new(*C.octane_tensor), new(C.size_t)
	if status := C.bridge_next_batch(j.callbacks, first, count); status != C.OCTANE_OK {
		check(fmt.Errorf("next_batch returned %d: %w", status, context.Canceled))
	}
	if *count == 0 {
		return nil
	}
	batch := octane.Tensors{}
	for i, t := range inputs.matchAll(nil, *first, *count) {
		wrapped, err := wrap(t)
		inputs.check(i, err)
		batch[inputs.ports[i].Name] = wrapped
	}
	return batch
}
