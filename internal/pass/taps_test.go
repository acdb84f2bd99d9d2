package pass

import (
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func TestWideDilationsLoseTheirIdleTaps(t *testing.T) {
	conv := ops.Conv{Kernel: []int{3, 3}, Dilations: []int{5, 5}, Pads: []int{5, 5, 5, 5}, Groups: 1}
	before := build(t, func(n net) value { return n.Add(conv, n.input(open, 2, 5, 6), n.weights(3, 2, 3, 3), n.weights(3)) })
	after, err := Simplify(before)
	if err != nil {
		t.Fatal(err)
	}
	if got := after.Nodes[0].Inputs[ops.InWeights].Shape; !got.Equal(tensor.Shape{3, 2, 1, 3}) {
		t.Errorf("the weights have shape %v", got)
	}
}

func TestDroppingTapsChangesNoResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		w := ops.Window{Kernel: []int{1 + random.IntN(4)}, Strides: []int{1 + random.IntN(3)}, Dilations: []int{1 + random.IntN(5)}}
		if w.Padding = ops.Padding(random.IntN(3)); w.Padding == ops.PadExplicit {
			w.Pads = []int{random.IntN(9), random.IntN(9)}
		}
		shape := tensor.Shape{1, 2, 1 + random.IntN(5)}
		if _, err := w.Sweeps(shape); err != nil {
			continue
		}
		before := build(t, func(n net) value {
			return n.Add(ops.Conv{Window: w, Groups: 1}, n.input(shape...), n.weights(3, 2, w.Kernel[0]), n.weights(3))
		})
		after, err := rewrite(before, dropIdleTaps)
		if err != nil {
			t.Fatalf("%+v on %v: %v", w, shape, err)
		}
		requireAgreement(t, before, after, 0)
	}
}
