package graph

import (
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// Open marks an element of Info.Partial that is only settled at run time. It fits an int32.
const Open = math.MinInt32 + 1

// Carrier is an operator whose result consists of elements of some of its inputs. What is
// known of a shape survives it, so that the channels stay known although the batch size is not.
type Carrier interface {
	Op
	// Carries reports whether the elements of an input may turn up in the result, and matter in no other way.
	Carries(input int) bool
}

// Known returns the elements of a short tensor of integers, with Open for those that are not known.
func (i Info) Known() []int {
	switch {
	case i.Const != nil:
		return i.Const.Ints()
	case i.Partial != nil:
		return i.Partial.Ints()
	}
	return slices.Repeat([]int{Open}, i.Shape.Size())
}

func (i Info) mayBeShape() bool {
	return (i.DType == tensor.Int64 || i.DType == tensor.Int32) && i.Shape.Static() && i.Shape.Size() <= 2*tensor.MaxRank
}

// carry records in out what is known of the elements of a Carrier's result.
func carry(op Op, in, out []Info) {
	carrier, ok := op.(Carrier)
	if !ok || out[0].Const != nil || !out[0].mayBeShape() {
		return
	}
	inputs := make([]*tensor.Tensor, len(in))
	for i, info := range in {
		if inputs[i] = info.Const; info.Const != nil {
			continue
		}
		if !carrier.Carries(i) || !info.mayBeShape() {
			return
		}
		inputs[i] = tensor.OfInts(info.Known()...).Convert(info.DType).Select(tensor.RowMajor(info.Shape))
	}
	results, err := op.Eval(inputs, out)
	switch {
	case err != nil: // the run reports it
	case slices.Contains(results[0].Ints(), Open):
		out[0].Partial = results[0]
	default:
		out[0].Const = results[0]
	}
}
