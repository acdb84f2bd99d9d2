package caffe

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

const (
	header = `input: "data" input_shape { dim: 1 dim: 1 dim: 2 dim: 2 }` + "\n"
	// tiny computes relu(2 * sum(data) - 1) with tinyWeights.
	tiny = header + `# a comment
layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc" inner_product_param { num_output: 1 weight_filler { type: "xavier" } } }
layer { name: "relu" type: "ReLU" bottom: "fc" top: "fc" }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" top: "loss" include { phase: TRAIN } }
`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tinyBlobs() []*storedBlob {
	return []*storedBlob{{Num: 1, Channels: 1, Height: 1, Width: 4, Floats: []float32{2, 2, 2, 2}}, {Num: 1, Channels: 1, Height: 1, Width: 1, Doubles: []float64{-1}}}
}

func tinyWeights() []byte { return pb.Marshal(&storedNet{Layers: []*storedLayer{{"fc", tinyBlobs()}}}) }

func translate(text string, weights []byte, adjust func(*Network)) (*graph.Graph, error) {
	net, err := Parse([]byte(text))
	if err == nil && weights != nil {
		net.Weights, err = ParseWeights(weights)
	}
	if err != nil {
		return nil, err
	}
	if adjust != nil {
		adjust(net)
	}
	return net.Graph(nil)
}

func evaluate(g *graph.Graph) []float32 {
	return tensor.Data[float32](must(graph.Evaluate(g, tensor.Of(tensor.Shape{2, 1, 2, 2}, []float32{1, 2, 3, 4, 0, 0, 0, 0})))[0])
}

func TestSpellingsOfOneNetwork(t *testing.T) {
	oldest := &storedLayerV1{}
	oldest.V0.Name, oldest.V0.Blobs = "fc", tinyBlobs()
	for _, weights := range [][]byte{
		tinyWeights(),
		pb.Marshal(&storedNet{LayersV1: []*storedLayerV1{{Name: "fc", Blobs: tinyBlobs()}}}),
		pb.Marshal(&storedNet{LayersV1: []*storedLayerV1{oldest}}),
	} {
		for _, text := range []string{
			tiny,
			"\ufeff\r\n" + strings.ReplaceAll(tiny, "\n", "\r\n\r\n"),
			strings.ReplaceAll(tiny, "\n", "\r"),
			strings.NewReplacer("{", ": <", "}", ">;", `"fc"`, `'f' "\143"`).Replace(tiny),
			`input: "data" input_dim: [1, 1, 2, 2]
			layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1 inner_product_param { num_output: 0x1 } }
			layers { name: "relu" type: RELU bottom: "fc" top: "fc" relu_param { negative_slope: 0.f } }`,
			`layer { type: "Input" top: "data" input_param { shape { dim: [9, 1, 2, 2] } } }` + strings.TrimPrefix(tiny, header),
		} {
			g, err := translate(text, slices.Clone(weights), nil)
			if err != nil {
				t.Fatalf("%v in\n%s", err, text)
			}
			if got := evaluate(g); !slices.Equal(got, []float32{19, 0}) || g.Outputs[0].Name != "fc" {
				t.Errorf("got %v from\n%s", got, text)
			}
		}
	}
}

func TestMeanIsCroppedAndSubtracted(t *testing.T) {
	stored := &storedBlob{Num: 1, Channels: 1, Height: 2, Width: 4, Floats: []float32{9, 1, 1, 9, 9, 1, 0, 9}}
	g := must(translate(tiny, tinyWeights(), func(n *Network) { n.Mean = must(ParseMean(pb.Marshal(stored))) }))
	if got := evaluate(g); got[0] != 13 {
		t.Errorf("got %v, want 13", got[0])
	}
}

// offset adds an attribute and its weights to its bottom.
type offset struct{}

func (offset) Infer(_ ops.Attributes, in []graph.Info) ([]graph.Info, error) { return in[:1], nil }

func (offset) Compute(attributes ops.Attributes, in, out []*tensor.Tensor) error {
	for i := range in[0].Len() {
		out[0].SetFloat(i, in[0].Float(i)+in[2].Float(0)+float64(attributes.Float("by.amount", 0)))
	}
	return nil
}

var offsetRegistered = ops.Register("Offset", offset{})

func TestRegisteredLayer(t *testing.T) {
	g, err := translate(header+`layer { name: "fc" type: "Offset" bottom: "data" top: "y" offset_param { by { amount: 10 } } }`, tinyWeights(), nil)
	if err != nil || offsetRegistered != nil {
		t.Fatal(err, offsetRegistered)
	}
	if got := evaluate(g); got[0] != 10 || got[3] != 13 {
		t.Errorf("got %v", got)
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	change := func(old, with string) string { return strings.Replace(tiny, old, with, 1) }
	for _, c := range []struct{ text, want string }{
		{"", "no layers"},
		{"base_lr: 0.1", "solver"},
		{tiny[:len(tiny)-3], "line 5: .* cut off"},
		{change("num_output: 1", "num_output 1"), `line 3: expected a colon .*"num_output"`},
		{change("num_output: 1", "num_output: one"), "line 3: num_output must be a 32-bit integer"},
		{change("num_output: 1", "num_output: 1 axes: 2"), `"fc": line 3: the field "axes" of inner_product_param`},
		{change("num_output: 1", "num_output: 3"), `"fc": .* shape 3x4, but .* shape 1x1x1x4`},
		{change("num_output: 1", "num_output: 1 bias_term: false"), `"fc": .* takes 1 tensors .* has 2`},
		{change(`name: "fc"`, `name: "ip"`), `"ip": the weights file has nothing`},
		{change(`bottom: "fc"`, `bottom: "ip"`), `"relu": .* bottom "ip"`},
		{strings.NewReplacer("ReLU", "Mish", "TRAIN", "TEST").Replace(tiny), `"Mish" \(layer "relu"\), "SoftmaxWithLoss" \(layer "loss"\)`},
		{change("InnerProduct", "ImageData"), "deploy"},
		{change("dim: 2", "dim: -2"), `input "data"`},
		{"layer" + strings.Repeat("{a", 1000), "nested"},
	} {
		if _, err := translate(c.text, tinyWeights(), nil); err == nil || !regexp.MustCompile(c.want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	if _, err := translate(change("num_output: 1", "num_output: 2000000000"), nil, nil); err == nil || !strings.Contains(err.Error(), "more than") {
		t.Errorf("huge weights were made up: %v", err)
	}
	if _, err := translate(tiny, tinyWeights(), func(n *Network) { n.Outputs = []string{"prob"} }); err == nil || !strings.Contains(err.Error(), `"prob"`) {
		t.Errorf("got %v for an output that does not exist", err)
	}
	for size := range len(tinyWeights()) {
		if _, err := translate(tiny, tinyWeights()[:size], nil); err == nil {
			t.Errorf("the first %d bytes of the weights were accepted", size)
		}
	}
}

func TestPublishedNetworksImport(t *testing.T) {
	paths := must(filepath.Glob(filepath.Join(os.Getenv("OCTANE_TEST_DATA"), "caffe/*/*.prototxt")))
	if len(paths) == 0 {
		t.Skip("OCTANE_TEST_DATA names no folder with Caffe networks")
	}
	for _, path := range paths {
		if _, err := must(Load(path, "", "")).Graph(nil); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

// seeds are the small networks that testdata/caffe_cases.py writes, if it has.
func seeds() []string {
	texts := []string{tiny}
	for _, path := range must(filepath.Glob(filepath.Join(os.Getenv("OCTANE_TEST_MODELS"), "caffe/[^t]*.prototxt"))) {
		texts = append(texts, string(must(os.ReadFile(path))))
	}
	return texts
}

// importSmall must end without a panic.
func importSmall(text string) {
	_, _ = translate(text, nil, func(n *Network) { n.maxWeights = 1 << 18 })
}

func TestDamagedNumbers(t *testing.T) {
	random, number := rand.New(rand.NewPCG(1, 2)), regexp.MustCompile(`-?\b\d[\d.]*|\[[^\]]*\]`)
	for _, text := range seeds() {
		places := number.FindAllStringIndex(text, -1)
		for range 150 {
			at := places[random.IntN(len(places))]
			with := []string{"0", "1", "-1", "-9", "7", "2147483647", "65536", "nan", "[]", "[1]", "[3, 1]"}[random.IntN(11)]
			damaged := text[:at[0]] + with + text[at[1]:]
			func() {
				defer func() {
					if r := recover(); r != nil {
						t.Errorf("%v on\n%s", r, damaged)
					}
				}()
				importSmall(damaged)
			}()
		}
	}
}

func FuzzPrototxt(f *testing.F) {
	for _, text := range seeds() {
		f.Add(text)
	}
	f.Fuzz(func(_ *testing.T, text string) { importSmall(text) })
}

func FuzzWeights(f *testing.F) {
	f.Add(tinyWeights())
	f.Add(pb.Marshal(tinyBlobs()[0]))
	f.Fuzz(func(_ *testing.T, data []byte) {
		_, _ = ParseMean(slices.Clone(data))
		_, _ = translate(tiny, slices.Clone(data), nil)
	})
}
