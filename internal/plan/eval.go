package plan

import (
	"fmt"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// Eval runs the step by its operator's reference definition, on buffers in host
// memory. Back ends use it for steps that they have no kernel for.
func (s *Step) Eval(memory func(*Buffer) []byte) error {
	if _, merged := s.Op.(Merged); merged {
		return fmt.Errorf("internal error: no kernel runs the merged nodes %q", s.Name)
	}
	results, err := graph.Apply(s.Op, readAll(s.In, memory)...)
	if err == nil && s.Epilogue != nil {
		results, err = graph.Apply(ops.Map{Expr: s.Epilogue}, append(results, readAll(s.Operands, memory)...)...)
	}
	if err != nil {
		return fmt.Errorf("node %q: %w", s.Name, err)
	}
	for i, out := range s.Out {
		// A Map without inputs yields a scalar, which fills the view.
		from := tensor.RowMajor(results[i].Shape()).Broadcast(out.Shape)
		tensor.Copy(out.DType, memory(out.Buffer), out.Layout, results[i].Bytes(), from)
	}
	return nil
}

func readAll(views []View, memory func(*Buffer) []byte) []*tensor.Tensor {
	tensors := make([]*tensor.Tensor, len(views))
	for i, v := range views {
		tensors[i] = tensor.New(v.DType, v.Shape)
		tensor.Copy(v.DType, tensors[i].Bytes(), tensor.RowMajor(v.Shape), memory(v.Buffer), v.Layout)
	}
	return tensors
}

// IsCopy reports whether the step only moves elements.
func (s *Step) IsCopy() bool {
	m, ok := s.Op.(ops.Map)
	return ok && len(s.In) == 1 && m.Expr.Op == expr.OpArg
}
