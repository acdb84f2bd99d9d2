package serve

import (
	"errors"
	"slices"
	"sync"

	"github.com/octane/octane"
)

// waitingBytes limits the pinned memory for requests that wait, beyond those that run.
const waitingBytes = 2 * usualBatchBytes

// part is one request's inputs.
type part struct {
	octane.Tensors
	rows   int // zero if they cannot join a batch
	staged bool
	at     int // their first row in the staging
}

// staging is a ring of rows in pinned memory. Each request copies its inputs there itself, while they are
// in its core's cache, so that a lane has only to start the transfer: one core gathers slower than a GPU computes.
type staging struct {
	buffers octane.Buffers
	tensors octane.Tensors // the buffers' memory

	mu   sync.Mutex
	used []bool
	next int
}

// newStaging has room for the rows that run, and for as many of those that wait as is reasonable.
func newStaging(engine *octane.Engine, running, waiting int) (*staging, error) {
	rowBytes := 1
	for _, in := range engine.Inputs() {
		rowBytes += in.Shape[1:].Size() * in.DType.Size()
	}
	s := &staging{buffers: octane.Buffers{}, tensors: octane.Tensors{}, used: make([]bool, running+min(waiting, waitingBytes/rowBytes))}
	for _, in := range engine.Inputs() {
		shape := in.Shape.With(0, len(s.used))
		buffer, err := engine.Device().AllocPinned(in.DType, shape)
		if err == nil {
			s.buffers[in.Name] = buffer
			s.tensors[in.Name], err = buffer.Tensor(shape)
		}
		if err != nil {
			return nil, errors.Join(err, s.buffers.Close())
		}
	}
	return s, nil
}

// put copies the inputs into the ring if there is room. The part must be released.
func (s *staging) put(inputs octane.Tensors) part {
	p := part{Tensors: inputs, rows: rowsOf(inputs)}
	if s != nil && p.rows > 0 {
		p.at, p.staged = s.reserve(p.rows)
	}
	if p.staged {
		p.Tensors = make(octane.Tensors, len(inputs))
		for name, t := range inputs {
			p.Tensors[name] = s.tensors[name].Rows(p.at, p.rows)
			copy(p.Tensors[name].Bytes(), t.Bytes())
		}
	}
	return p
}

func (s *staging) reserve(rows int) (at int, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next+rows <= len(s.used) {
		at = s.next
	}
	if rows > len(s.used) || slices.Contains(s.used[at:][:rows], true) {
		return 0, false
	}
	for row := range rows {
		s.used[at+row] = true
	}
	s.next = at + rows
	return at, true
}

func (s *staging) release(p part) {
	if p.staged {
		s.mu.Lock()
		defer s.mu.Unlock()
		clear(s.used[p.at:][:p.rows])
	}
}

// stretches joins parts that follow one another in the staging, so that each stretch takes one transfer.
func stretches(parts []part) (joined []part) {
	for _, p := range parts {
		if last := len(joined) - 1; last >= 0 && p.staged && joined[last].staged && joined[last].at+joined[last].rows == p.at {
			joined[last].Tensors = nil
			joined[last].rows += p.rows
		} else {
			joined = append(joined, p)
		}
	}
	return joined
}
