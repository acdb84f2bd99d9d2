package onnx_test

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// addition adds a constant of four elements to the input "x".
func addition() *model {
	m := newModel()
	return m.output(m.node("Add", nil, m.input("x", tensor.Float32, 4), m.constant(vector[float32](1, 2, 3, 4))))
}

func evaluate(t *testing.T, m *onnx.Model, inputs ...*tensor.Tensor) []int {
	t.Helper()
	return must(graph.Evaluate(m.Graph, inputs...))[0].Ints()
}

func TestDamagedFiles(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.onnx")
	_, err := onnx.Load(missing)
	wantError(t, err, missing)
	_, err = onnx.Load(writeFile(t, "pointer.onnx", []byte("version https://git-lfs.github.com/spec/v1\n")))
	wantError(t, err, "pointer.onnx", "Git LFS")
	whole := addition().bytes()
	for length := range whole {
		_, err := onnx.Load(writeFile(t, "cut.onnx", whole[:length]))
		wantError(t, err, "cut.onnx", "cut off")
	}
}

func TestFaultyModels(t *testing.T) {
	for want, damage := range map[string]func(m *model){
		`unsupported operators: Bar (node "Bar2"), my.Foo (node "Foo1" and 1 more)`: func(m *model) {
			y := m.node("Foo", nil, m.node("Bar", nil, m.node("Foo", nil, "x")))
			m.Graph.Nodes[1].Domain, m.Graph.Nodes[3].Domain = "my", "my"
			m.output(y)
		},
		`node "Relu1": Relu: unsupported attributes ["slope"]`: func(m *model) { m.output(m.node("Relu", attributes{"slope": 1}, "x")) },
		`attribute "alpha" has the wrong type`:                 func(m *model) { m.output(m.node("Elu", attributes{"alpha": 1}, "x")) },
		`Mul: input 1 is missing`:                              func(m *model) { m.output(m.node("Mul", nil, "x")) },
		`axis 3 is out of range for rank 1`:                    func(m *model) { m.output(m.node("Softmax", attributes{"axis": 3}, "x")) },
		`no tensor named "nowhere"`:                            func(m *model) { m.output(m.node("Neg", nil, "nowhere")) },
		`cycle through the tensor "Neg1"`:                      func(m *model) { m.output(m.node("Neg", nil, "Neg1")) },
		`two nodes make the tensor "Add0"`:                     func(m *model) { m.Graph.Nodes = append(m.Graph.Nodes, m.Graph.Nodes[0]) },
		`the model has opset 99`:                               func(m *model) { m.Opsets[0].Version = 99 },
		`input "x": the element type string is not supported`:  func(m *model) { m.Graph.Inputs[0].Type.Tensor.Element = 8 },
		`input "x" declares no shape`:                          func(m *model) { m.Graph.Inputs[0].Type.Tensor.Shape = nil },
		`tensor "c0": float32 1073741824 takes 4294967296`:     func(m *model) { m.Graph.Initializers[0].Dims[0] = 1 << 30 },
		`the model has no outputs`:                             func(m *model) { m.Graph.Outputs = nil },
		`nested more than 32 deep`: func(m *model) {
			call := &pb.Node{OpType: "Add", Inputs: []string{"a"}, Outputs: []string{"b"}}
			m.Functions = []*pb.Function{{Name: "Add", Inputs: call.Inputs, Outputs: call.Outputs, Nodes: []*pb.Node{call}}}
		},
		`nested more than 100 deep`: func(m *model) {
			for range 40 {
				outer := newModel()
				outer.node("If", attributes{"then_branch": m.Graph})
				m.Graph = outer.Graph
			}
		},
	} {
		m := addition()
		damage(m)
		_, err := onnx.Parse(m.bytes(), "")
		wantError(t, err, want)
	}
}

// A chain of constants that doubles with each node must not be worked out when it is imported.
func TestFoldingIsBounded(t *testing.T) {
	m := newModel()
	y := m.constant(filled[float32](1, 16))
	for range 30 {
		y = m.node("Concat", attributes{"axis": 0}, y, y)
	}
	if g := must(onnx.Parse(m.output(y).bytes(), "")).Graph; g.Outputs[0].Const != nil {
		t.Error("the output was folded")
	}
}

func TestChosenOutputsAndNodeOrder(t *testing.T) {
	m := addition()
	doubled := m.node("Add", nil, "Add0", "Add0")
	m.output(m.node("Unheard", nil, doubled))
	slices.Reverse(m.Graph.Nodes)
	if got := evaluate(t, must(onnx.Parse(m.bytes(), "", doubled)), filled[float32](1, 4)); !slices.Equal(got, []int{4, 6, 8, 10}) {
		t.Errorf("got %v", got)
	}
}

