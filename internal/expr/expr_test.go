package expr

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/tensor"
)

// randomExpr makes a well-typed expression over one operand of each type, numbered by its type.
func randomExpr(random *rand.Rand, t tensor.DType, depth int) *Expr {
	for depth > 0 {
		op, operand := OpCast+Prim(random.IntN(int(OpSelect-OpCast+1))), t
		if random.IntN(4) == 0 {
			op = OpCast
		}
		if op <= OpBitcast || t == tensor.Bool {
			operand = tensor.Float32 + tensor.DType(random.IntN(int(tensor.Bool)))
		}
		e := &Expr{Op: op, Type: t}
		for range op.Arity() {
			e.Args = append(e.Args, Arg(0, operand))
		}
		if op == OpSelect {
			e.Args[0] = Arg(0, tensor.Bool)
		}
		if op == OpBitcast || !e.wellTyped() { // a bitcast would expose the payload of a NaN
			continue
		}
		for i, arg := range e.Args {
			e.Args[i] = randomExpr(random, arg.Type, random.IntN(depth))
		}
		return e
	}
	if random.IntN(2) == 0 {
		return Arg(int(t), t)
	}
	return Number(t, landmarks[random.IntN(len(landmarks))])
}

func TestSimplifyAndTextKeepEveryBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	args := make([]tensor.Bits, tensor.Bool+1)
	for i := range 10000 {
		e := randomExpr(random, tensor.Float32+tensor.DType(i%int(tensor.Bool)), 5)
		var read Expr
		if err := read.UnmarshalText([]byte(e.Simplify().String())); err != nil {
			t.Fatalf("{%v}: %v", e, err)
		}
		before, after := e.Flatten().Evaluator(), read.Flatten().Evaluator()
		for range 8 {
			for dtype := tensor.Float32; dtype <= tensor.Bool; dtype++ {
				args[dtype] = dtype.FromFloat(landmarks[random.IntN(len(landmarks))] * float64(1+100*random.IntN(2)))
			}
			if got, want := after(args), before(args); got != want && !(math.IsNaN(e.Type.Float(got)) && math.IsNaN(e.Type.Float(want))) {
				t.Fatalf("{%v} gives %#x, but {%v} gives %#x for %#x", e, want, &read, got, args)
			}
		}
	}
}

func TestDamagedTextIsRefused(t *testing.T) {
	for _, text := range []string{
		"", "float32 arg", "float33 arg 0", "float32 frob 0", "int8 const 0x100", "float32 neg %0",
		"float32 arg 0; float32 add %0", "int32 arg 0; int32 exp %0", "float16 arg 0; float16 neg %0",
		"int8 arg 0; float32 bitcast %0",
	} {
		if err := new(Expr).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestFMA32RoundsOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	exact := func(v float32) *big.Float { return big.NewFloat(float64(v)).SetPrec(256) }
	for range 5000 {
		// The product of two short odd numbers often lies halfway between floats, where the addend decides.
		a, b, c := float32(random.IntN(1<<13)|1), float32(random.IntN(1<<13)|1), float32(random.NormFloat64()*1e-12)
		sum := exact(a)
		if want, _ := sum.Mul(sum, exact(b)).Add(sum, exact(c)).Float32(); FMA32(a, b, c) != want {
			t.Fatalf("%v*%v+%v is %v, want %v", a, b, c, FMA32(a, b, c), want)
		}
	}
}

func TestChainsAreRecognised(t *testing.T) {
	infinity := float32(math.Inf(1))
	for _, c := range []Chain{
		{Lo: -infinity, Hi: infinity, Type: tensor.Float32},
		{Lo: 0, Hi: 6, Type: tensor.Float16, Residual: 1, ResidualType: tensor.Float16, Factor: 1},
		{Lo: 0, Hi: infinity, Type: tensor.Uint8, Residual: 2, ResidualType: tensor.Int8, Factor: 0.25},
	} {
		if got, ok := c.Expr().Chain(); !ok || got != c {
			t.Errorf("got %+v, %v; want %+v", got, ok, c)
		}
	}
	y := Arg(0, tensor.Float32)
	for _, e := range []*Expr{Gelu(y), y.Add(y), y.Cast(tensor.Int8)} {
		if _, ok := e.Chain(); ok {
			t.Errorf("{%v} is no chain", e)
		}
	}
}
