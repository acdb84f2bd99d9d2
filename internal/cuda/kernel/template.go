package kernel

import (
	"sync"

	"github.com/octane/octane/internal/cuda/ptx"
)

// Template is a kernel for every problem P that shares a configuration. The
// generator sees the configuration alone. Whatever else it needs, such as a size,
// it asks for as a function of the problem, and gets as a kernel parameter; a
// new size therefore generates and compiles nothing.
//
// Parameters are loaded where they are declared, so declare them outside branches.
type Template[P any] struct {
	*ptx.Builder
	binders []func(P) Arg
	code    *Code
}

// NewTemplate starts a kernel whose blocks have the given number of threads.
func NewTemplate[P any](name string, arch ptx.Arch, threads int) *Template[P] {
	return &Template[P]{Builder: ptx.New(name, arch, threads)}
}

// Int declares a 32-bit parameter. It is unsigned; a negative number can be read back with As.
func (t *Template[P]) Int(of func(P) int) ptx.Value {
	t.binders = append(t.binders, func(p P) Arg { return Word(of(p)) })
	return t.Param(ptx.U32)
}

// Divisor declares a positive parameter to divide by.
func (t *Template[P]) Divisor(of func(P) int) ptx.Divisor {
	return ptx.Divisor{
		D:          t.Int(of),
		Multiplier: t.Int(func(p P) int { multiplier, _ := ptx.Magic(of(p)); return multiplier }),
		Shift:      t.Int(func(p P) int { _, shift := ptx.Magic(of(p)); return shift }),
	}
}

// Pointer declares an address in global memory.
func (t *Template[P]) Pointer(of func(P) Memory) ptx.Value {
	t.binders = append(t.binders, func(p P) Arg { return of(p) })
	return t.PointerParam()
}

// Fault declares the place where the kernel reports a bad index.
func (t *Template[P]) Fault(of func(P) Fault) ptx.Address {
	t.binders = append(t.binders, func(p P) Arg { return of(p) })
	return ptx.Global(t.PointerParam())
}

// TensorMap declares a tensor for the bulk copy engine.
func (t *Template[P]) TensorMap(of func(P) TensorMap) ptx.TensorMap {
	t.binders = append(t.binders, func(p P) Arg { return of(p) })
	return t.TensorMapParam()
}

// Launch binds a problem's arguments to a template that Generate returned.
func (t *Template[P]) Launch(problem P, grid, sharedBytes int) Launch {
	args := make([]Arg, len(t.binders))
	for i, bind := range t.binders {
		args[i] = bind(problem)
	}
	return Launch{Code: t.code, Grid: grid, SharedBytes: sharedBytes, Args: args}
}

var templates sync.Map

// Generate returns the template for a configuration, generating it on first use.
// Each generator has a configuration type of its own, and its output depends on nothing else.
func Generate[C comparable, P any](config C, generate func(C) *Template[P]) *Template[P] {
	once, ok := templates.Load(config)
	if !ok {
		once, _ = templates.LoadOrStore(config, sync.OnceValue(func() *Template[P] {
			t := generate(config)
			t.code = &Code{Name: t.Name(), PTX: t.String(), Threads: t.Threads(), Arch: t.Arch}
			*t.Builder = ptx.Builder{} // the instructions are many times the size of their text
			return t
		}))
	}
	return once.(func() *Template[P])()
}
