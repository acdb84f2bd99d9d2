package caffe

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

// The parts of a .caffemodel that hold weights, in its three generations.
type (
	storedNet struct {
		Layers   []*storedLayer   `pb:"100"`
		LayersV1 []*storedLayerV1 `pb:"2"`
	}
	storedLayer struct {
		Name  string        `pb:"1"`
		Blobs []*storedBlob `pb:"7"`
	}
	storedLayerV1 struct {
		Name  string        `pb:"4"`
		Blobs []*storedBlob `pb:"6"`
		V0    struct {
			Name  string        `pb:"1"`
			Blobs []*storedBlob `pb:"50"`
		} `pb:"1"`
	}
	storedBlob struct {
		Num      int64     `pb:"1"`
		Channels int64     `pb:"2"`
		Height   int64     `pb:"3"`
		Width    int64     `pb:"4"`
		Floats   []float32 `pb:"5"`
		Doubles  []float64 `pb:"8"`
		Shape    struct {
			Dims []int64 `pb:"1"`
		} `pb:"7"`
	}
)

// Weights holds each layer's learned tensors, by the layer's name.
type Weights map[string][]*tensor.Tensor

// ParseWeights reads a .caffemodel. It takes over data, which it changes and keeps the weights in.
func ParseWeights(data []byte) (Weights, error) {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, errors.New("this is a Git LFS pointer, not the weights: fetch them with git lfs pull")
	}
	net, err := pb.Unmarshal[storedNet](data)
	if err != nil {
		return nil, fmt.Errorf("not a .caffemodel, or one that is cut off or damaged: %w", err)
	}
	for _, old := range net.LayersV1 {
		net.Layers = append(net.Layers, &storedLayer{cmp.Or(old.Name, old.V0.Name), append(old.Blobs, old.V0.Blobs...)})
	}
	if len(net.Layers) == 0 {
		return nil, errors.New("not a .caffemodel: it has no layers")
	}
	weights := Weights{}
	for _, layer := range net.Layers {
		if len(weights[layer.Name]) > 0 {
			continue
		}
		for _, blob := range layer.Blobs {
			t, err := blob.tensor()
			if err != nil {
				return nil, fmt.Errorf("layer %q: %w", layer.Name, err)
			}
			weights[layer.Name] = append(weights[layer.Name], t)
		}
	}
	return weights, nil
}

// ParseMean reads a mean image from a .binaryproto. It takes over data.
func ParseMean(data []byte) (*tensor.Tensor, error) {
	blob, err := pb.Unmarshal[storedBlob](data)
	if err != nil {
		return nil, fmt.Errorf("not a .binaryproto, or one that is cut off or damaged: %w", err)
	}
	mean, err := blob.tensor()
	if err != nil {
		return nil, err
	}
	shape := mean.Shape()
	if len(shape) < 3 || shape[:len(shape)-3].Size() != 1 {
		return nil, fmt.Errorf("shape %v is not that of one image", shape)
	}
	return mean.Select(tensor.RowMajor(shape[len(shape)-3:])), nil
}

func (b *storedBlob) tensor() (*tensor.Tensor, error) {
	dims := b.Shape.Dims
	if len(dims) == 0 && b.Width != 0 {
		dims = []int64{max(b.Num, 1), b.Channels, b.Height, b.Width}
	}
	shape := make(tensor.Shape, len(dims))
	for axis, d := range dims {
		shape[axis] = int(d)
	}
	if len(b.Doubles) == 0 {
		return tensor.FromBytes(tensor.Float32, shape, tensor.Reinterpret[byte](b.Floats))
	}
	t, err := tensor.FromBytes(tensor.Float64, shape, tensor.Reinterpret[byte](b.Doubles))
	if err != nil {
		return nil, err
	}
	return t.Convert(tensor.Float32), nil
}

// fits reports whether a stored shape is the wanted one. Old files give every tensor four axes.
func fits(stored, wanted tensor.Shape) bool {
	essence := func(shape tensor.Shape) tensor.Shape {
		if slices.Contains(shape, shape.Size()) || len(shape) == 0 {
			return tensor.Shape{shape.Size()}
		}
		return shape[slices.IndexFunc(shape, func(d int) bool { return d != 1 }):]
	}
	return essence(stored).Equal(essence(wanted))
}

// randomize fills in weights that keep activations in range: filters as He et al. scale them, and vectors near a half.
func randomize(t *tensor.Tensor, layer string, number int) {
	seed := fnv.New64()
	seed.Write([]byte(layer))
	random, centre, reach := rand.New(rand.NewPCG(seed.Sum64(), uint64(number))), 0.5, 0.1
	if shape := t.Shape(); len(shape) > 1 {
		centre, reach = 0, math.Sqrt(6/float64(shape[1:].Size()))
	}
	values := tensor.Data[float32](t)
	for i := range values {
		values[i] = float32(centre + reach*(2*random.Float64()-1))
	}
}
