package octane

import (
	"maps"
	"runtime"
	"testing"
	"time"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/graph"
)

// usage is what the process holds.
type usage struct {
	heap, goroutines int
	gpu              map[string]int
}

func (r rig) usage() (u usage) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the sync.Pools
	runtime.ReadMemStats(&stats)
	if u.heap, u.goroutines = int(stats.HeapAlloc), runtime.NumGoroutine(); r.gpu != nil {
		u.gpu = r.gpu.counts()
	}
	return u
}

// staysFlat repeats work, after enough of it to fill the caches. A simulated GPU does a fiftieth.
func (r rig) staysFlat(warmUp, repeats int, work func(i int)) {
	const slack = 64 << 10 // less than a byte for each of 100,000 inferences
	// With many processors, the runtime's own caches go on growing for a thousand loads before they level off.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	if r.simulated() {
		repeats /= 50
	}
	for i := range warmUp {
		work(i)
	}
	before := r.usage()
	for i := range repeats {
		work(i)
	}
	after := r.usage()
	for tries := 0; after.goroutines > before.goroutines && tries < 100; tries++ { // those told to stop may not have yet
		time.Sleep(10 * time.Millisecond)
		after = r.usage()
	}
	if after.heap > before.heap+slack || after.goroutines > before.goroutines || !maps.Equal(before.gpu, after.gpu) {
		r.Errorf("%d repeats took the usage from %+v to %+v", repeats, before, after)
	}
}

func TestMemoryStaysFlatOverInferences(t *testing.T) {
	onEachDevice(t, func(r rig) {
		e, s, pool := r.build(pillars(), BuildOptions{}), r.stream(), keep(r, r.NewPool())
		scans := []Tensors{scan(2), scan(5), scan(9)}
		r.staysFlat(300, 100_000, func(i int) {
			inputs := scans[i%len(scans)]
			if i%2 == 0 {
				must(e.Run(r.Context(), inputs))
				return
			}
			c := must(e.NewContext())
			r.ok(c.SetShape("voxels", Shape{9, 4}), c.SetShape("coors", Shape{9}))
			buffers := must(c.Alloc(pool))
			must(r.infer(c, s, buffers, inputs))
			r.ok(c.Close(), buffers.Close())
		})
	})
}

func TestMemoryStaysFlatOverLoads(t *testing.T) {
	onEachDevice(t, func(r rig) {
		file := bytesOf(r.build(classifier(), BuildOptions{Shapes: batches}))
		r.staysFlat(10, 1000, func(int) {
			e := must(LoadBytes(r.Context(), file, r.options()))
			must(e.Run(r.Context(), Tensors{"image": images(1)}))
			r.ok(e.Close())
		})
	})
}

func TestMemoryIsBoundedOverEndlessSizes(t *testing.T) {
	r, rows := onCPU(t), 0
	e := r.build(modelOf(func(b *graph.Builder) { b.Output("y", relu(b, b.Input("x", Float32, Shape{Unknown}))) }), BuildOptions{})
	r.staysFlat(200, 2000, func(int) {
		rows++
		must(e.Run(t.Context(), Tensors{"x": noise(0, rows)}))
	})
}

func TestABurstOfContextsIsMostlyFreed(t *testing.T) {
	r := onGPU(t)
	e, contexts := r.build(pillars(), BuildOptions{}), make([]*Context, 16*max(4, runtime.GOMAXPROCS(0)))
	for i := range contexts {
		contexts[i] = must(e.NewContext())
	}
	if r.ok(closeAll(contexts)); r.gpu.counts()["streams"] > len(contexts)/2 {
		t.Errorf("%d closed contexts left %v", len(contexts), r.gpu.counts())
	}
}

func TestRunOnTheCallersTensorsAllocatesNothing(t *testing.T) {
	r := onCPU(t)
	c, inputs, outputs := r.context(r.build(classifier(), BuildOptions{Shapes: batches})), []*Tensor{images(2)}, []*Tensor{nil}
	if count := testing.AllocsPerRun(100, func() { _ = c.Run(t.Context(), inputs, outputs) }); count > 0 || outputs[0] == nil {
		t.Errorf("a run makes %v allocations, and the output %v", count, outputs[0])
	}
}

// instant is a GPU that skips the work, which leaves what the host does for a call.
type instant struct{ driver.Device }

func (instant) Replay(driver.Graph, driver.Stream) error { return nil }

// enqueuing returns a call that enqueues a run on bound buffers, often enough made to be a replay of a graph.
func enqueuing(r rig) func() {
	c, s := r.context(r.build(classifier(), BuildOptions{Shapes: batches})), r.stream()
	buffers, ctx := keep(r, must(c.Alloc(nil))), r.Context()
	for range 2 {
		must(r.infer(c, s, buffers, Tensors{"image": images(1)}))
	}
	if r.simulated() {
		r.gpu.Device = instant{r.gpu.Device}
	}
	return func() {
		if err := c.Enqueue(ctx, s); err != nil {
			r.Fatal(err)
		}
	}
}

func TestEnqueueAllocatesNothing(t *testing.T) {
	enqueue := enqueuing(onGPU(t))
	for range 1000 {
		enqueue()
	}
	if count := testing.AllocsPerRun(1000, enqueue); count > 0 {
		t.Errorf("Enqueue makes %v allocations", count)
	}
}
