// Package sim stands in for a GPU in tests. It interprets the PTX that package ptx emits, and is
// stricter than hardware: a launch fails, naming the instruction, if the kernel
//
//   - goes out of bounds, is misaligned, or reads global memory that nothing wrote;
//   - lets an undefined value decide a branch or an address, or stores it in global memory
//     (registers and shared memory are undefined until written, and while a copy or product is under way);
//   - overwrites shared memory that a product or a bulk store still reads, or omits the proxy fence;
//   - touches an earlier kernel's memory before griddepcontrol.wait;
//   - deadlocks.
//
// Work runs when it is enqueued, one block after another.
package sim

import (
	"fmt"
	"sync"

	"github.com/octane/octane/internal/cuda/driver"
)

// Device is a simulated GPU.
type Device struct {
	properties driver.Properties

	lock       sync.Mutex
	memory     memory
	pinned     map[*byte]bool
	handles    uintptr
	streams    map[driver.Stream]*recording // nil unless the stream is being captured
	events     map[driver.Event]*event
	graphs     map[driver.Graph]*recording
	functions  map[driver.Function]function
	tensorMaps []driver.TensorMapSpec
	clock      int // instructions executed
}

type function struct {
	*program
	sharedBytes int
}

// Properties describes the simulated GPU of a compute capability. It has so few
// multiprocessors that persistent kernels go round their loops on small problems.
func Properties(capability int) driver.Properties {
	perBlock, perSM := 48, 96
	switch {
	case capability == 90:
		perBlock, perSM = 227, 228
	case capability == 80:
		perBlock, perSM = 163, 164
	case capability > 80:
		perBlock, perSM = 99, 100
	case capability == 75:
		perBlock, perSM = 64, 64
	}
	return driver.Properties{
		Name: fmt.Sprint("Simulated sm_", capability), Capability: capability, DriverVersion: 13000, Multiprocessors: 3,
		SharedPerBlock: perBlock << 10, SharedPerSM: perSM << 10, L2Bytes: 4 << 20, MemoryBytes: 1 << 30,
	}
}

// New returns a GPU of the given compute capability, such as 90.
func New(capability int) *Device {
	return &Device{
		properties: Properties(capability),
		pinned:     map[*byte]bool{},
		streams:    map[driver.Stream]*recording{0: nil},
		events:     map[driver.Event]*event{},
		graphs:     map[driver.Graph]*recording{},
		functions:  map[driver.Function]function{},
	}
}

// Properties implements driver.Device.
func (d *Device) Properties() driver.Properties { return d.properties }

// fault is what the simulator panics with when a call or a kernel breaks a rule.
type fault string

func (f fault) Error() string { return string(f) }

func fail(format string, args ...any) { panic(fault(fmt.Sprintf(format, args...))) }

// catch turns a fault into an error.
func catch(body func()) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = r
		default:
			panic(r)
		}
	}()
	body()
	return nil
}

func (d *Device) call(body func()) error {
	d.lock.Lock()
	defer d.lock.Unlock()
	return catch(body)
}

func create[H ~uintptr, T any](d *Device, table map[H]T, object T) H {
	d.lock.Lock()
	defer d.lock.Unlock()
	d.handles++
	table[H(d.handles)] = object
	return H(d.handles)
}

func lookup[H ~uintptr, T any](table map[H]T, handle H) T {
	object, ok := table[handle]
	if !ok {
		fail("there is no %T %d", handle, handle)
	}
	return object
}

func destroy[H ~uintptr, T any](d *Device, table map[H]T, handle H) error {
	return d.call(func() {
		lookup(table, handle)
		delete(table, handle)
	})
}

// Assemble implements driver.Device. The image is the text itself.
func (d *Device) Assemble(ptx string) ([]byte, error) { return []byte(ptx), nil }

// Load implements driver.Device.
func (d *Device) Load(image []byte, kernel string, sharedBytes int) (driver.Module, driver.Function, error) {
	var p *program
	err := catch(func() {
		p = parse(string(image))
		switch has := d.properties.Capability; {
		case p.name != kernel:
			fail("the image holds %q", p.name)
		case p.target > has || p.target == 90 && has != 90:
			fail("code for sm_%d does not run on sm_%d", p.target, has)
		case sharedBytes > d.properties.SharedPerBlock:
			fail("%d bytes of shared memory exceed the limit of %d", sharedBytes, d.properties.SharedPerBlock)
		}
	})
	if err != nil {
		return 0, 0, fmt.Errorf("kernel %s: %w", kernel, err)
	}
	const withoutAsking = 48 << 10
	if sharedBytes == 0 {
		sharedBytes = withoutAsking
	}
	f := create(d, d.functions, function{p, sharedBytes})
	return driver.Module(f), f, nil
}

// Unload implements driver.Device.
func (d *Device) Unload(m driver.Module) error { return destroy(d, d.functions, driver.Function(m)) }
