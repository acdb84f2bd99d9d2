package preprocess

import (
	"fmt"

	"github.com/octane/octane/internal/tensor"
)

// Preset returns a customary preprocessing for an input of the given shape, to be completed by For:
//
//	torchvision  RGB, normalised by ImageNet's mean and standard deviation
//	caffe        BGR from 0 to 255, less ImageNet's mean
//	unit         from 0 to 1
//	raw          from 0 to 255
//
// Where the input has the size of ImageNet's classifiers, from 224 to 255, the first two resize
// to 256 and crop. Any other network is shown the whole image.
func Preset(name string, shape tensor.Shape) (Spec, error) {
	var s Spec
	switch name {
	case "torchvision":
		s = Normalized([]float32{0.485, 0.456, 0.406}, []float32{0.229, 0.224, 0.225})
		s.Resize = []int{256}
	case "caffe":
		s = Spec{Resize: []int{256, 256}, Color: BGR, Mean: []float32{104, 117, 123}}
	case "unit":
		s = Normalized(nil, []float32{1})
	case "raw":
	default:
		return s, fmt.Errorf("unknown preprocessing %q; use torchvision, caffe, unit or raw", name)
	}
	if _, height, width := layoutOf(shape).split(shape); height != width || height < 224 || height >= 256 {
		s.Resize = nil
	}
	return s, nil
}

// LikelyPreset names the preset that networks with such an input most often use.
func LikelyPreset(dtype tensor.DType, shape tensor.Shape) string {
	switch channels, _, _ := layoutOf(shape).split(shape); {
	case !dtype.IsFloat():
		return "raw"
	case channels == 1:
		return "unit"
	}
	return "torchvision"
}

// Normalized is torchvision's ToTensor followed by Normalize(mean, std).
func Normalized(mean, std []float32) Spec {
	var s Spec
	for _, m := range mean {
		s.Mean = append(s.Mean, 255*m)
	}
	for _, d := range std {
		s.Scale = append(s.Scale, 1/(255*d))
	}
	return s
}
