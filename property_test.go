package octane

import (
	"context"
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/panics"
)

var (
	randomCalls = flag.Int("calls", 100_000, "how many random API calls to make; a simulated GPU gets a tenth")
	randomSeed  = flag.Uint64("seed", 1, "the seed of the random API calls")
)

// shelf holds a few objects for all goroutines. A closed one stays there, to be misused, until it is replaced.
type shelf[T io.Closer] struct {
	mu    sync.Mutex
	items []T
}

const shelfLength = 4

func (s *shelf[T]) pick(random *rand.Rand) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.items[max(random.IntN(len(s.items)), random.IntN(len(s.items)))]
}

// put shelves a new object, unless making it failed.
func (s *shelf[T]) put(item T, err error) error {
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.items = append(s.items, item)
	var oldest []T
	if len(s.items) > shelfLength {
		oldest, s.items = s.items[:1], s.items[1:]
	}
	s.mu.Unlock()
	return closeAll(oldest)
}

func closeAll[T io.Closer](items []T) (err error) {
	for _, item := range items {
		err = errors.Join(err, item.Close())
	}
	return err
}

func (s *shelf[T]) Close() error { return closeAll(s.items) }

// playground is what the goroutines share.
type playground struct {
	rig
	file     []byte
	scans    []Tensors
	canvases []*Tensor

	engines  shelf[*Engine]
	contexts shelf[*Context]
	streams  shelf[*Stream]
	events   shelf[*Event]
	pools    shelf[*Pool]
	buffers  map[string]*shelf[*Buffer] // by the port that they suit

	calls, refused, verified, enqueued atomic.Int64
}

type player struct {
	*playground
	*rand.Rand
}

var playPorts = []Port{{Name: "voxels", DType: Float32}, {Name: "coors", DType: Int32}, {Name: "canvas", DType: Float32}}

// note counts a call. Any error is acceptable but a panic. The ledger fails the test if a misuse reaches the driver.
func (p player) note(err error) error {
	if p.calls.Add(1); err == nil {
		return nil
	}
	p.refused.Add(1)
	if caught, ok := errors.AsType[*panics.Error](err); ok {
		p.Errorf("%v\n%s", caught, caught.Stack)
	}
	return err
}

func (p player) port() Port { return playPorts[p.IntN(len(playPorts))] }

// buffer mostly suits the port.
func (p player) buffer(port string) *Buffer {
	if p.IntN(10) == 0 {
		port = p.port().Name
	}
	return p.buffers[port].pick(p.Rand)
}

// newBuffer makes a buffer that is sometimes too small or in host memory, and sometimes holds bad indices.
func (p player) newBuffer(port Port) error {
	alloc := []func(DType, Shape) (*Buffer, error){p.Alloc, p.Alloc, p.pools.pick(p.Rand).Alloc, p.AllocPinned}[p.IntN(4)]
	contents := noise(p.Uint64(), []int{0, 3, 128, 128, 128, 128, 200}[p.IntN(7)])
	b, err := alloc(port.DType, contents.Shape())
	if err != nil {
		return err
	}
	if contents = contents.Convert(port.DType); contents.Len() > 0 && p.IntN(8) == 0 {
		contents.SetInt(0, 1000)
	}
	if !b.pinned { // the simulator refuses to read what nothing wrote
		s := must(p.NewStream())
		p.ok(s.Upload(b, contents), s.Close())
	}
	return p.buffers[port.Name].put(b, nil)
}

// play makes one call, or a few that belong together.
func (p player) play() {
	ctx, port := p.Context(), p.port()
	e, c, s, event := p.engines.pick(p.Rand), p.contexts.pick(p.Rand), p.streams.pick(p.Rand), p.events.pick(p.Rand)
	b, pool := p.buffer(port.Name), p.pools.pick(p.Rand)
	inputs := p.scans[p.IntN(len(p.scans))]
	if p.IntN(50) == 0 {
		cancelled, cancel := context.WithCancel(ctx)
		ctx = cancelled
		cancel()
	}
	moves := []func() error{
		func() error { return p.contexts.put(e.NewContext()) },
		func() error { return p.streams.put(p.NewStream()) },
		func() error { return p.events.put(s.Record()) },
		func() error { return p.newBuffer(port) },
		func() error { return p.newBuffer(port) },
		func() error { return []io.Closer{c, s, event, b, b}[p.IntN(5)].Close() },
		func() error { return c.SetShape(port.Name, Shape{p.IntN(20) - 2, 4}[:p.IntN(3)]) },
		func() error { return c.Bind(port.Name, b) },
		func() error { return p.enqueue(ctx, c, s, inputs) },
		func() error { return p.enqueue(ctx, c, s, inputs) },
		func() error { return c.Enqueue(ctx, s) },
		func() error { return errorOf(c.Outputs(ctx)) },
		func() error { return s.Copy(b, p.buffer(port.Name)) },
		func() error { return s.Upload(b, inputs[port.Name]) },
		func() error { return s.Download(must(Zeros(port.DType, Shape{p.IntN(150)})), b) },
		func() error { return errorOf(b.Tensor(Shape{p.IntN(150)})) },
		func() error { return p.bindView(c, port, b) },
		s.Synchronize, event.Synchronize,
		func() error { return s.Wait(event) },
		func() error { return errorOf(event.Since(p.events.pick(p.Rand))) },
		func() error { return p.verify(ctx, e, c, s, pool) },
		func() error { return p.verify(ctx, e, c, s, pool) },
	}
	if p.IntN(100) == 0 {
		moves = []func() error{
			func() error { return p.engines.put(LoadBytes(ctx, p.file, p.options())) },
			func() error { return p.pools.put(p.NewPool(), nil) },
			func() error { return []io.Closer{e, pool}[p.IntN(2)].Close() },
			pool.Trim,
		}
	}
	_ = p.note(moves[p.IntN(len(moves))]())
}

