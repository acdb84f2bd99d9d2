package general

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// checkOnConstants runs an operator on the given data, on the oldest and the newest architecture.
func checkOnConstants(t *testing.T, op graph.Op, inputs ...*tensor.Tensor) {
	out, err := graph.Describe(op, inputs...)
	if err != nil {
		t.Fatal(err)
	}
	step := &plan.Step{Op: op, In: each(inputs, plan.ConstantView), Out: []plan.View{plan.NewScratch(out[0].DType, out[0].Shape)}}
	for _, capability := range []int{61, 90} {
		t.Run(fmt.Sprint(op, inputs[0], capability), func(t *testing.T) {
			device := cudatest.Device(t, capability)
			cudatest.CheckTactics(t, device, step, Tactics(step, cudatest.Target(device)))
		})
	}
}

// awkward has many ties, and some values that are not finite.
func awkward(dtype tensor.DType, shape ...int) *tensor.Tensor {
	random, t := rand.New(rand.NewPCG(1, 2)), tensor.New(dtype, shape)
	specials := []float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 0}
	for i := range t.Len() {
		if t.SetFloat(i, math.Round(40*random.NormFloat64())); random.IntN(10) == 0 {
			t.SetFloat(i, specials[random.IntN(len(specials))])
		}
	}
	return t
}

// crowdedBoxes have whole coordinates, so that some overlap by exactly a half. A few are empty or inside out.
func crowdedBoxes(shape ...int) *tensor.Tensor {
	random, t := rand.New(rand.NewPCG(3, 4)), tensor.New(tensor.Float32, append(shape, 4))
	for i := range t.Len() {
		if t.SetFloat(i, float64(random.IntN(16))); i%4 >= 2 {
			t.SetFloat(i, t.Float(i-2)+float64(random.IntN(14)-1))
		}
	}
	t.SetFloat(t.Len()/2, math.NaN())
	return t
}

func TestRank(t *testing.T) {
	checkOnConstants(t, ops.Rank{}, awkward(tensor.Float32, 1025), tensor.OfInts(1025))
	checkOnConstants(t, ops.Rank{Axis: 1, Ascending: true}, awkward(tensor.Float16, 2, 33, 3), tensor.OfInts(31))
	checkOnConstants(t, ops.Rank{Axis: 1}, awkward(tensor.Int8, 3, 1), tensor.OfInts(1))
}

func TestSuppress(t *testing.T) {
	checkOnConstants(t, ops.Suppress{Candidates: 1100, Keep: 900, Overlap: 0.5, Extent: 1}, crowdedBoxes(1, 1, 1200), awkward(tensor.Float32, 1, 1, 1200))
	checkOnConstants(t, ops.Suppress{Candidates: 600, Keep: 45, Overlap: 0.5, Inclusive: true}, crowdedBoxes(2, 1, 200), awkward(tensor.Float32, 2, 2, 200))
	checkOnConstants(t, ops.Suppress{Candidates: 33, Keep: 40, Overlap: 0.1}, crowdedBoxes(1, 3, 70), awkward(tensor.Float32, 1, 3, 70))
	nothing := tensor.Of(tensor.Shape{1, 1, 2}, []float32{float32(math.Inf(-1)), float32(math.NaN())})
	checkOnConstants(t, ops.Suppress{Candidates: 5, Keep: 2, Overlap: 0.1}, crowdedBoxes(1, 1, 2), nothing)
}

func TestRegionPool(t *testing.T) {
	nan, huge := float32(math.NaN()), float32(3e38)
	regions := tensor.Of(tensor.Shape{9, 5}, []float32{
		0, 0, 0, 35, 27, 1, 2, 6, 10, 14, 1, -9, -6, 50, 7, 0, 20, 20, 4, 4, 0, 90, 0, 99, 9,
		2, 0, 0, 9, 9, -1, 0, 0, 9, 9, nan, 0, 0, 9, 9, 1, nan, -huge, 9, huge,
	})
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16, tensor.Int8, tensor.Uint8} {
		data := cudatest.Random(rand.New(rand.NewPCG(1, 2)), dtype, tensor.Shape{2, 16, 7, 9}, 1)
		checkOnConstants(t, ops.RegionPool{Height: 3, Width: 2, Scale: 0.25}, data, regions)
	}
}
