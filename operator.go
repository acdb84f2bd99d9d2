package octane

import (
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// Operator defines a node that Octane does not know. Its methods may be called from several
// goroutines at once. They must depend on their arguments alone, and keep none of them.
type Operator interface {
	// Infer checks the inputs and gives the outputs' types and shapes. An output's
	// dimension may be Unknown only while one of an input is.
	Infer(attributes Attributes, inputs []Operand) ([]Operand, error)
	// Compute fills the outputs, which are zeros of the shapes that Infer gave. It leaves the inputs as they are.
	Compute(attributes Attributes, inputs, outputs []*Tensor) error
}

// GPUOperator is an Operator with a kernel. Without one, a GPU engine copies the node's tensors to the host and back.
type GPUOperator interface {
	Operator
	// Kernel describes the launch for these shapes, or is nil to use Compute. Octane cannot check what the kernel accesses.
	Kernel(attributes Attributes, inputs, outputs []Operand) *Kernel
}

type (
	// Operand is what is known of a tensor before a run: its DType, its Shape and, if it is a constant, its elements as Const.
	Operand = graph.Info
	// Attributes holds a node's attributes by name, each as its Ints, Floats or Strings.
	// The methods Int, Float and Text return a single value, or a default.
	Attributes = ops.Attributes
	// Kernel is a launch of the entry Name of a PTX module, as Blocks of Threads with SharedBytes. Its
	// parameters are a 64-bit pointer to each row-major input and output, and then the 32-bit Words.
	Kernel = ops.Kernel
)

// RegisterOperator defines the ONNX operator "domain.Type", or "Type" in the default domain, for the rest
// of the process. An engine file holds only that name, so a program that loads it registers the operator too.
func RegisterOperator(name string, operator Operator) error { return ops.Register(name, operator) }
