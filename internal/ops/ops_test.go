package ops_test

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

// parse reads "TYPE SHAPE: ELEMENTS", such as "int8 1x2: 3 4".
func parse(text string) *tensor.Tensor {
	head, elements, _ := strings.Cut(text, ":")
	name, dims, _ := strings.Cut(head, " ")
	var dtype tensor.DType
	if err := dtype.UnmarshalText([]byte(name)); err != nil {
		panic(err)
	}
	var shape tensor.Shape
	for _, d := range strings.FieldsFunc(dims, func(r rune) bool { return r == 'x' }) {
		size, _ := strconv.Atoi(d)
		shape = append(shape, size)
	}
	t := tensor.New(dtype, shape)
	for i, word := range strings.Fields(elements) {
		v, _ := strconv.ParseFloat(word, 64)
		t.SetFloat(i, v)
	}
	return t
}

func parseAll(text string) (tensors []*tensor.Tensor) {
	for part := range strings.SplitSeq(text, "; ") {
		tensors = append(tensors, parse(part))
	}
	return tensors
}

var pair = ops.Window{Kernel: []int{2}}

// sumOf updates a state to the sum of two operands.
func sumOf(gates, i, j int) ops.Recur {
	return ops.Recur{Updates: []ops.Update{{Gates: gates, Expr: expr.Arg(i, tensor.Float32).Add(expr.Arg(j, tensor.Float32))}}}
}

