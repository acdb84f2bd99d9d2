package conv

import (
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/tensor"
)

// stepper emits the products of the current stage. It calls turn, which moves on to the next one, once it has read all of it.
type stepper func(turn func())

// operandAt returns a function that locates, in a stage, a row of the warp's slice from a vector on.
func (k *warpKernel) operandAt(row, vector ptx.Value) func(stage ptx.Value, at int) ptx.Address {
	offset := k.swizzled(row, k.slice.MulAdd(k.Depth/k.Slices, vector.Mul(vectorBytes)))
	return func(stage ptx.Value, at int) ptx.Address { return k.Shared().Index(stage.Add(offset.Xor(at)), 1) }
}

// tensorCoreStep loads operands of 16 rows by two vectors. The order of their four matrices
// is the one in which mma wants its registers: rows first for the data, vectors first for the weights.
func (k *warpKernel) tensorCoreStep(stage ptx.Value) stepper {
	lane := k.Lane()
	rows := k.operandAt(k.partRow.Add(lane.And(15)), lane.Shr(4))
	columns := k.operandAt(lane.Shr(4).MulAdd(8, lane.And(7)).Add(k.partColumn).Add(k.rows()), lane.Field(3, 1))
	load := func(at int) (operands []ptx.Value) {
		for column, from := 0, columns(stage, at); column < k.WarpColumns; column += 16 {
			operands = append(operands, from.At(column*k.Depth).LoadMatrices(4, false)...)
		}
		for row, from := 0, rows(stage, at); row < k.WarpRows; row += warpRowsStep {
			operands = append(operands, from.At(row*k.Depth).LoadMatrices(4, false)...)
		}
		return operands
	}
	multiply := func(operands []ptx.Value) {
		weights, data := operands[:k.WarpColumns/4], operands[k.WarpColumns/4:]
		for i, sums := range k.blocks {
			for j := range k.WarpColumns / 8 {
				product(k.Data, warpRowsStep, 8).Warp(sums[4*j:][:4], data[4*i:][:4], weights[2*j:][:2])
			}
		}
	}
	if k.Arch < ptx.Ampere { // the turn stores what was fetched, and so should come late
		return func(turn func()) {
			for at := 0; at < k.Depth/k.Slices; at += productBytes {
				multiply(load(at))
			}
			turn()
		}
	}
	// Operands are loaded one product ahead, also across the turn, so that products hide the barrier.
	first := load(0)
	return func(turn func()) {
		current := first
		for at := productBytes; at < k.Depth/k.Slices; at += productBytes {
			next := load(at)
			multiply(current)
			current = next
		}
		turn()
		next := load(0)
		multiply(current)
		for i, operand := range first {
			operand.Set(next[i])
		}
	}
}

// scalarStep gives each thread the sums that a tensor core would, so that the epilogue is the same.
func (k *warpKernel) scalarStep(stage ptx.Value) stepper {
	zero, first := k.Var(ptx.U32, 0), k.place.MulAdd(2, k.partColumn).Add(k.rows())
	rows := k.operandAt(k.partRow.Add(k.line), zero)
	pair := [2]func(ptx.Value, int) ptx.Address{k.operandAt(first, zero), k.operandAt(first.Add(1), zero)}
	return func(turn func()) {
		for at := 0; at < k.Depth/k.Slices; at += vectorBytes {
			from, columns := rows(stage, at), [2]ptx.Address{pair[0](stage, at), pair[1](stage, at)}
			data := make([][]ptx.Value, k.WarpRows/8)
			for i := range data {
				data[i] = k.loadTerms(from.At(8 * i * k.Depth))
			}
			for j := range k.WarpColumns / quad {
				for term, weight := range k.loadTerms(columns[j%2].At(j / 2 * 8 * k.Depth)) {
					for i := range data {
						k.multiplyTerm(k.blocks[i/2][j/2*4+i%2*2+j%2], data[i][term], weight)
					}
				}
			}
		}
		turn()
	}
}

// loadTerms reads a vector as float32 values, or as words of four codes.
func (k *warpKernel) loadTerms(from ptx.Address) []ptx.Value {
	terms := from.LoadVector(ptx.U32, vectorBytes/wordBytes)
	if k.Unit == unitFMA {
		terms = kernel.Unpack(terms, k.Data)
	}
	for i := 0; k.Data == tensor.Float16 && i < len(terms); i++ {
		terms[i] = terms[i].Convert(ptx.F32)
	}
	return terms
}

func (k *warpKernel) multiplyTerm(sum, data, weight ptx.Value) {
	if k.Unit == unitFMA {
		sum.AddProduct(data, weight)
	} else {
		ptx.Dot4(sum, data, kernel.TypeOf(k.Data), weight, ptx.S8)
	}
}
