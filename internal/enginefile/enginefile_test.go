package enginefile

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/tensor"
)

func encode(t *testing.T, g *graph.Graph) []byte {
	t.Helper()
	var file bytes.Buffer
	if n, err := Write(&file, g, "about"); err != nil || int(n) != file.Len() {
		t.Fatalf("wrote %d of %d bytes: %v", n, file.Len(), err)
	}
	return file.Bytes()
}

func roundTrip(t *testing.T, g *graph.Graph) *graph.Graph {
	t.Helper()
	file, metadata := encode(t, g), ""
	read, err := Read(file, &metadata)
	if err != nil || metadata != "about" || !bytes.Equal(encode(t, read), file) {
		t.Fatalf("got %q, %v and\n%v\nfrom\n%v", metadata, err, read, g)
	}
	return read
}

func TestRandomGraphsSurvive(t *testing.T) {
	for seed := range uint64(200) {
		c, err := graphtest.Random(seed)
		if err != nil {
			t.Fatal(err)
		}
		got, err := graph.Evaluate(roundTrip(t, c.Graph), c.Inputs...)
		if err == nil {
			err = c.Check(got)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestNestedGraphsSurvive(t *testing.T) {
	got, err := graph.Evaluate(roundTrip(t, graphtest.Looping()), tensor.Scalar[int64](6))
	if err != nil || !slices.Equal(got[0].Ints(), []int{3, 10, 5, 16, 8, 4, 2, 1}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func small(t *testing.T) []byte {
	g, err := graph.Build(func(b *graph.Builder) {
		b.NodeName = "join"
		b.Output("y", b.Add(ops.Concat{}, b.Input("x", tensor.Int64, tensor.Shape{1}), b.Ints(1, 2), b.Ints(3)))
	})
	if err != nil {
		t.Fatal(err)
	}
	return encode(t, g)
}

func TestEveryChangedBitAndEveryCutIsFound(t *testing.T) {
	file := small(t)
	for i := range file {
		if _, err := Read(file[:i], new(string)); err == nil {
			t.Fatalf("the first %d bytes were read", i)
		}
		for bit := range 8 {
			file[i] ^= 1 << bit
			if _, err := Read(file, new(string)); err == nil {
				t.Fatalf("bit %d of byte %d can change", bit, i)
			}
			file[i] ^= 1 << bit
		}
	}
}

func TestAWellSealedFileIsStillChecked(t *testing.T) {
	header, data, _ := unpack(small(t))
	nested := strings.Repeat(`{"operator":"If","attributes":{},"graphs":{"Then":{"nodes":[`, maxNesting) + strings.Repeat("]}}}", maxNesting)
	for _, c := range []struct{ old, new, says string }{
		{`"Concat"`, `"Teleport"`, "upgrade Octane"},
		{`"Axis":0`, `"Axis":0,"Reversed":true`, `unknown field "Reversed"`},
		{`"Axis":0`, `"Axis":7`, `node "join"`},
		{`[0,-1,-2]`, `[1,-1,-2]`, "no value 1"},
		{`[0,-1,-2]`, `[0,-1,-3]`, "no value -3"},
		{`"offset":64`, `"offset":0`, "cannot lie at offset 0"},
		{`"shape":[2]`, `"shape":[60000000000]`, "cannot lie"},
		{`"shape":[2]`, `"shape":[4294967296,4294967296]`, "more than"},
		{`"name":"x","type":"int64",`, `"name":"x",`, "no type"},
		{`"outputs":[null]`, `"outputs":[]`, "has 1 outputs"},
		{`"nodes":[`, `"nodes":[` + nested + ",", "nested more than"},
	} {
		var file bytes.Buffer
		if _, err := pack(&file, bytes.Replace(header, []byte(c.old), []byte(c.new), 1), [][]byte{data}); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(file.Bytes(), new(string)); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v, want an error that says %q", c.old, err, c.says)
		}
	}
}

// Files name operators and attributes as the Go code does. The list only ever grows: a name in it can neither go nor change its type.
func TestStoredNamesAreStable(t *testing.T) {
	var current []string
	stored := maps.Clone(operators())
	stored["Recur.Updates"] = reflect.TypeFor[ops.Update]()
	for name, opType := range stored {
		current = append(current, name)
		for _, field := range reflect.VisibleFields(opType) {
			if field.IsExported() && !field.Anonymous {
				current = append(current, fmt.Sprintf("%s.%s %v", name, field.Name, field.Type))
			}
		}
	}
	slices.Sort(current)
	text, err := os.ReadFile("testdata/operators.txt")
	if err != nil {
		t.Fatal(err)
	}
	released := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range released {
		if !slices.Contains(current, line) {
			t.Errorf("%q is gone, so engines that use it can no longer be loaded", line)
		}
	}
	if added := slices.DeleteFunc(current, func(line string) bool { return slices.Contains(released, line) }); len(added) > 0 {
		t.Errorf("add to testdata/operators.txt:\n%s", strings.Join(added, "\n"))
	}
}
