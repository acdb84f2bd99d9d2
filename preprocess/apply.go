package preprocess

import (
	"fmt"
	"image"
	"math"

	"github.com/octane/octane/internal/tensor"
)

// Apply returns img as a batch of one, with elements of the given type. Alpha is ignored.
func (s Spec) Apply(img image.Image, dtype tensor.DType) (*tensor.Tensor, error) {
	if err := s.Validate(); err != nil {
		return nil, err
	}
	if !dtype.Valid() {
		return nil, fmt.Errorf("element type %d is not valid", dtype)
	}
	if err := checkSize(img.Bounds().Dy(), img.Bounds().Dx()); err != nil {
		return nil, err
	}
	pixels := toNRGBA(img)
	if s.Color == Grey {
		pixels = toGrey(pixels)
	}
	height, width := s.resized(pixels.Rect.Dy(), pixels.Rect.Dx())
	if err := checkSize(height, width); err != nil {
		return nil, fmt.Errorf("once resized: %w", err)
	}
	window := image.Rect(0, 0, width, height)
	if len(s.Crop) > 0 {
		h, w := pair(s.Crop)
		window = image.Rect(0, 0, w, h).Add(image.Pt(margin(width, w), margin(height, h)))
	}
	return s.normalize(resize(pixels, height, width, window, kernels[s.Filter]), dtype), nil
}

// Geometry returns the size that Apply gives an image, and the factor by which it multiplies its height on the way.
func (s Spec) Geometry(bounds image.Rectangle) (height, width int, factor float64) {
	height, width = s.resized(bounds.Dy(), bounds.Dx())
	if factor = float64(height) / float64(bounds.Dy()); len(s.Crop) > 0 {
		height, width = pair(s.Crop)
	}
	return height, width, factor
}

func checkSize(height, width int) error {
	if !withinLimit(height, width) {
		return fmt.Errorf("the image is %d by %d pixels; it must have from 1 to %d in all", width, height, MaxPixels)
	}
	return nil
}

func (s Spec) resized(height, width int) (int, int) {
	switch len(s.Resize) {
	case 0:
		return height, width
	case 1:
		short := min(height, width)
		return s.Resize[0] * height / short, s.Resize[0] * width / short
	}
	return pair(s.Resize)
}

// margin is where a centred crop starts, rounded as torchvision rounds it.
func margin(size, crop int) int {
	if crop > size {
		return (size - crop) / 2
	}
	return int(math.RoundToEven(float64(size-crop) / 2))
}

func (s Spec) normalize(img *image.NRGBA, dtype tensor.DType) *tensor.Tensor {
	channels, height, width := s.channels(), img.Rect.Dy(), img.Rect.Dx()
	shape, channelStep, pixelStep := tensor.Shape{1, channels, height, width}, height*width, 1
	if s.Layout == NHWC {
		shape, channelStep, pixelStep = tensor.Shape{1, height, width, channels}, 1, channels
	}
	out := tensor.New(dtype, shape)
	for c := range channels {
		var table [256]tensor.Bits
		for pixel := range table {
			value := (float64(pixel) - ofChannel(s.Mean, c, 0)) * ofChannel(s.Scale, c, 1)
			if !dtype.IsFloat() {
				value = math.RoundToEven(value)
			}
			table[pixel] = dtype.FromFloat(value)
		}
		source := c
		if s.Color == BGR {
			source = 2 - c
		}
		bySize := map[int]func([]byte, int, int, []uint8, *[256]tensor.Bits){1: lookUp[uint8], 2: lookUp[uint16], 4: lookUp[uint32], 8: lookUp[uint64]}
		bySize[dtype.Size()](out.Bytes(), c*channelStep, pixelStep, img.Pix[source:4*height*width], &table)
	}
	return out
}

// lookUp converts every fourth byte of pixels, and stores the elements step apart.
func lookUp[T uint8 | uint16 | uint32 | uint64](out []byte, first, step int, pixels []uint8, table *[256]tensor.Bits) {
	elements := tensor.Reinterpret[T](out)
	for i := 0; i < len(pixels); i, first = i+4, first+step {
		elements[first] = T(table[pixels[i]])
	}
}

func ofChannel(values []float32, channel int, absent float64) float64 {
	if len(values) == 0 {
		return absent
	}
	return float64(values[channel%len(values)])
}
