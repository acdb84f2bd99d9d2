package octane

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/expr"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func TestRunNamesWhatIsWrongWithAnInput(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := classifier()
		e, stretched := r.build(m, BuildOptions{Shapes: batches}), images(1)
		stretched.Shape()[0] = maxBatch
		for _, c := range []struct {
			inputs Tensors
			says   []string
		}{
			{nil, []string{`"image" is missing`}},
			{Tensors{"image": nil}, []string{`"image" is missing`}},
			{Tensors{"picture": images(1)}, []string{`no input "picture"`, `["image"]`}},
			{Tensors{"image": images(1), "mask": images(1)}, []string{`no input "mask"`}},
			{Tensors{"image": images(1).Convert(Float64)}, []string{`"image" is float64`, "convert the data to float32"}},
			{Tensors{"image": noise(0, 1, 4, 4, 8)}, []string{`"image" has shape 1x4x4x8`, "?x8x4x4"}},
			{Tensors{"image": noise(0, 8, 4, 4)}, []string{`"image" has shape 8x4x4`}},
			{Tensors{"image": images(9)}, []string{`"image" has shape 9x8x4x4`, "1x8x4x4 to 8x8x4x4"}},
			{Tensors{"image": stretched}, []string{`"image"`, "changed in place"}},
			{Tensors{"image": new(Tensor)}, []string{`"image" is invalid`}},
		} {
			r.refused(errorOf(e.Run(r.Context(), c.inputs)), c.says...)
		}
		inputs := Tensors{"image": images(3)}
		r.agree(m, inputs, must(e.Run(r.Context(), inputs)), floatError)
	})
}

func TestBuildNamesWhatIsWrongWithItsOptions(t *testing.T) {
	r, cpu, image := onCPU(t), Options{Device: "cpu"}, func(text string) map[string]Profile {
		return map[string]Profile{"image": must(ParseProfile(text))}
	}
	for says, options := range map[string]BuildOptions{
		`unknown device "tpu"`:       {Options: Options{Device: "tpu"}},
		`unknown device "cuda:-1"`:   {Options: Options{Device: "cuda:-1"}},
		"cannot use cuda:99":         {Options: Options{Device: "cuda:99"}},
		"cannot be negative":         {Options: Options{Threads: -1}},
		`unknown precision "int4"`:   {Options: cpu, Precision: "int4"},
		"calibration":                {Options: cpu, Precision: INT8},
		`no input "data"`:            {Options: cpu, Shapes: map[string]Profile{"data": Fixed(Shape{1})}},
		"the model takes ?x8x?x?":    {Options: cpu, Shapes: image("1x3x4x4")},
		"MIN <= OPT <= MAX":          {Options: cpu, Shapes: image("2x8x4x4:1x8x4x4:4x8x4x4")},
		`[1x8x2x2]: node "conv"`:     {Options: cpu, Shapes: image("1x8x2x2:1x8x4x4:1x8x8x8")},
		`batch 2: there is no input`: {Options: cpu, Calibration: yielding(Tensors{"image": images(1)}, Tensors{"x": images(1)})},
	} {
		r.refused(errorOf(Build(t.Context(), classifier(), options)), says)
	}
	r.refused(errorOf(Build(t.Context(), nil, BuildOptions{})), "no model")
}

func TestProfileText(t *testing.T) {
	for _, text := range []string{"1x3x224x224", "scalar", "0x4:5x4:9x4"} {
		if p, err := ParseProfile(text); err != nil || p.String() != text {
			t.Errorf("%s: got %v, %v", text, p, err)
		}
	}
	for _, text := range []string{"", "1x", "1x-1", "1,3", "1:2", "?x3", "99999999999x99999999999"} {
		if p, err := ParseProfile(text); err == nil {
			t.Errorf("%q was read as %v", text, p)
		}
	}
}

