package cuda

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/parallel"
	"github.com/octane/octane/internal/plan"
)

// module is a loaded kernel.
type module struct {
	handle   driver.Module
	function driver.Function
}

// residents are the kernels and constants that some launches need on the device.
type residents struct {
	*compiler
	modules   map[*kernel.Code]module
	constants map[any]driver.Pointer
}

// load compiles and uploads, in parallel, whatever the actions need that is not on the device yet.
func (c *compiler) load(ctx context.Context, actions []*action) (*residents, error) {
	r := &residents{c, map[*kernel.Code]module{}, map[any]driver.Pointer{}}
	var mu sync.Mutex
	var jobs []func() error
	codes, constants := needs(actions)
	for code := range codes {
		jobs = append(jobs, func() error {
			return hold(c.modules, code, func() (module, error) { return c.loadModule(code) }, r.modules, &mu)
		})
	}
	for key, pack := range constants {
		jobs = append(jobs, func() error {
			return hold(c.constants, key, func() (driver.Pointer, error) { return c.upload(pack) }, r.constants, &mu)
		})
	}
	if err := inParallel(ctx, jobs, func(job func() error) error { return job() }); err != nil {
		return nil, errors.Join(err, r.release())
	}
	return r, nil
}

func hold[K comparable, V any](from *shared[K, V], key K, create func() (V, error), held map[K]V, mu *sync.Mutex) error {
	value, err := from.acquire(key, create)
	if err == nil {
		mu.Lock()
		defer mu.Unlock()
		held[key] = value
	}
	return err
}

func needs(actions []*action) (map[*kernel.Code]bool, map[any]func() []byte) {
	codes, constants := map[*kernel.Code]bool{}, map[any]func() []byte{}
	for _, a := range actions {
		for _, launch := range a.launches {
			codes[launch.Code] = true
		}
		for memory := range a.memories {
			if packed := constantOf(memory); packed != nil {
				constants[packed.Key] = packed.Make
			}
		}
	}
	return codes, constants
}

// constantOf returns the constant in which m lies, if it does in one.
func constantOf(m kernel.Memory) *kernel.Packed {
	if m.Buffer != nil && m.Buffer.Kind == plan.Constant {
		return &kernel.Packed{Key: m.Buffer.Const, Make: m.Buffer.Const.Bytes}
	}
	return m.Packed
}

func (r *residents) release() error {
	var errs []error
	for code, m := range r.modules {
		errs = append(errs, r.compiler.modules.release(code, m))
	}
	for key, p := range r.constants {
		errs = append(errs, r.compiler.constants.release(key, p))
	}
	r.modules, r.constants = nil, nil
	return errors.Join(errs...)
}

func (c *compiler) loadModule(code *kernel.Code) (m module, err error) {
	if image, ok := c.cache.get(cachedKernels, code.PTX); ok {
		if m.handle, m.function, err = c.gpu.Load(image, code.Name, c.target.SharedPerBlock); err == nil {
			return m, nil
		}
	}
	image, err := c.gpu.Assemble(code.PTX)
	if err != nil {
		return m, fmt.Errorf("compiling kernel %s: %w", code.Name, err)
	}
	c.cache.put(cachedKernels, code.PTX, image)
	m.handle, m.function, err = c.gpu.Load(image, code.Name, c.target.SharedPerBlock)
	return m, err
}

func (c *compiler) upload(pack func() []byte) (_ driver.Pointer, err error) {
	defer panics.Catch(&err)
	data := pack()
	p, err := c.alloc(len(data))
	if err != nil {
		return 0, err
	}
	if err := errors.Join(c.gpu.Upload(p, data, c.uploads), c.gpu.Synchronize(c.uploads)); err != nil {
		return 0, errors.Join(err, c.gpu.Free(p))
	}
	return p, nil
}

// inParallel does each item on one of the host's cores, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, do func(T) error) error {
	var first atomic.Pointer[error]
	attempt := func(item T) (err error) {
		defer panics.Catch(&err)
		if err := ctx.Err(); err != nil {
			return err
		}
		return do(item)
	}
	parallel.ForEach(len(items), func(i int) {
		if first.Load() != nil {
			return
		}
		if err := attempt(items[i]); err != nil {
			first.CompareAndSwap(nil, new(err))
		}
	})
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}