// The results were worked out by hand. ONNX's cases check the same definitions at larger sizes.
var examples = []struct {
	op      graph.Op
	in, out string
}{
	{ops.Map{Expr: expr.Arg(0, tensor.Int8).Add(expr.Arg(1, tensor.Int8))}, "int8 2x1: 127 1; int8 2: 1 2", "int8 2x2: -128 -127 2 3"},
	{ops.Conv{Kernel: []int{2}, Pads: []int{1, 0}, Groups: 2}, "float32 1x2x2: 1 2 3 4; float32 2x1x2: 1 10 2 0; float32 2: 0.5 0", "float32 1x2x2: 10.5 21.5 0 6"},
	{ops.Conv{Kernel: []int{2}, Pads: []int{1, 0}, Groups: 1, Fill: []int{7, 200}}, "uint8 1x2x2: 1 2 3 4; int8 1x2x2: 1 10 -2 0; int32 1: 5", "int32 1x1x2: -378 20"},
	{ops.Conv{Window: pair, Groups: 1}, "uint8 1x1x2: 255 255; int8 1x1x2: 127 127; float32 1: 1; float32 1: 0.5", "float32 1x1x1: 32386"},
	{ops.Dense{}, "int8 1x2: -128 3; int8 2x2: 1 1 -128 0; int32 2: 1 2", "int32 1x2: -124 16386"},
	{ops.MatMul{}, "float16 2x1x2: 1 2 3 4; float16 2x1: 10 1", "float32 2x1x1: 12 34"},
	{ops.MatMul{}, "int32 1x2: 1 2; int32 2x2x2: 1 2 3 4 5 6 7 8", "int32 2x1x2: 7 10 19 22"},
	{ops.MatMul{}, "float32 2x1x0:; float32 2x0x2:", "float32 2x1x2: 0 0 0 0"},
	{ops.Pool{Kernel: []int{2}, Strides: []int{2}, Ceil: true}, "int8 1x1x3: -5 -7 -9", "int8 1x1x2: -5 -9"},
	{ops.Pool{Kernel: []int{2}, Padding: ops.PadSameLower, Average: true}, "float32 1x1x2: 2 4", "float32 1x1x2: 2 3"},
	{ops.Pool{Kernel: []int{2}, Padding: ops.PadSameUpper, Average: true, CountPadding: true}, "uint8 1x1x2: 2 4", "float32 1x1x2: 3 2"},
	{ops.Reduce{Kind: ops.Mean, Axes: []int{0}}, "uint8 2x2: 255 1 254 2", "float32 1x2: 254.5 1.5"},
	{ops.Reduce{Kind: ops.ArgMax, Axes: []int{1}}, "float32 2x3: 1 5 5 9 NaN 0", "int64 2x1: 1 1"},
	{ops.Reduce{Kind: ops.Max, Axes: []int{0}}, "float32 0:", "float32 1: -Inf"},
	{ops.Softmax{}, "float32 3: 1000 1000 -Inf", "float32 3: 0.5 0.5 0"},
	{ops.Normalize{Axes: []int{1}}, "float32 2x2: 1 3 7 -1", "float32 2x2: -1 1 1 -1"},
	{ops.Normalize{Axes: []int{0}, RMS: true, Epsilon: 3}, "float32 2: 1 5", "float32 2: 0.25 1.25"},
	{ops.Transpose{Perm: []int{1, 0}}, "bool 2x2: 0 1 0 0", "bool 2x2: 0 0 1 0"},
	{ops.Expand{}, "int32 2x1: 1 2; int64 3: 1 1 2", "int32 1x2x2: 1 1 2 2"},
	{ops.Slice{Axes: []int{0}, Steps: []int{-2}}, "int32 4: 1 2 3 4; int64 1: 99; int64 1: -99", "int32 2: 4 2"},
	{ops.Reshape{ZeroCopies: true}, "int8 0x2x3:; int64 2: 0 -1", "int8 0x6:"},
	{ops.Squeeze{Axes: []int{0}}, "int8 1x1: 3", "int8 1: 3"},
	{ops.Unsqueeze{Axes: []int{2, 0}}, "int8 2: 3 4", "int8 1x2x1: 3 4"},
	{ops.Dims{Start: 1, End: 3}, "int8 1x2x3:", "int64 2: 2 3"},
	{ops.Concat{Axis: 1}, "int8 2x1: 1 2; int8 2x0:; int8 2x1: 3 4", "int8 2x2: 1 3 2 4"},
	{ops.Pad{}, "int8 3: 1 2 3; int64 2: -1 2; int8: 9", "int8 4: 2 3 9 9"},
	{ops.Pad{}, "int8 3: 1 2 3; int64 2: 2 -4; int8: 9", "int8 1: 9"},
	{ops.Gather{Axis: 1}, "int8 2x3: 1 2 3 4 5 6; int32 2: -1 0", "int8 2x2: 3 1 6 4"},
	{ops.Gather{}, "int8 2x3: 1 2 3 4 5 6; int64 2x1: 1 0; int32 2: 2 1", "int8 2x2: 6 5 3 2"},
	{ops.Scatter{}, "int8 2x2: 1 2 3 4; int8 1x2: 8 9; int64 1: -1", "int8 2x2: 1 2 8 9"},
	{ops.Scatter{Kind: ops.Sum}, "float32 2: 1 2; float32 3: 10 20 30; int32 3: 1 0 1", "float32 2: 21 42"},
	{ops.Resample{Axis: 1}, "uint8 1x2: 4 8; int32 2x2: -3 1 1 7; float32 2x2: 0.75 0.25 1 1", "float32 1x2: 5 16"},
	{ops.Rank{}, "float32 5: 1 3 NaN 3 -Inf; int64 1: 4", "int64 4: 2 1 3 0"},
	{ops.Rank{Ascending: true}, "uint64 2: 1e19 1; int64 1: 2", "int64 2: 1 0"},
	{ops.Accumulate{Kind: ops.Prod}, "int32 2x2: 1 2 3 4", "int32 2x2: 1 2 3 8"},
	{ops.Iota{}, "int64 1: 3", "int64 3: 0 1 2"},
	{ops.NonZero{}, "bool 4: 0 1 0 1", "int64 2: 1 3"},
	{ops.Unique{}, "int8 3x2: 2 1 1 5 2 1", "int64 2: 1 0; int64 3: 1 0 1"},
	{ops.Determinant{}, "float32 2x2x2: 0 2 3 4 1 2 2 4", "float32 2: -6 0"},
	{ops.SuppressAll{}, "float32 1x1x3x4: 0 0 2 2 0 0 2 3 5 5 6 6; float32 1x1x3: 1 2 0; int64: 9; float32: 0.5", "int32 1x1x3: 1 2 -1"},
	{ops.Assert{}, "int8: 4; bool: 1", "int8: 4"},
	{sumOf(1, 0, 2), "float32 2x2: 0 1 2 0; float32 2: 1 0; float32 1x2: 1 2; float32 2x1x2: 10 20 30 40", "float32 2x1x2: 13 22 53 66; float32 1x2: 53 66"},
}

func equal(got, want *tensor.Tensor) bool {
	return got.DType() == want.DType() && got.Shape().Equal(want.Shape()) && slices.Equal(got.Bytes(), want.Bytes())
}