func TestADynamicModelNeedsNoProfile(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := classifier()
		e := r.build(m, BuildOptions{})
		for _, shape := range []Shape{{1, 8, 3, 3}, {0, 8, 4, 4}, {3, 8, 5, 9}, {1, 8, 3, 3}} {
			inputs := Tensors{"image": noise(7, shape...)}
			r.agree(m, inputs, must(e.Run(r.Context(), inputs)), floatError)
		}
		r.refused(errorOf(e.Run(r.Context(), Tensors{"image": noise(7, 1, 8, 2, 2)})), `node "conv"`, "does not fit")
	})
}

func TestCalibratedEngineIsRightAllOverItsProfile(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, p := classifier(), must(ParseProfile("1x8x4x4:1x8x9x9:2x8x12x17"))
		e := r.build(m, BuildOptions{
			Shapes: map[string]Profile{"image": p}, Tolerance: ToleranceOff,
			Calibration: yielding(Tensors{"image": noise(1, 2, 8, 4, 4)}, Tensors{"image": noise(2, 1, 8, 12, 7)}),
		})
		if report := e.Info().Report; report.Precision != INT8 || report.Int8Share < 0.9 || report.Samples != 3 {
			r.Errorf("got the report %+v", report)
		}
		for _, shape := range []Shape{p.Min, p.Opt, p.Max, {1, 8, 7, 13}} {
			inputs := Tensors{"image": noise(3, shape...)}
			r.agree(m, inputs, must(e.Run(r.Context(), inputs)), int8Error)
		}
	})
}

// A GPU runs each batch while the one before is counted.
func TestEveryBatchCountsOnEveryDevice(t *testing.T) {
	const peak = 10
	onEachDevice(t, func(r rig) {
		sizes := []int{1, 1, 1, 2}
		for holder := range sizes {
			var inputs []Tensors
			for _, size := range sizes {
				inputs = append(inputs, Tensors{"image": images(size)})
			}
			inputs[holder]["image"].SetFloat(0, peak)
			got := r.build(classifier(), BuildOptions{Method: MinMax, Calibration: yielding(inputs...)}).Info().Report.Table.Entries[0]
			if got.Name != "image" || math.Abs(got.Range()-peak) > 1e-4 {
				r.Errorf("with the peak in batch %d, %q has the range %v", holder, got.Name, got.Range())
			}
		}
	})
}

func TestANewSizeCompilesNothing(t *testing.T) {
	for _, text := range []string{"1x8x9x9:8x8x9x9:64x8x9x9", "1x8x8x8:1x8x16x16:1x8x48x64"} {
		r, p := onGPU(t), must(ParseProfile(text))
		c := r.context(r.build(classifier(), BuildOptions{Shapes: map[string]Profile{"image": p}}))
		compiled, random := r.compiled(), rand.New(rand.NewPCG(1, 1))
		for range 200 {
			shape := slices.Clone(p.Min)
			for axis := range shape {
				shape[axis] += random.IntN(p.Max[axis] - p.Min[axis] + 1)
			}
			if r.ok(c.SetShape("image", shape), errorOf(c.Outputs(t.Context()))); r.compiled() > compiled {
				t.Errorf("shape %v compiled %d kernels", shape, r.compiled()-compiled)
				compiled = r.compiled()
			}
		}
	}
}

// At the profile's corners the rows are folded into a constant, and between them a kernel picks them.
func TestPositionEmbeddingsAllOverAProfile(t *testing.T) {
	const width = 512
	table := noise(1, 40, width)
	model := modelOf(func(b *graph.Builder) {
		length := b.Add(ops.Dims{End: 1}, b.Input("tokens", Float32, Shape{Unknown}))
		b.Output("y", b.Add(ops.Gather{}, b.Const(table), b.Add(ops.Iota{}, length)))
	})
	onEachDevice(t, func(r rig) {
		e := r.build(model, BuildOptions{Shapes: map[string]Profile{"tokens": must(ParseProfile("1:20:40"))}})
		compiled := r.compiled()
		for _, length := range []int{1, 7, 20, 23, 38, 40} {
			got := must(e.Run(t.Context(), Tensors{"tokens": noise(0, length)}))["y"]
			if !slices.Equal(got.Bytes(), table.Rows(0, length).Bytes()) || r.compiled() > compiled {
				r.Errorf("%d tokens: got %v, and compiled %d kernels", length, got, r.compiled()-compiled)
			}
		}
	})
}

