package onnx_test

import (
	"errors"
	"flag"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
)

var mutations = flag.Int("mutations", 5, "how many damaged copies of each case to import")

func FuzzParse(f *testing.F) {
	f.Add(addition().bytes())
	m, body := newModel(), newModel()
	x := m.input("x", tensor.Float32, tensor.Unknown, 1, 4, 4)
	y := m.node("ConvTranspose", attributes{"strides": []int64{2, 2}}, x, m.constant(filled[float32](1, 1, 2, 3, 3)))
	y = m.node("Resize", attributes{"mode": "cubic"}, y, "", m.constant(vector[float32](1, 1, 2, 0.5)))
	body.input("i", tensor.Int64)
	body.output(body.input("on", tensor.Bool), body.node("Einsum", attributes{"equation": "...i,...j->...i"}, body.input("v", tensor.Float32), y))
	f.Add(m.output(m.node("Loop", attributes{"body": body.Graph}, m.constant(tensor.Scalar[int64](3)), "", y)).bytes())
	f.Fuzz(func(_ *testing.T, data []byte) {
		_, _ = onnx.Parse(slices.Clone(data), "") // any error will do
	})
}

// TestDamagedCases changes the meaning of valid models, which reaches far deeper into the translators than changing bytes does.
func TestDamagedCases(t *testing.T) {
	outcomes := map[bool]int{}
	for _, file := range []string{"onnx-cases.zip", "ort-cases.zip"} {
		archive := openCases(t, file)
		for i, name := range must(fs.ReadDir(archive, ".")) {
			original := readCase(archive, name.Name())
			if len(original.model) > 4000 { // expansions of functions, which hold no new operators
				continue
			}
			for seed := range *mutations {
				c, random := original, rand.New(rand.NewPCG(uint64(i), uint64(seed)))
				if c.model = slices.Clone(c.model); seed%2 == 0 {
					c.fixParameters()
				}
				c.edit(func(g *pb.Graph) {
					for range 1 + random.IntN(2) {
						damage(random, g)
					}
				})
				_, err := importAndSimplify(c.model)
				if _, panicked := errors.AsType[*panics.Error](err); panicked {
					t.Errorf("%s with seed %d: %v", name.Name(), seed, explain(err))
				}
				outcomes[err == nil]++
			}
		}
	}
	if t.Logf("%d were accepted and %d refused", outcomes[true], outcomes[false]); len(outcomes) < 2 {
		t.Error("the damage is too slight or too heavy to test anything")
	}
}

func importAndSimplify(data []byte) (_ *graph.Graph, err error) {
	defer panics.Catch(&err)
	m, err := onnx.Parse(data, "")
	if err != nil {
		return nil, err
	}
	return pass.Simplify(m.Graph)
}

func damage(random *rand.Rand, g *pb.Graph) {
	awkward := []int64{0, 0, 1, -1, 2, -2, 3, 5, 17, -100, 1 << 20, 1 << 31, 1 << 40, math.MaxInt64, math.MinInt64}
	number := func() int64 { return awkward[random.IntN(len(awkward))] }
	change := func(list []int64) []int64 {
		at := random.IntN(len(list) + 1)
		return slices.Concat(list[:at], []int64{number()}[:random.IntN(2)], list[min(at+random.IntN(2), len(list)):])
	}
	n := g.Nodes[random.IntN(len(g.Nodes))]
	switch choice := random.IntN(8); {
	case choice < 2 && len(n.Attributes) > 0:
		a := n.Attributes[random.IntN(len(n.Attributes))]
		if a.Int, a.Float, a.Ints = number(), float32(number()), change(a.Ints); a.Graph != nil && len(a.Graph.Nodes) > 0 {
			damage(random, a.Graph)
		}
	case choice == 2 && len(n.Inputs) > 0:
		n.Inputs[random.IntN(len(n.Inputs))] = append([]string{""}, n.Inputs...)[random.IntN(len(n.Inputs)+1)]
	case choice == 3 && len(g.Initializers) > 0:
		c := g.Initializers[random.IntN(len(g.Initializers))]
		if t := must(c.Tensor()).Clone(); t.Len() > 0 {
			t.SetInt(random.IntN(t.Len()), number())
			*c = *pb.TensorOf(c.Name, t)
		}
	case choice == 4 && len(g.Initializers) > 0:
		c := g.Initializers[random.IntN(len(g.Initializers))]
		*c = *pb.TensorOf(c.Name, tensor.New(must(c.DataType.DType()), tensor.Shape{random.IntN(3), 1, 2, 3}[:random.IntN(5)]))
	case len(g.Inputs) > 0 && !slices.ContainsFunc(g.Inputs, func(in *pb.ValueInfo) bool { return in.Type == nil }):
		in := g.Inputs[random.IntN(len(g.Inputs))].Type.Tensor
		if choice == 5 || in.Shape == nil {
			in.Element = pb.DataTypeOf(tensor.DType(1 + random.IntN(int(tensor.Bool))))
			return
		}
		var dims []int64
		for _, d := range in.Shape.Dims {
			if dims = append(dims, tensor.Unknown); d.Value != nil {
				dims[len(dims)-1] = *d.Value
			}
		}
		in.Shape.Dims = nil
		for _, d := range change(dims) {
			in.Shape.Dims = append(in.Shape.Dims, &pb.Dimension{Value: &d})
		}
	}
}
