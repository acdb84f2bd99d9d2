package dataset

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane"
	"github.com/octane/octane/npy"
	"github.com/octane/octane/preprocess"
)

const open = octane.Unknown

var raw = With(&preprocess.Spec{})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func input(name string, shape ...int) octane.Port {
	return octane.Port{Name: name, DType: octane.Uint8, Shape: shape}
}

func counting(shape ...int) *octane.Tensor {
	t := must(octane.Zeros(octane.Uint8, shape))
	for i := range t.Len() {
		t.SetInt(i, int64(i))
	}
	return t
}

// write makes a file of text, of arrays, or of an image with one pixel of the given grey.
func write(t *testing.T, path string, contents any) string {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	switch c := contents.(type) {
	case string:
		err = os.WriteFile(path, []byte(c), 0o600)
	case *octane.Tensor:
		err = npy.Save(path, c)
	case octane.Tensors:
		err = npy.SaveArchive(path, c)
	case int:
		var file bytes.Buffer
		err = png.Encode(&file, &image.Gray{Pix: []uint8{uint8(c)}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)})
		write(t, path, file.String())
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// check reads a set twice, and compares each batch's real samples, shape and values of input "x".
func check(t *testing.T, set *Set, want ...string) {
	t.Helper()
	for range 2 {
		var got []string
		samples := 0
		for batch, err := range set.Batches() {
			x := must(batch, err).Tensors["x"]
			got, samples = append(got, fmt.Sprintf("%d of %v %d", batch.Samples, x.Shape(), x.Bytes())), samples+batch.Samples
		}
		if !slices.Equal(got, want) || samples != set.Len {
			t.Fatalf("got %q with Len %d, want %q", got, set.Len, want)
		}
	}
}

func photos(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, contents := range map[string]any{
		"val/cat/a 1.png": 1, "val/cat/b.PNG": 2, "val/dog/a 1.png": 3,
		"val/.DS_Store": "stray", "val/cat/._b.png": "stray", "val/.cache/c.png": 9, "val/notes.txt": "stray",
	} {
		write(t, path, contents)
	}
}

func TestFolderOfImages(t *testing.T) {
	photos(t)
	check(t, must(Open("val", []octane.Port{input("x", open, 1, 1, 1)}, raw)), "3 of 3x1x1x1 [1 2 3]")
	check(t, must(Open("val", []octane.Port{input("x", 2, 1, 1, 1)}, raw)), "2 of 2x1x1x1 [1 2]", "1 of 2x1x1x1 [3 3]")
	set := must(Open("val", []octane.Port{input("x", open, 1, open, open)}, raw))
	check(t, set, "1 of 1x1x1x1 [1]", "1 of 1x1x1x1 [2]", "1 of 1x1x1x1 [3]")

	if err := set.LabelByFolder(2); err != nil || !slices.Equal(set.Labels, []int{0, 0, 1}) {
		t.Errorf("labels by folder: %v, %v", set.Labels, err)
	}
	if err := set.ReadLabels(write(t, "labels.txt", "dog/a 1.png 7\nb.PNG 6\n./cat/a 1.png 5\n")); err != nil || !slices.Equal(set.Labels, []int{5, 6, 7}) {
		t.Errorf("labels by name: %v, %v", set.Labels, err)
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	photos(t)
	for _, list := range []string{
		"val/dog/a 1.png 7\nval/cat/b.PNG 8",
		"\ufeff# photos\r\ndog\\a 1.png\t7 \r\n\r\ncat\\b.PNG\t8\r\n",
		"\"dog/a 1.png\",7\rcat/b.PNG;8\r",
		"\xff\xfe" + strings.Join(strings.Split("dog/a 1.png 7\ncat/b.PNG 8", ""), "\x00") + "\x00",
	} {
		set := must(Open(write(t, "val.txt", list), []octane.Port{input("x", open, 1, 1, 1)}, raw))
		if check(t, set, "2 of 2x1x1x1 [3 2]"); !slices.Equal(set.Labels, []int{7, 8}) {
			t.Errorf("%q has the labels %v", list, set.Labels)
		}
	}
}

func TestArrays(t *testing.T) {
	t.Chdir(t.TempDir())
	ranged := input("x", open, 1)
	ranged.Profile = &octane.Profile{Min: octane.Shape{2, 1}, Opt: octane.Shape{4, 1}, Max: octane.Shape{9, 1}}
	rows := write(t, "rows.NPY", counting(5, 1))
	check(t, must(Open(rows, []octane.Port{input("x", 3, 1)}, nil)), "3 of 3x1 [0 1 2]", "2 of 3x1 [3 4 3]")
	check(t, must(Open(rows, []octane.Port{ranged}, nil)), "4 of 4x1 [0 1 2 3]", "1 of 2x1 [4 4]")

	two := []octane.Port{input("x", open, 1), input("y", open)}
	write(t, "stack.npz", octane.Tensors{"x": counting(2, 3, 1), "y": counting(2, 7), "spare": counting(1)})
	check(t, must(Open("stack.npz", two, nil)), "3 of 3x1 [0 1 2]", "3 of 3x1 [3 4 5]")

	write(t, "batches/0.npz", octane.Tensors{"x": counting(9, 1), "y": counting(2)})
	write(t, "batches/1.npz", octane.Tensors{"x": counting(1, 1), "y": counting(1)})
	check(t, must(Open("batches/0.npz", two, nil)), "9 of 9x1 [0 1 2 3 4 5 6 7 8]")
	check(t, must(Open("batches", two, nil)), "9 of 9x1 [0 1 2 3 4 5 6 7 8]", "1 of 1x1 [0]")
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	photos(t)
	write(t, "mixed/a.png", 1)
	for path, want := range map[string]string{
		"absent": "absent",
		filepath.Dir(write(t, "empty/.keep", "")):                 "empty holds no images",
		filepath.Dir(write(t, "mixed/b.npy", counting(1))):        "both images and arrays",
		filepath.Dir(write(t, "broken/a.jpg", "text")):            "a.jpg: not a JPEG",
		write(t, "gone.txt", "val/cat/b.PNG\nc.png"):              "gone.txt:2: the image is not at",
		write(t, "some.txt", "val/cat/b.PNG\nval/cat/b.PNG 1"):    "only 1 of its 2",
		write(t, "data.h5", "\x89HDF"):                            "data.h5:1:",
		write(t, "named.npz", octane.Tensors{"z": counting(1)}):   `named.npz: it has no array for input "x"`,
		write(t, "wide.npy", counting(1).Convert(octane.Float64)): `wide.npy: input "x" is float64`,
	} {
		set, err := Open(path, []octane.Port{input("x", 1, 1, 1, 1)}, raw)
		if err == nil {
			for _, err = range set.Tensors() {
				continue
			}
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func TestImagesFillInTheirSizes(t *testing.T) {
	photos(t)
	size := octane.Port{Name: "im_info", DType: octane.Float32, Shape: octane.Shape{open, 1, 1, 3}}
	for batch, err := range must(Open("val", []octane.Port{input("x", open, 1, 2, 4), size}, raw)).Batches() {
		got := must(batch, err).Tensors["im_info"]
		if !got.Shape().Equal(size.Shape.With(0, 3)) || !slices.Equal(got.Ints(), slices.Repeat([]int{2, 4, 2}, 3)) {
			t.Errorf("got %v: %v", got, got.Ints())
		}
	}
}