func TestPortsKeepTheModelsOrder(t *testing.T) {
	r := onCPU(t)
	e := r.build(modelOf(func(b *graph.Builder) {
		var in []*graph.Value
		for _, name := range []string{"z", "a", "m"} {
			in = append(in, b.Input(name, Int64, Shape{1}))
		}
		b.Output("y", b.Add(ops.Concat{}, in...))
		b.Output("a", in[1])
	}), BuildOptions{})
	for _, e := range []*Engine{e, keep(r, must(LoadBytes(t.Context(), bytesOf(e), r.options())))} {
		c, outputs := r.context(e), make([]*Tensor, 2)
		r.ok(c.Run(t.Context(), []*Tensor{tensor.OfInts(1), tensor.OfInts(2), tensor.OfInts(3)}, outputs))
		if in := e.Inputs(); in[0].Name+in[1].Name+in[2].Name != "zam" || !slices.Equal(outputs[0].Ints(), []int{1, 2, 3}) || outputs[1].Int(0) != 2 {
			t.Errorf("got the inputs %v and the outputs %v, %v", in, outputs[0].Ints(), outputs[1].Ints())
		}
		if buffers := keep(r, must(c.Alloc(nil))); len(buffers) != 5 || buffers["a:output"] == nil {
			t.Errorf("got the buffers %v", buffers)
		}
	}
}

func TestManyGoroutinesShareAnEngineAndAContext(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, calls := pillars(), 1000
		if r.simulated() {
			calls = 20
		}
		e := r.build(m, BuildOptions{})
		c := r.context(e)
		var group sync.WaitGroup
		for id := range 8 {
			inputs := scan(1 + id)
			want := reference(m, inputs)["canvas"]
			group.Go(func() {
				for call := range calls {
					got := make([]*Tensor, 1)
					if call%2 == 0 {
						got[0] = must(e.Run(r.Context(), inputs))["canvas"]
					} else if err := c.Run(r.Context(), []*Tensor{inputs["voxels"], inputs["coors"]}, got); err != nil {
						panic(err)
					}
					if err := graphtest.Compare(got[0], want, floatError); err != nil {
						r.Error(err)
						return
					}
				}
			})
		}
		group.Wait()
	})
}

func TestCancellation(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m, inputs := classifier(), Tensors{"image": images(2)}
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		endless := func(yield func(Tensors, error) bool) {
			for yield(inputs, nil) {
				cancel()
			}
		}
		e := r.build(m, BuildOptions{})
		for _, err := range []error{
			errorOf(Build(ctx, m, BuildOptions{Options: r.options(), Calibration: endless})),
			errorOf(Build(ctx, m, BuildOptions{Options: r.options(), Shapes: batches})),
			errorOf(e.Run(ctx, inputs)),
		} {
			if !errors.Is(err, context.Canceled) {
				r.Errorf("got %v", err)
			}
		}
		r.agree(m, inputs, must(e.Run(r.Context(), inputs)), floatError)
	})
}

