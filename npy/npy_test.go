package npy

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/octane/octane/internal/tensor"
)

func load(t *testing.T, path string) map[string]*tensor.Tensor {
	t.Helper()
	arrays, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return arrays
}

func contents(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func loadBytes(t *testing.T, data []byte) (map[string]*tensor.Tensor, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "given.npy")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func checkCounting(t *testing.T, got *tensor.Tensor, want string, first int) {
	t.Helper()
	if got == nil || got.String() != want {
		t.Fatalf("got %v, want %s", got, want)
	}
	for i := range got.Len() {
		if got.Bits(i) != got.DType().FromInt(int64(first+i)) {
			t.Fatalf("%s: element %d is %v", want, i, got.Float(i))
		}
	}
}

func TestReadsWhatNumPyWrote(t *testing.T) {
	types, odd := load(t, "testdata/types.npz"), load(t, "testdata/odd.npz")
	for dtype := range codes {
		checkCounting(t, types[dtype.String()], dtype.String()+" 2x3x4", 0)
	}
	for name, want := range map[string]string{
		"big-endian": "float32 2x3x4", "column-major": "int64 2x3x4", "both": "int16 2x3x4",
		"/scalar:0": "float32 scalar", "empty": "float64 0x3",
	} {
		checkCounting(t, odd[name], want, 0)
	}
	checkCounting(t, load(t, "testdata/version3.npy")[""], "int64 2x3x4", 0)
}

func TestReadsRowByRow(t *testing.T) {
	f, err := Open("testdata/odd.npz")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	for row := range 3 {
		for _, a := range f.Arrays[:3] {
			got, err := a.Read(tensor.Shape{3, 4})
			if (err != nil) != (row == 2) {
				t.Fatalf("row %d of %s: error %v", row, a.Name, err)
			}
			if err == nil {
				checkCounting(t, got, a.DType().String()+" 3x4", 12*row)
			}
		}
	}
}

func TestWritesWhatNumPyWrites(t *testing.T) {
	for _, original := range []string{"testdata/plain.npy", "testdata/vector.npy"} {
		path := filepath.Join(t.TempDir(), "copy.npy")
		if err := Save(path, load(t, original)[""]); err != nil {
			t.Fatal(err)
		}
		if got, want := contents(t, path), contents(t, original); !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestArchiveKeepsNamesAndValues(t *testing.T) {
	arrays, path := load(t, "testdata/odd.npz"), filepath.Join(t.TempDir(), "copy.npz")
	want := map[string]string{"brain": "float32 2x3x4"}
	for name, array := range arrays {
		want[name] = array.String()
	}
	arrays["brain"] = arrays["both"].Convert(tensor.BFloat16)
	if err := SaveArchive(path, arrays); err != nil {
		t.Fatal(err)
	}
	got := load(t, path)
	for name := range want {
		checkCounting(t, got[name], want[name], 0)
	}
}

func TestRefusesBadFiles(t *testing.T) {
	plain, archive := contents(t, "testdata/plain.npy"), contents(t, "testdata/types.npz")
	flipped := bytes.Clone(archive)
	flipped[bytes.Index(flipped, []byte(magic))+130] ^= 1
	for _, c := range []struct {
		data []byte
		want string
	}{
		{nil, "not a NumPy"},
		{plain[:50], "cut off"},
		{plain[:len(plain)-1], "cut off"},
		{archive[:len(archive)/2], "cut off"},
		{flipped, "checksum"},
		{contents(t, "testdata/objects.npy"), `type "|O" is not supported`},
		{encodeHeader(tensor.Float64, tensor.Shape{1 << 35}), "cut off"},
		{encodeHeader(tensor.Uint8, tensor.Shape{1 << 40, 1 << 40}), "more than"},
		{[]byte(magic + "\x02\x00\xff\xff\xff\xff"), "the limit is"},
		{bytes.Replace(plain, []byte("(2, 3"), []byte("(2,-3"), 1), "damaged"},
	} {
		if _, err := loadBytes(t, c.data); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), "given.npy") {
			t.Errorf("got %v, want the file's name and %q", err, c.want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(contents(f, "testdata/plain.npy"))
	f.Add(contents(f, "testdata/odd.npz"))
	f.Fuzz(func(t *testing.T, data []byte) {
		arrays, _ := loadBytes(t, data)
		for name, array := range arrays {
			if array.Len() != array.Shape().Size() {
				t.Errorf("%q is %v but has %d elements", name, array, array.Len())
			}
		}
	})
}
