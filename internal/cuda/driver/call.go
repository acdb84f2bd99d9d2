package driver

import (
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// entry is a function of the driver. Its address is zero in a driver too old to have it.
type entry struct {
	name    string
	address uintptr
}

var entries []*entry

func declare(name string) *entry {
	e := &entry{name: name}
	entries = append(entries, e)
	return e
}

var (
	cuGetErrorName   = declare("cuGetErrorName")
	cuGetErrorString = declare("cuGetErrorString")
	cuInit           = declare("cuInit")
	cuCtxPushCurrent = declare("cuCtxPushCurrent_v2")
	cuCtxPopCurrent  = declare("cuCtxPopCurrent_v2")
)

var start = sync.OnceValue(func() error {
	library, err := openLibrary()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNoDriver, err)
	}
	for _, e := range entries {
		e.address, _ = findSymbol(library, e.name) // a missing one fails when it is called
	}
	if err := cuInit.call(0); err != nil {
		return fmt.Errorf("%w with a usable GPU: %w", ErrNoDriver, err)
	}
	return nil
})

// call calls the function with whatever context is current. The directive keeps Go
// memory passed as uintptr(unsafe.Pointer(p)) alive and off the movable stack.
//
//go:uintptrescapes
func (e *entry) call(args ...uintptr) error {
	if e.address == 0 {
		return fmt.Errorf("the NVIDIA driver lacks %s: install a newer one", e.name)
	}
	if result, _, _ := purego.SyscallN(e.address, args...); int32(result) != 0 {
		return newError(e.name, int(int32(result)))
	}
	return nil
}

// frame holds argument lists on the heap, where a variadic call would allocate them anew.
type frame struct {
	args    [4]uintptr
	context [1]uintptr
	popped  uintptr
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// enter makes the device's context current. That is a property of the thread, which may be a
// host program's with a context of its own, so the caller must leave again unless enter fails.
func (d *gpu) enter() (*frame, error) {
	runtime.LockOSThread()
	f := frames.Get().(*frame)
	f.context[0] = d.context
	err := cuCtxPushCurrent.call(f.context[:]...)
	if err != nil {
		runtime.UnlockOSThread()
	}
	return f, err
}

func (f *frame) leave() {
	f.context[0] = uintptr(unsafe.Pointer(&f.popped))
	_ = cuCtxPopCurrent.call(f.context[:]...) // it cannot fail after a push
	frames.Put(f)
	runtime.UnlockOSThread()
}

// call calls a function in the device's context.
//
//go:uintptrescapes
func (d *gpu) call(e *entry, args ...uintptr) error {
	f, err := d.enter()
	if err != nil {
		return err
	}
	defer f.leave()
	return e.call(args...)
}

// quick is call without a heap allocation. C functions ignore surplus arguments.
//
//go:uintptrescapes
func (d *gpu) quick(e *entry, a0, a1, a2, a3 uintptr) error {
	f, err := d.enter()
	if err != nil {
		return err
	}
	defer f.leave()
	f.args = [4]uintptr{a0, a1, a2, a3}
	return e.call(f.args[:]...)
}

func cString(s string) *byte { return &append([]byte(s), 0)[0] }

func goString(p *byte) string {
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(p, n))
}
