package cuda

import (
	"context"
	"errors"
	"sync"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/plan"
)

// maxRecordings is for how many frames a program keeps graphs: enough for many workers with a few sets of buffers each.
const maxRecordings = 128

type program struct {
	*residents
	footprint
	actions []*action
	// segments splits the actions into single host steps and the runs of kernels between them.
	segments [][]*action
	checks   []indexCheck

	mu         sync.Mutex
	recordings map[string]*recording // by frame
	clock      uint64
}

// recording holds a graph for each segment of kernels. A graph depends on a frame's addresses
// and not on who owns them, so those of a closed worker need no tracking: they age out.
type recording struct {
	graphs  []driver.Graph
	lastUse uint64
}

func (c *compiler) newProgram(ctx context.Context, lowered *plan.Program, actions []*action) (*program, error) {
	residents, err := c.load(ctx, actions)
	if err != nil {
		return nil, err
	}
	for code, m := range residents.modules {
		if _, known := c.kept.LoadOrStore(code, m); !known {
			c.modules.retain(code)
		}
	}
	p := &program{residents: residents, footprint: newFootprint(lowered, actions), actions: actions, recordings: map[string]*recording{}}
	for i, a := range actions {
		if i == 0 || a.onHost() || actions[i-1].onHost() {
			p.segments = append(p.segments, nil)
		}
		p.segments[len(p.segments)-1] = append(p.segments[len(p.segments)-1], a)
		p.checks = append(p.checks, c.assignFaults(a)...)
	}
	p.faults = len(p.checks) > 0
	return p, nil
}

func (p *program) Plan() *plan.Program { return p.plan }

func (p *program) Kernels() []backend.Kernel {
	kernels := make([]backend.Kernel, len(p.actions))
	for i, a := range p.actions {
		if kernels[i].Tactic = a.tactic.Name; a.onHost() {
			kernels[i] = backend.Kernel{Tactic: "reference", Reference: true}
		}
	}
	return kernels
}

// enqueue puts a run in the worker's frame on a stream. It waits only for what a host step needs.
func (p *program) enqueue(ctx context.Context, w *worker, s driver.Stream) error {
	for i, segment := range p.segments {
		err := ctx.Err()
		switch {
		case err != nil:
		case segment[0].onHost():
			err = p.evaluate(segment[0].step, &w.frame, s)
		default:
			err = p.replay(i, w, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replay launches a segment. A frame's first run launches the kernels one by one, which
// costs less than making a graph that a passing shape or buffer would never use again.
func (p *program) replay(segment int, w *worker, s driver.Stream) (err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.key = w.frame.appendKey(w.key[:0])
	r, known := p.recordings[string(w.key)]
	if !known {
		r, err = &recording{graphs: make([]driver.Graph, len(p.segments))}, p.makeRoom()
		p.recordings[string(w.key)] = r
	}
	p.clock++
	r.lastUse = p.clock
	if !known {
		return errors.Join(err, p.launch(p.segments[segment], &w.frame, s))
	}
	if r.graphs[segment] == 0 {
		if r.graphs[segment], err = p.record(p.segments[segment], &w.frame, w.stream); err != nil {
			return p.launch(p.segments[segment], &w.frame, s) // another library spoils a capture by waiting for the whole GPU
		}
	}
	return p.gpu.Replay(r.graphs[segment], s)
}

func (p *program) makeRoom() error {
	if len(p.recordings) < maxRecordings {
		return nil
	}
	oldest, lastUse := "", p.clock
	for key, r := range p.recordings {
		if r.lastUse <= lastUse {
			oldest, lastUse = key, r.lastUse
		}
	}
	return p.forget(oldest)
}

// forget destroys a frame's graphs. The driver lets those that are running finish.
func (p *program) forget(key string) (err error) {
	for _, g := range p.recordings[key].graphs {
		if g != 0 {
			err = errors.Join(err, p.gpu.DestroyGraph(g))
		}
	}
	delete(p.recordings, key)
	return err
}

func (p *program) Close() (err error) {
	for key := range p.recordings {
		err = errors.Join(err, p.forget(key))
	}
	return errors.Join(err, p.release())
}
