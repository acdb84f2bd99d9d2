package expr

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/tensor"
)

var landmarks = []float64{
	0, negativeZero, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-40, -1e-40, 88.7, -100, 3e38, math.Inf(1), math.Inf(-1), math.NaN(),
}

// samples mixes landmarks, small numbers and numbers of every size up to 2^reach.
func samples(random *rand.Rand, reach float64) (pairs [][2]float64) {
	for _, x := range landmarks {
		for _, y := range landmarks {
			if !(math.Abs(x) > math.Exp2(reach)) || math.IsInf(x, 0) {
				pairs = append(pairs, [2]float64{x, y})
			}
		}
	}
	spread := func() float64 { return random.NormFloat64() * math.Exp2(reach*(2*random.Float64()-1)) }
	for range 2000 {
		pairs = append(pairs, [2]float64{3 * random.NormFloat64(), 3 * random.NormFloat64()}, [2]float64{spread(), spread()})
	}
	return pairs
}

// distance counts the values of type t between two elements.
func distance(t tensor.DType, a, b tensor.Bits) uint64 {
	if x, y := t.Float(a), t.Float(b); x == y || math.IsNaN(x) && math.IsNaN(y) {
		return 0
	}
	return uint64(max(a, b) - min(a, b))
}

func requireClose(t *testing.T, e *Expr, reach float64, units uint64) {
	t.Helper()
	expanded := e.Expand(func(*Expr) bool { return false })
	if err := expanded.Check(); err != nil {
		t.Fatal(err)
	}
	for _, node := range expanded.Nodes() {
		if expansions[node.Op] != nil {
			t.Fatalf("%v is left in the expansion of %v", node.Op, e)
		}
	}
	exact, approximate := e.Flatten().Evaluator(), expanded.Flatten().Evaluator()
	for _, pair := range samples(rand.New(rand.NewPCG(1, 2)), reach) {
		args := []tensor.Bits{e.Type.FromFloat(pair[0]), e.Type.FromFloat(pair[1])}
		if got, want := approximate(args), exact(args); distance(e.Type, got, want) > units {
			t.Fatalf("{%v} of %v is %v, want %v", e, pair, e.Type.Float(got), e.Type.Float(want))
		}
	}
}

func TestExpansionsAgreeWithTheMathPackage(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		x := Arg(0, dtype)
		for _, op := range []Prim{OpExp, OpLog, OpTanh, OpAtan} {
			requireClose(t, Apply(op, x), 128, 5)
		}
		requireClose(t, Apply(OpErf, x), 128, byType[uint64](x, 5, 16))
		requireClose(t, Apply(OpSin, x), byType(x, 40.0, 10), 4)
		requireClose(t, Apply(OpCos, x), byType(x, 40.0, 10), 4)
		requireClose(t, Apply(OpPow, x, Arg(1, dtype)), 8, byType[uint64](x, 1, 2048))
	}
	x := Arg(0, tensor.Float32)
	requireClose(t, Apply(OpRem, x, Arg(1, tensor.Float32)), 140, 0)
	for _, exponent := range []float64{-2, -1, -0.75, 0, 0.5, 3, 4} {
		requireClose(t, Apply(OpPow, x, x.Like(exponent)), 128, 2)
	}
}

func TestNearSineAgreesWithTheMathPackage(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for shift, exact := range map[float64]func(float64) float64{0: math.Sin, 0.5: math.Cos} {
		near := NearSine(Arg(0, tensor.Float32), shift).Flatten().Evaluator()
		for range 20_000 {
			x := float64(float32((2*random.Float64() - 1) * MaxNearAngle * math.Exp2(-25*random.Float64())))
			if got := near([]tensor.Bits{tensor.Float32.FromFloat(x)}); distance(tensor.Float32, got, tensor.Float32.FromFloat(exact(x))) > 4 {
				t.Fatalf("at %v, shifted by %v: got %v, want %v", x, shift, tensor.Float32.Float(got), exact(x))
			}
		}
	}
}

func TestExpandKeepsNativePrimitives(t *testing.T) {
	e := Apply(OpTanh, Arg(0, tensor.Float64)).Expand(func(node *Expr) bool { return node.Op == OpExp })
	count := map[Prim]int{}
	for _, node := range e.Nodes() {
		count[node.Op]++
	}
	if count[OpExp] != 1 || count[OpTanh] != 0 {
		t.Errorf("got %v", e)
	}
}
