package octane

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/driver"
)

// rig is a device under test.
type rig struct {
	testing.TB
	Device
	gpu *ledger // nil on the CPU
}

// onEachDevice runs a test on the CPU and on a GPU, which is simulated unless there is a real one.
func onEachDevice(t *testing.T, test func(r rig)) {
	t.Run("cpu", func(t *testing.T) { test(onCPU(t)) })
	t.Run("cuda", func(t *testing.T) { test(onGPU(t)) })
}

func onCPU(t testing.TB) rig { return rig{t, must(OpenDevice("cpu")), nil} }

// onGPU makes "cuda" mean a GPU on which the test must leave nothing behind.
func onGPU(t testing.TB) rig {
	gpu := &ledger{Device: cudatest.Device(t, 90), t: t, live: map[string]int{}, sizes: map[driver.Pointer]int{}}
	device, open := cuda.New(gpu, 0, ""), openGPU
	openGPU = func(int) (backend.GPU, error) { return device, nil }
	t.Cleanup(func() {
		openGPU = open
		if live := gpu.counts(); len(live) > 0 {
			t.Errorf("left on the GPU: %v", live)
		}
	})
	return rig{t, must(OpenDevice("cuda")), gpu}
}

func (r rig) simulated() bool { return r.gpu != nil && cudatest.Simulated(r.gpu.Device) }

// compiled counts the kernels that the driver has compiled.
func (r rig) compiled() int {
	if r.gpu == nil {
		return 0
	}
	return r.gpu.assembled
}

func (r rig) options() Options { return Options{Device: r.Device.Name, Effort: EffortNone} }

// ledger counts the driver's objects that are alive, and can limit its memory.
// It fails the test if the driver refuses work: Octane's own checks have to come first.
type ledger struct {
	driver.Device
	t testing.TB

	mu        sync.Mutex
	live      map[string]int
	sizes     map[driver.Pointer]int
	limit     int // in bytes; zero for none
	assembled int
}

func (l *ledger) note(kind string, change int, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.check(err) == nil {
		if l.live[kind] += change; l.live[kind] == 0 {
			delete(l.live, kind)
		}
	}
	return err
}

func (l *ledger) check(err error) error {
	if err != nil && !errors.Is(err, driver.ErrOutOfMemory) {
		l.t.Errorf("the driver failed: %v", err)
	}
	return err
}

func (l *ledger) Launch(k driver.Launch, s driver.Stream) error {
	return l.check(l.Device.Launch(k, s))
}
func (l *ledger) Replay(g driver.Graph, s driver.Stream) error { return l.check(l.Device.Replay(g, s)) }
func (l *ledger) Record(e driver.Event, s driver.Stream) error { return l.check(l.Device.Record(e, s)) }
func (l *ledger) Wait(s driver.Stream, e driver.Event) error   { return l.check(l.Device.Wait(s, e)) }
func (l *ledger) WaitEvent(e driver.Event) error               { return l.check(l.Device.WaitEvent(e)) }
func (l *ledger) Synchronize(s driver.Stream) error            { return l.check(l.Device.Synchronize(s)) }

func (l *ledger) Upload(to driver.Pointer, from []byte, s driver.Stream) error {
	return l.check(l.Device.Upload(to, from, s))
}

func (l *ledger) Download(to []byte, from driver.Pointer, s driver.Stream) error {
	return l.check(l.Device.Download(to, from, s))
}

func (l *ledger) Copy(to, from driver.Pointer, bytes int, s driver.Stream) error {
	return l.check(l.Device.Copy(to, from, bytes, s))
}

func (l *ledger) counts() map[string]int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.live)
}

// Properties gives the simulator as many multiprocessors as an H100 has, so that it is given the same kernels.
func (l *ledger) Properties() driver.Properties {
	p := l.Device.Properties()
	if cudatest.Simulated(l.Device) {
		p.Multiprocessors = 132
	}
	return p
}

func (l *ledger) MemoryFree() (int, error) {
	if l.limit == 0 {
		return l.Device.MemoryFree()
	}
	return l.limit - l.counts()["bytes"], nil
}

func (l *ledger) Alloc(bytes int) (driver.Pointer, error) {
	if l.limit > 0 && bytes > must(l.MemoryFree()) {
		return 0, fmt.Errorf("over the test's limit: %w", driver.ErrOutOfMemory)
	}
	p, err := l.Device.Alloc(bytes)
	l.mu.Lock()
	l.sizes[p] = max(bytes, 1)
	l.mu.Unlock()
	return p, l.note("bytes", max(bytes, 1), err)
}

func (l *ledger) Free(p driver.Pointer) error {
	l.mu.Lock()
	bytes := l.sizes[p]
	delete(l.sizes, p)
	l.mu.Unlock()
	return l.note("bytes", -bytes, l.Device.Free(p))
}

func (l *ledger) AllocPinned(bytes int) ([]byte, driver.Pointer, error) {
	host, p, err := l.Device.AllocPinned(bytes)
	return host, p, l.note("pinned", 1, err)
}

func (l *ledger) NewStream() (driver.Stream, error) {
	s, err := l.Device.NewStream()
	return s, l.note("streams", 1, err)
}

func (l *ledger) NewEvent() (driver.Event, error) {
	e, err := l.Device.NewEvent()
	return e, l.note("events", 1, err)
}

func (l *ledger) NewMarker() (driver.Event, error) {
	e, err := l.Device.NewMarker()
	return e, l.note("events", 1, err)
}

func (l *ledger) Assemble(ptx string) ([]byte, error) {
	l.mu.Lock()
	l.assembled++
	l.mu.Unlock()
	return l.Device.Assemble(ptx)
}

func (l *ledger) Load(image []byte, kernel string, sharedBytes int) (driver.Module, driver.Function, error) {
	m, f, err := l.Device.Load(image, kernel, sharedBytes)
	return m, f, l.note("modules", 1, err)
}

func (l *ledger) Capture(s driver.Stream, enqueue func() error) (driver.Graph, error) {
	g, err := l.Device.Capture(s, enqueue)
	return g, l.note("graphs", 1, err)
}

func (l *ledger) FreePinned(b []byte) error    { return l.note("pinned", -1, l.Device.FreePinned(b)) }
func (l *ledger) Pin(b []byte) error           { return l.note("pinned", 1, l.Device.Pin(b)) }
func (l *ledger) Unpin(b []byte) error         { return l.note("pinned", -1, l.Device.Unpin(b)) }
func (l *ledger) Unload(m driver.Module) error { return l.note("modules", -1, l.Device.Unload(m)) }

func (l *ledger) DestroyStream(s driver.Stream) error {
	return l.note("streams", -1, l.Device.DestroyStream(s))
}

func (l *ledger) DestroyEvent(e driver.Event) error {
	return l.note("events", -1, l.Device.DestroyEvent(e))
}

func (l *ledger) DestroyGraph(g driver.Graph) error {
	return l.note("graphs", -1, l.Device.DestroyGraph(g))
}
