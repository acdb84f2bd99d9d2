package preprocess

import (
	"bytes"
	"image"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/octane/octane/internal/tensor"
	"github.com/octane/octane/npy"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var imageNet = tensor.Shape{1, 3, 224, 224}

// cases mirror those of testdata/generate.py.
var cases = map[string]Spec{
	"decode":       {},
	"shorter side": {Resize: []int{11}, Crop: []int{10}},
	"bicubic":      {Resize: []int{31, 9}, Filter: Bicubic},
	"lanczos":      {Resize: []int{19, 7}, Filter: Lanczos},
	"padded":       {Resize: []int{8, 8}, Crop: []int{11, 13}},
	"grey":         {Resize: []int{8, 8}, Color: Grey},
	"torchvision":  must(must(Preset("torchvision", imageNet)).For(imageNet)),
}

// checkRecord wants the very same pixels, except from JPEG, whose standard leaves the rounding
// of the inverse transform to the decoder, and lossy WebP, whose colour conversion does likewise.
func checkRecord(t *testing.T, folder, record string) {
	t.Helper()
	for name, want := range must(npy.Load(record)) {
		file, spec, _ := strings.Cut(name, ":")
		img, err := Open(filepath.Join(folder, file))
		if err != nil {
			t.Error(err)
			continue
		}
		got := must(cases[spec].Apply(img, want.DType()))
		if !got.Shape().Equal(want.Shape()) {
			t.Errorf("%s: got %v, want %v", name, got, want)
			continue
		}
		level, worst, mean := ofChannel(cases[spec].Scale, 1, 1), 0.0, 0.0
		for i := range got.Len() {
			levels := math.Round(math.Abs(got.Float(i)-want.Float(i)) / level)
			worst, mean = max(worst, levels), mean+levels/float64(got.Len())
		}
		lossy := strings.HasSuffix(file, ".jpg") || strings.HasSuffix(file, ".webp") && file != "lossless.webp"
		if worst > 0 && (!lossy || worst > 4 || mean > 0.5) {
			t.Errorf("%s differs by up to %v levels of 255, and %.2f on average", name, worst, mean)
		}
	}
}

func TestAgreesWithPillow(t *testing.T) { checkRecord(t, "testdata/images", "testdata/pillow.npz") }

func TestAgreesWithPillowOnAwkwardPhotos(t *testing.T) {
	data, models := os.Getenv("OCTANE_TEST_DATA"), os.Getenv("OCTANE_TEST_MODELS")
	if data == "" || models == "" {
		t.Skip("needs OCTANE_TEST_DATA, and awkward.npz from testdata/generate.py in OCTANE_TEST_MODELS")
	}
	checkRecord(t, filepath.Join(data, "photos/awkward"), filepath.Join(models, "awkward.npz"))
}

func TestCaffeOrderAndLayout(t *testing.T) {
	img := &image.NRGBA{Pix: []uint8{10, 20, 30, 255, 40, 50, 60, 255}, Stride: 8, Rect: image.Rect(0, 0, 2, 1)}
	shape := tensor.Shape{tensor.Unknown, 1, 2, 3}
	spec := must(Preset("caffe", shape))
	spec.Layout = NHWC
	got := must(must(spec.For(shape)).Apply(img, tensor.Float16))
	want := tensor.Of(shape.With(0, 1), []float32{30 - 104, 20 - 117, 10 - 123, 60 - 104, 50 - 117, 40 - 123})
	if !got.Shape().Equal(want.Shape()) || !bytes.Equal(got.Convert(tensor.Float32).Bytes(), want.Bytes()) {
		t.Errorf("got %v %v", got, tensor.Data[tensor.Half](got))
	}
}

func TestRefusesSpecsThatContradictTheInput(t *testing.T) {
	for want, spec := range map[string]Spec{
		"does not fit":    {Crop: []int{200}},
		"have 1 channels": {Color: Grey},
		"has 2 numbers":   {Mean: []float32{1, 2}},
		"not finite":      {Scale: []float32{float32(math.Inf(1))}},
		"unknown filter":  {Filter: "box"},
		"positive":        {Resize: []int{0}},
		"batch of images": {Layout: NHWC},
	} {
		if _, err := spec.For(imageNet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", spec, err, want)
		}
	}
}

func TestRefusesCutOffAndHugeImages(t *testing.T) {
	for _, path := range must(filepath.Glob("testdata/images/*")) {
		data := must(os.ReadFile(path))
		if _, err := Decode(bytes.NewReader(data[:len(data)/2])); err == nil {
			t.Errorf("half of %s was accepted", path)
		}
	}
	if _, err := Decode(strings.NewReader("P6 60000 60000 255\n")); err == nil || !strings.Contains(err.Error(), "60000 by 60000") {
		t.Errorf("a huge image gave %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, path := range must(filepath.Glob("testdata/images/*")) {
		f.Add(must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if img, err := Decode(bytes.NewReader(data)); err == nil {
			if _, err := cases["bicubic"].Apply(img, tensor.Uint8); err != nil {
				t.Error(err)
			}
		}
	})
}

func BenchmarkTorchvision(b *testing.B) {
	img := image.NewYCbCr(image.Rect(0, 0, 500, 375), image.YCbCrSubsampleRatio420)
	for b.Loop() {
		must(cases["torchvision"].Apply(img, tensor.Float32))
	}
}
