package octane

import (
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/rows"
)

// CheckBatching returns nil if the inputs of several calls can be joined along their first axis, and the
// outputs split again, with no call affecting another. Otherwise it says why not. It errs on the side of no.
func (e *Engine) CheckBatching() (err error) {
	defer panics.Catch(&err)
	const anySize = 64 // survives the strides of common networks
	var shapes []Shape
	for _, in := range e.Inputs() {
		if in.Profile != nil {
			in.Shape = in.Profile.Opt
		}
		for axis, d := range in.Shape {
			if d == Unknown {
				in.Shape[axis] = anySize
			}
		}
		shapes = append(shapes, in.Shape)
	}
	return rows.Independent(e.graph, shapes)
}

// CheckInputs returns the error that Run would give for inputs of these names, types and shapes, as far as the ports show.
func (e *Engine) CheckInputs(named Tensors) error {
	inputs, err := inOrder(e.graph, named)
	if err != nil {
		return err
	}
	return e.checkInputs(inputs)
}