func (p player) bindView(c *Context, port Port, b *Buffer) error {
	view, err := b.View(p.IntN(40)-4, p.port().DType, Shape{p.IntN(140)})
	if err != nil {
		return err
	}
	return c.Bind(port.Name, view)
}

// enqueue tries a whole run on what is shared, so that many get past the checks.
func (p player) enqueue(ctx context.Context, c *Context, s *Stream, inputs Tensors) error {
	for _, port := range playPorts {
		for range 3 {
			if p.note(c.Bind(port.Name, p.buffer(port.Name))) == nil {
				break
			}
		}
		if t := inputs[port.Name]; t != nil {
			_ = p.note(c.SetShape(port.Name, t.Shape()))
		}
	}
	err := c.Enqueue(ctx, s)
	if err == nil {
		p.enqueued.Add(1)
	}
	return err
}

// verify makes a correct inference amid the misuse. It must give the right result, unless it meets
// something that was closed or cancelled, or the failure of another run on its stream.
func (p player) verify(ctx context.Context, e *Engine, shared *Context, s *Stream, pool *Pool) (err error) {
	which := p.IntN(len(p.scans))
	inputs, got := p.scans[which], []*Tensor{must(Zeros(Float32, p.canvases[which].Shape()))}
	switch p.IntN(3) {
	case 0:
		var outputs Tensors
		outputs, err = e.Run(ctx, inputs)
		got[0] = outputs["canvas"]
	case 1:
		err = shared.Run(ctx, []*Tensor{inputs["voxels"], inputs["coors"]}, got)
	default:
		err = p.inferOnOwnBuffers(ctx, e, s, pool, inputs, got[0])
	}
	_, badIndex := errors.AsType[*ops.IndexError](err)
	switch {
	case err == nil:
		p.verified.Add(1)
		if err := graphtest.Compare(got[0], p.canvases[which], floatError); err != nil {
			p.Errorf("wrong result: %v", err)
		}
	case !errors.Is(err, ErrClosed) && !errors.Is(err, context.Canceled) && !badIndex:
		p.Errorf("a correct call failed: %v", err)
	}
	return err
}

func (p player) inferOnOwnBuffers(ctx context.Context, e *Engine, s *Stream, pool *Pool, inputs Tensors, canvas *Tensor) error {
	c, err := e.NewContext()
	if err != nil {
		return err
	}
	defer c.Close()
	buffers, err := c.Alloc(pool)
	if p.note(err) != nil {
		return err
	}
	defer buffers.Close()
	for name, t := range inputs {
		if err := errors.Join(p.note(c.SetShape(name, t.Shape())), p.note(s.Upload(buffers[name], t))); err != nil {
			return err
		}
	}
	if err := p.note(c.Enqueue(ctx, s)); err != nil {
		return err
	}
	return p.streams.pick(p.Rand).Download(canvas, buffers["canvas"])
}

func newPlayground(r rig) *playground {
	m, g := pillars(), &playground{rig: r, buffers: map[string]*shelf[*Buffer]{}}
	for count := 1; count <= 12; count++ {
		g.scans, g.canvases = append(g.scans, scan(count)), append(g.canvases, reference(m, scan(count))["canvas"])
	}
	e := r.build(m, BuildOptions{Shapes: map[string]Profile{"voxels": must(ParseProfile("1x4:4x4:12x4")), "coors": must(ParseProfile("1:4:12"))}})
	g.file = bytesOf(e)
	s := must(r.NewStream())
	r.ok(g.engines.put(e, nil), g.contexts.put(e.NewContext()), g.streams.put(s, nil), g.events.put(s.Record()), g.pools.put(r.NewPool(), nil))
	for _, port := range playPorts {
		g.buffers[port.Name] = new(shelf[*Buffer])
		r.ok(g.buffers[port.Name].put(r.Alloc(port.DType, Shape{0})))
	}
	return g
}

// covered reports whether enough calls were made, and enough of them were refused, run and verified.
func (g *playground) covered(calls int64) bool {
	return g.calls.Load() >= calls && min(g.refused.Load(), g.enqueued.Load(), g.verified.Load()) >= calls/200
}

func TestRandomCallsFromManyGoroutines(t *testing.T) {
	onEachDevice(t, func(r rig) {
		g, calls := newPlayground(r), int64(*randomCalls)
		if r.simulated() {
			calls /= 10
		}
		var group sync.WaitGroup
		for id := range uint64(6) {
			group.Go(func() {
				for p := (player{g, rand.New(rand.NewPCG(*randomSeed, id))}); !g.covered(calls) && g.calls.Load() < 20*calls && !r.Failed(); {
					p.play()
				}
			})
		}
		group.Wait()
		_ = closeAll([]io.Closer{ // a stream may have a bad index left to report
			&g.engines, &g.pools, &g.streams, &g.events, &g.contexts, g.buffers["voxels"], g.buffers["coors"], g.buffers["canvas"],
		})
		r.Logf("%d calls, %d refused; %d runs on shared buffers, %d verified", g.calls.Load(), g.refused.Load(), g.enqueued.Load(), g.verified.Load())
		if !g.covered(calls) {
			r.Error("one kind of call hardly came up")
		}
	})
}