func TestWeightsStayInTheFile(t *testing.T) {
	for padding := range 8 {
		m := addition()
		m.Producer = "12345678"[:padding]
		data := m.bytes()
		loaded := must(onnx.Parse(data, ""))
		start, at := uintptr(unsafe.Pointer(&data[0])), uintptr(unsafe.Pointer(&loaded.Graph.Nodes[0].Inputs[1].Const.Bytes()[0]))
		if at < start || at >= start+uintptr(len(data)) {
			t.Errorf("the weights were copied after %d bytes of padding", padding)
		}
		if got := evaluate(t, loaded, filled[float32](1, 4)); !slices.Equal(got, []int{2, 3, 4, 5}) {
			t.Errorf("got %v", got)
		}
	}
}

func TestEncodingsOfConstants(t *testing.T) {
	for i, constant := range []*pb.Tensor{
		{DataType: 1, Floats: []float32{1, 2}},
		{DataType: 11, Doubles: []float64{1, 2}},
		{DataType: 10, Int32s: []int64{0x3c00, 0x4000}},
		{DataType: 3, Int32s: []int64{1, 2}},
		{DataType: 7, Int64s: []int64{1, 2}},
		{DataType: 12, Uint64s: []int64{1, 2}},
	} {
		m := newModel().output("c")
		constant.Name, constant.Dims = "c", []int64{2}
		m.Graph.Initializers = []*pb.Tensor{constant}
		if got := evaluate(t, must(onnx.Parse(m.bytes(), ""))); !slices.Equal(got, []int{1, 2}) {
			t.Errorf("encoding %d gave %v", i, got)
		}
	}
	m := newModel().output("c")
	indices := pb.TensorOf("", tensor.Of(tensor.Shape{2, 2}, []int64{0, 1, 1, 0}))
	m.Graph.SparseInitializers = []*pb.SparseTensor{{Values: pb.TensorOf("c", vector[float32](5, 7)), Indices: indices, Dims: []int64{2, 2}}}
	if got := evaluate(t, must(onnx.Parse(m.bytes(), ""))); !slices.Equal(got, []int{0, 5, 7, 0}) {
		t.Errorf("a sparse tensor gave %v", got)
	}
}

func externalAddition(location, offset string) []byte {
	m := addition()
	weights := m.Graph.Initializers[0]
	weights.Raw, weights.Location = nil, pb.LocationExternal
	weights.External = []*pb.Entry{{Key: "location", Value: location}, {Key: "offset", Value: offset}}
	return m.bytes()
}

