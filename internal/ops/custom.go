package ops

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/tensor"
)

// Custom applies an operator that the program has registered. Its kernel reads and writes row-major tensors.
type Custom struct {
	Name       string
	Attributes Attributes `json:",omitempty"`
}

// Attributes holds a custom node's attributes by name.
type Attributes map[string]Attribute

// Attribute is a list of one kind. A single value is a list of one.
type Attribute struct {
	Ints    []int64   `json:",omitempty"`
	Floats  []float32 `json:",omitempty"`
	Strings []string  `json:",omitempty"`
}

// Int returns an integer attribute, or absent if there is none.
func (a Attributes) Int(name string, absent int64) int64 { return firstOr(a[name].Ints, absent) }

// Float returns a float attribute, or absent if there is none.
func (a Attributes) Float(name string, absent float32) float32 {
	return firstOr(a[name].Floats, absent)
}

// Text returns a string attribute, or absent if there is none.
func (a Attributes) Text(name, absent string) string { return firstOr(a[name].Strings, absent) }

func firstOr[T any](values []T, absent T) T {
	if len(values) == 0 {
		return absent
	}
	return values[0]
}

// Definition is what the public API calls an Operator.
type Definition interface {
	Infer(attributes Attributes, inputs []graph.Info) ([]graph.Info, error)
	Compute(attributes Attributes, inputs, outputs []*tensor.Tensor) error
}

// Kernel is a custom operator's launch on a GPU. Its parameters are a 64-bit
// pointer to each input and to each output, and then the 32-bit Words.
type Kernel struct {
	PTX, Name       string // the module's text, and its entry
	Blocks, Threads int    // along x
	SharedBytes     int    // of dynamic shared memory
	Words           []uint32
}

var definitions sync.Map

// Register defines a custom operator for the rest of the process.
func Register(name string, d Definition) error {
	if name == "" || d == nil {
		return errors.New("a custom operator needs a name and a definition")
	}
	if _, taken := definitions.LoadOrStore(name, d); taken {
		return fmt.Errorf("custom operator %q is registered already", name)
	}
	return nil
}

// Definition is nil unless the operator is registered.
func (c Custom) Definition() Definition {
	stored, _ := definitions.Load(c.Name)
	d, _ := stored.(Definition)
	return d
}

// call runs the user's code, and names the operator in whatever goes wrong there.
func (c Custom) call(use func(Definition) error) (err error) {
	defer func() {
		if p, ok := errors.AsType[*panics.Error](err); ok {
			err = fmt.Errorf("panic: %v", p.Value)
		}
		if err != nil {
			err = fmt.Errorf("operator %q: %w", c.Name, err)
		}
	}()
	defer panics.Catch(&err)
	if d := c.Definition(); d != nil {
		return use(d)
	}
	return errors.New("it is not registered; call octane.RegisterOperator first")
}

// Infer implements graph.Op.
func (c Custom) Infer(in []graph.Info) (out []graph.Info, err error) {
	err = c.call(func(d Definition) error {
		given := slices.Clone(in)
		for i := range given {
			given[i].Shape = slices.Clone(given[i].Shape) // the rule may make its result of them
		}
		results, err := d.Infer(c.Attributes, given)
		if err != nil {
			return err
		}
		open := slices.ContainsFunc(in, func(x graph.Info) bool { return !x.Shape.Static() })
		for i, result := range results {
			if !result.DType.Valid() || !open && !result.Shape.Static() {
				return fmt.Errorf("output %d cannot be %v for the inputs %v", i, result, in)
			}
			out = append(out, graph.Info{DType: result.DType, Shape: result.Shape})
		}
		if len(out) == 0 {
			return errors.New("it has no outputs")
		}
		return nil
	})
	return out, err
}

// Eval implements graph.Op.
func (c Custom) Eval(in []*tensor.Tensor, out []graph.Info) ([]*tensor.Tensor, error) {
	results := make([]*tensor.Tensor, len(out))
	for i, info := range out {
		results[i] = tensor.New(info.DType, info.Shape)
	}
	return results, c.call(func(d Definition) error { return d.Compute(c.Attributes, in, slices.Clone(results)) })
}