func TestDefinitions(t *testing.T) {
	for _, e := range examples {
		got, err := graph.Apply(e.op, parseAll(e.in)...)
		if err != nil || !slices.EqualFunc(got, parseAll(e.out), equal) {
			t.Errorf("%T of %s gave %v, %v; want %s", e.op, e.in, got, err, e.out)
		}
	}
}

// What an operator promises while its data's dimensions are open must hold once they are settled.
func TestOpenDimensions(t *testing.T) {
	for _, e := range examples {
		var in []graph.Info
		for _, x := range parseAll(e.in) {
			in = append(in, graph.Info{DType: x.DType(), Shape: x.Shape()})
		}
		switch e.op.(type) {
		case ops.Iota: // takes a count, and no data
		case ops.Recur: // takes its data last, and its weights settle the units
			copy(in[len(in)-1].Shape, tensor.Shape{tensor.Unknown, tensor.Unknown})
		default:
			in[0].Shape = slices.Repeat(tensor.Shape{tensor.Unknown}, len(in[0].Shape))
		}
		out, err := e.op.Infer(in)
		holds := func(promise graph.Info, y *tensor.Tensor) bool {
			return promise.DType == y.DType() && promise.Shape.Compatible(y.Shape())
		}
		if err != nil || !slices.EqualFunc(out, parseAll(e.out), holds) {
			t.Errorf("%T of %v promises %v, %v, but gives %s", e.op, in, out, err, e.out)
		}
	}
}

// An engine file may be damaged, so no attribute and no list of inputs may make an operator panic.
func TestAnyInputsAndAttributes(t *testing.T) {
	candidates := slices.Clone(ops.All)
	for _, e := range examples {
		candidates = append(candidates, e.op)
		for _, number := range []int{-1, 7, math.MaxInt, math.MinInt} {
			for field := range reflect.TypeOf(e.op).NumField() {
				damaged := reflect.New(reflect.TypeOf(e.op)).Elem()
				damaged.Set(reflect.ValueOf(e.op))
				for _, value := range []any{number, []int{number}, ops.Window{Kernel: []int{number}}} {
					if damaged.Field(field).Type() == reflect.TypeOf(value) {
						damaged.Field(field).Set(reflect.ValueOf(value))
						candidates = append(candidates, damaged.Interface().(graph.Op))
					}
				}
			}
		}
	}
	for _, op := range candidates {
		for _, e := range examples {
			in := parseAll(e.in)
			for count := range len(in) + 1 {
				if out, err := graph.Apply(op, in[:count]...); err == nil && len(out) == 0 {
					t.Errorf("%#v accepts %v but gives nothing", op, in[:count])
				}
			}
		}
	}
}

func TestRecurErrors(t *testing.T) {
	const weights, state, sequence = "float32 2x2:; float32 2:; ", "float32 1x2:; ", "float32 3x1x2:"
	for _, c := range []struct {
		op       ops.Recur
		in, want string
	}{
		{sumOf(0, 0, 1), weights + state + sequence, "needs gates"},
		{sumOf(1, 0, 1), weights + state + "float32 1x2:", "and a sequence"},
		{sumOf(2, 0, 1), weights + state + sequence, "the weights"},
		{sumOf(1, 0, 2), "float32 2x2:; float32 3:; " + state + sequence, "the bias"},
		{sumOf(1, 0, 2), weights + "float32 2x2:; " + sequence, "a state is"},
		{sumOf(1, 0, 3), weights + state + sequence + "; float32 1x1x2:", "the operand"},
		{sumOf(1, 0, 3), weights + state + sequence + "; float32 3:", "the operand"},
		{sumOf(1, 1, 2), weights + state + sequence, "from gates"},
	} {
		if _, err := graph.Apply(c.op, parseAll(c.in)...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want %q", c.in, err, c.want)
		}
	}
}

func TestIndexErrors(t *testing.T) {
	for in, want := range map[string]string{
		"int8 3:; int64 1: 3":          "index 3 is outside the valid range -3 to 2",
		"int8 3:; int32 1: -4":         "index -4 is outside the valid range -3 to 2",
		"int8 0:; int32 1: 0":          "index 0 addresses an empty axis",
		"int8 3:; int32 1: 1073741824": "index 1073741824 is outside the valid range -3 to 2; it has the bits of the float32 2, so floats may have been passed as integers",
	} {
		if _, err := graph.Apply(ops.Gather{}, parseAll(in)...); err == nil || err.Error() != want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