func TestModelAndWeightsLinkedIntoOneStore(t *testing.T) {
	blob, snapshot := writeFile(t, "blob1", externalAddition("weights", "0")), t.TempDir()
	weights, path := filepath.Join(filepath.Dir(blob), "blob2"), filepath.Join(snapshot, "model.onnx")
	if err := os.WriteFile(weights, vector[float32](5, 6, 7, 8).Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Symlink(blob, path), os.Symlink(weights, filepath.Join(snapshot, "weights"))); err != nil {
		t.Skip(err)
	}
	if got := evaluate(t, must(onnx.Load(path)), filled[float32](1, 4)); !slices.Equal(got, []int{6, 7, 8, 9}) {
		t.Errorf("got %v", got)
	}
	own := filepath.Join(snapshot, "own.onnx") // this one's folder is not the store
	if err := os.WriteFile(own, externalAddition("weights", "0"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := onnx.Load(own)
	wantError(t, err, "escapes")
}

func TestExternalWeights(t *testing.T) {
	outside := writeFile(t, "weights", vector[float32](0, 10, 20, 30, 40).Bytes())
	folder := filepath.Join(filepath.Dir(outside), "model")
	if err := os.CopyFS(filepath.Join(folder, "data"), os.DirFS(filepath.Dir(writeFile(t, "weights", must(os.ReadFile(outside)))))); err != nil {
		t.Fatal(err)
	}
	load := func(folder, location, offset string) (*onnx.Model, error) {
		return onnx.Parse(externalAddition(location, offset), folder)
	}
	if got := evaluate(t, must(load(folder, "data/weights", "4")), filled[float32](1, 4)); !slices.Equal(got, []int{11, 21, 31, 41}) {
		t.Errorf("got %v", got)
	}
	refused := [][4]string{
		{folder, "../weights", "0", "outside the model's folder"},
		{folder, outside, "0", "outside the model's folder"},
		{folder, "missing", "0", `"missing"`},
		{folder, "data", "0", "not a regular file"},
		{folder, "data/weights", "8", "cut off"},
		{folder, "data/weights", "-4", "-4"},
		{"", "data/weights", "0", "without its folder"},
	}
	if os.Symlink(outside, filepath.Join(folder, "link")) == nil {
		refused = append(refused, [4]string{folder, "link", "0", "escapes"})
	}
	for _, c := range refused {
		_, err := load(c[0], c[1], c[2])
		wantError(t, err, `tensor "c0"`, c[3])
	}
}

func TestHalfModelsAreWidened(t *testing.T) {
	m := newModel()
	y := m.node("MatMul", nil, m.input("x", tensor.Float16, 1, 2), m.constant(filled[float32](300, 2, 1).Convert(tensor.Float16)))
	loaded := must(onnx.Parse(m.output(m.node("Sqrt", nil, y)).bytes(), ""))
	if !loaded.Half || loaded.Graph.Outputs[0].DType != tensor.Float16 || must(onnx.Parse(addition().bytes(), "")).Half {
		t.Errorf("Half is %v and the output %v", loaded.Half, loaded.Graph.Outputs[0].Info)
	}
	// The product, 90,000, is past the range of float16.
	if got := evaluate(t, loaded, filled[float32](150, 1, 2).Convert(tensor.Float16)); got[0] != 300 {
		t.Errorf("got %v", got)
	}
}

func TestKnownDimensionsSurviveShapeArithmetic(t *testing.T) {
	m := newModel()
	x := m.input("x", tensor.Float32, tensor.Unknown, 6, tensor.Unknown)
	dims := m.node("Cast", attributes{"to": 6}, m.node("Shape", nil, x))
	pick := func(axis int) string {
		return m.node("Cast", attributes{"to": 7}, m.node("Gather", nil, dims, m.constant(tensor.OfInts(axis))))
	}
	target := m.node("Concat", attributes{"axis": 0}, pick(0), m.node("Div", nil, pick(1), m.constant(tensor.OfInts(2))), m.constant(tensor.OfInts(2)), pick(2))
	if got := must(onnx.Parse(m.output(m.node("Reshape", nil, x, target)).bytes(), "")).Graph.Outputs[0].Shape; got.String() != "?x3x2x?" {
		t.Errorf("the shape is %v", got)
	}
}

func TestBranchesOfDifferentRanks(t *testing.T) {
	m, squeezed, kept := newModel(), newModel(), newModel()
	x := m.input("x", tensor.Float32, 2, tensor.Unknown)
	squeezed.output(squeezed.node("Squeeze", nil, x, m.constant(tensor.OfInts(1))))
	kept.output(kept.node("Identity", nil, x))
	single := m.node("Equal", nil, m.node("Shape", attributes{"start": 1}, x), m.constant(tensor.OfInts(1)))
	engine := m.output(m.node("If", attributes{"then_branch": squeezed.Graph, "else_branch": kept.Graph}, single)).build(t, octane.BuildOptions{})
	_, err := runInOrder(t, engine, filled[float32](1, 2, 3))
	wantError(t, err, `node "If2"`, "branch that is not supported")
	expect(t, engine, filled[float32](1, 2), 0, filled[float32](1, 2, 1))
}

func TestRandomNumbers(t *testing.T) {
	const count = 1 << 17
	onEveryDevice(t, func(t *testing.T, options octane.Options) {
		m, shape := newModel(), []int64{count}
		first, second := m.node("RandomNormal", attributes{"shape": shape}), m.node("RandomNormal", attributes{"shape": shape})
		flat := m.node("RandomUniformLike", attributes{"low": 2.0, "high": 4.0, "seed": 1.0}, first)
		coins := m.node("Bernoulli", nil, m.constant(filled[float32](0.25, count)))
		engine := m.output(m.node("Sub", nil, first, second), flat, coins).build(t, octane.BuildOptions{Options: options})
		once, again := must(runInOrder(t, engine)), must(runInOrder(t, engine))
		for i, want := range [][2]float64{{0, 2}, {3, 1.0 / 3}, {0.25, 0.1875}} {
			var mean, variance float64
			for k := range count {
				mean, variance = mean+once[i].Float(k)/count, variance+math.Pow(once[i].Float(k)-want[0], 2)/count
			}
			// Both limits are over six standard errors.
			if math.Abs(mean-want[0]) > 0.025 || math.Abs(variance/want[1]-1) > 0.025 {
				t.Errorf("output %d has mean %v and variance %v, want %v", i, mean, variance, want)
			}
			if repeats, seeded := slices.Equal(once[i].Bytes(), again[i].Bytes()), i == 1; repeats != seeded {
				t.Errorf("output %d repeats: %v", i, repeats)
			}
		}
	})
}

// scale multiplies by its attribute "by".
type scale struct{}

func (scale) Infer(_ octane.Attributes, in []octane.Operand) ([]octane.Operand, error) {
	return in, nil
}

func (scale) Compute(attributes octane.Attributes, in, out []*octane.Tensor) error {
	for i := range in[0].Len() {
		out[0].SetFloat(i, in[0].Float(i)*float64(attributes.Float("by", 1)))
	}
	return nil
}

func TestCustomOperator(t *testing.T) {
	m, domain := addition(), fmt.Sprintf("test%p", t) // registration is for good, and tests may repeat
	m.Graph.Outputs = nil
	m.output(m.node("Scale", attributes{"by": 3.0}, "Add0")).Graph.Nodes[1].Domain = domain
	if err := octane.RegisterOperator(domain+".Scale", scale{}); err != nil {
		t.Fatal(err)
	}
	expect(t, m.build(t, octane.BuildOptions{}), vector[float32](6, 9, 12, 15), 0, filled[float32](1, 4))
}