func TestDebugNamesTheFirstBadLayer(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := modelOf(func(b *graph.Builder) {
			b.NodeName = "first"
			x := dense(b, b.Input("x", Float32, Shape{2, 4}), 8)
			b.NodeName = "root"
			x = b.Add(ops.Map{Expr: expr.Apply(expr.OpSqrt, expr.Arg(0, Float32))}, x)
			b.NodeName = "last"
			b.Output("y", dense(b, x, 2))
		})
		e, x := r.build(m, BuildOptions{}), noise(5, 2, 4)
		r.refused(errorOf(e.Debug(r.Context(), Tensors{"x": x})), `layer "root"`, "NaN")
		x.SetFloat(3, math.NaN())
		r.refused(errorOf(e.Debug(r.Context(), Tensors{"x": x})), `input "x"`, "element 3")

		m, inputs := pillars(), scan(3)
		e = r.build(m, BuildOptions{})
		r.agree(m, inputs, must(e.Debug(r.Context(), inputs)), floatError)
		inputs["coors"].SetInt(1, 16)
		r.refused(errorOf(e.Debug(r.Context(), inputs)), `layer "scatter"`, "index 16")
	})
}

func TestOutOfMemoryLeavesTheEngineUsable(t *testing.T) {
	onEachDevice(t, func(r rig) {
		m := modelOf(func(b *graph.Builder) {
			x := b.Input("x", Float32, Shape{Unknown, 1})
			table := b.Add(ops.MatMul{}, x, b.Add(ops.Transpose{Perm: []int{1, 0}}, x))
			b.Output("y", b.Add(ops.Reduce{Kind: ops.Max, Axes: []int{1}}, table))
		})
		e, rows := r.build(m, BuildOptions{}), 1<<18 // the table takes 256 GiB
		if r.gpu != nil {
			r.gpu.limit, rows = 1<<20, 1<<10
		} else if backend.CheckHostMemory(4*rows*rows) == nil {
			r.Skip("this machine has too much memory")
		}
		err := errorOf(e.Run(r.Context(), Tensors{"x": noise(1, rows, 1)}))
		full, ok := errors.AsType[*OutOfMemoryError](err)
		if !ok || full.Device != r.Device.Name || full.Needed < 4*rows*rows || full.Available <= 0 || full.Available >= full.Needed {
			r.Fatalf("got %v", err)
		}
		if _, ok := errors.AsType[*OutOfMemoryError](errorOf(r.Alloc(Float64, Shape{1 << 36}))); !ok {
			r.Error("512 GiB were allocated")
		}
		inputs := Tensors{"x": noise(1, 5, 1)}
		r.agree(m, inputs, must(e.Run(r.Context(), inputs)), floatError)
	})
}

func TestLayersAndTime(t *testing.T) {
	onEachDevice(t, func(r rig) {
		e := r.build(classifier(), BuildOptions{Shapes: batches})
		layers := must(e.Layers(r.Context(), nil, 2))
		conv := slices.IndexFunc(layers, func(l Layer) bool { return l.Name == "conv" && l.Operator == "Conv" })
		if conv < 0 || layers[conv].MultiplyAdds != 2*16*2*2*8*9 || layers[conv].Time <= 0 || layers[conv].Host {
			r.Errorf("got the layers %+v", layers)
		}
		if times := must(e.Time(r.Context(), nil, 3)); len(times) != 3 || slices.Min(times) <= 0 {
			r.Errorf("got the times %v", times)
		}
		r.refused(errorOf(e.Time(r.Context(), nil, -1)), "-1 runs")
	})
}

func TestTensorsRefuseWhatDoesNotFit(t *testing.T) {
	r := onCPU(t)
	r.refused(errorOf(NewTensor(Shape{2, 3}, []float32{1})), "takes 6 values, not 1")
	r.refused(errorOf(NewTensor(Shape{Unknown}, []float32{1})), "unknown size")
	r.refused(errorOf(TensorFromBytes(Int32, Shape{1}, []byte{1})), "4 bytes")
	r.refused(errorOf(Zeros(99, nil)), "not valid")
	r.refused(errorOf(Zeros(Int8, Shape{1 << 40, 1 << 40})), "more than")
	r.refused(errorOf(Data[int32](noise(0, 1))), "holds float32, not int32")
}
