package octane

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/octane/octane/internal/enginefile"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/panics"
	"github.com/octane/octane/preprocess"
)

// split and seal let the fuzzer change a file's header and data, behind a preamble and a checksum that are right.
func split(file []byte) (header, data []byte) {
	end := enginefile.PreambleSize + int(binary.LittleEndian.Uint32(file[12:]))
	return file[enginefile.PreambleSize:end], file[(end+63)&^63 : len(file)-4]
}

func seal(header, data []byte) []byte {
	file := slices.Concat([]byte("\x89OCTANE\n\x01\x00\x00\x00"), make([]byte, 12), header)
	file = slices.Concat(file, make([]byte, -len(file)&63), data)
	binary.LittleEndian.PutUint32(file[12:], uint32(len(header)))
	binary.LittleEndian.PutUint64(file[16:], uint64(len(file)+4))
	return binary.LittleEndian.AppendUint32(file, crc32.Checksum(file, crc32.MakeTable(crc32.Castagnoli)))
}

func isLarge(shape Shape) bool { return shape.Size() > 1<<14 }

// modest reports whether an engine is small enough to run many times a second.
func modest(e *Engine) bool {
	shapes, _ := e.shapesAt(Profile.opt)
	g, err := graph.Specialize(e.graph, shapes)
	if err != nil || slices.ContainsFunc(shapes, isLarge) {
		return false
	}
	for _, node := range g.Nodes {
		pool, _ := node.Op.(ops.Pool)
		if isLarge(pool.Kernel) || slices.ContainsFunc(node.Outputs, func(v *graph.Value) bool { return isLarge(v.Shape) }) {
			return false
		}
	}
	return true
}

var (
	// A header's words, by kind: numbers, types, operators and lists.
	headerWords = []*regexp.Regexp{
		regexp.MustCompile(`-?\b\d+\b`), regexp.MustCompile(`\b(u?int\d+|b?float\d+|bool)\b`),
		regexp.MustCompile(`"operator":"\w+","attributes":\{[^{}]*\}`), regexp.MustCompile(`\[[-\d,]*\]`),
	}
	strangeWords = [][]string{
		{"0", "1", "-1", "2", "-2", "17", "65536", "2147483648", "9223372036854775807", "-9223372036854775808"},
		{"float64", "bfloat16", "float16", "int8", "uint8", "int16", "int32", "uint64", "bool"},
		{`"operator":"MatMul","attributes":{}`, `"operator":"Gather","attributes":{}`, `"operator":"Rank","attributes":{}`},
		{"[]", "[0]", "[1]", "[0,0]", "[-1]", "[1,1,1,1,1,1]"},
	}
)

// reword changes a few words of a header and keeps it JSON, which random bytes seldom do.
func reword(header []byte, seed uint64) []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	for range seed % 3 {
		kind := max(random.IntN(len(headerWords)+1)-1, 0)
		places := headerWords[kind].FindAllIndex(header, -1)
		if len(places) == 0 {
			continue
		}
		at, other := places[random.IntN(len(places))], places[random.IntN(len(places))]
		word := header[other[0]:other[1]]
		if random.IntN(2) == 0 {
			word = []byte(strangeWords[kind][random.IntN(len(strangeWords[kind]))])
		}
		header = slices.Concat(header[:at[0]], word, header[at[1]:])
	}
	return header
}

// loadAndRun requires that a file either works or is refused.
func loadAndRun(t *testing.T, header, data []byte) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	e, err := LoadBytes(ctx, seal(header, data), Options{Device: "cpu", Threads: 1})
	if err == nil {
		defer e.Close()
		if _, _ = e.Info(), bytesOf(e); modest(e) {
			_, err = e.Run(ctx, must(e.SampleInputs()))
		}
	}
	if caught, ok := errors.AsType[*panics.Error](err); ok {
		t.Fatalf("%v\n%s\n%s", caught, header, caught.Stack)
	}
}

func sampleFiles(r rig) (files [][]byte) {
	for seed := range uint64(100) {
		files = append(files, bytesOf(&Engine{graph: must(graphtest.Random(seed)).Graph}))
	}
	shapes := map[string]Profile{"voxels": must(ParseProfile("1x4:2x4:3x4")), "coors": must(ParseProfile("1:2:3"))}
	return append(files, bytesOf(&Engine{graph: graphtest.Looping()}), bytesOf(r.build(head(), BuildOptions{})),
		bytesOf(r.build(pillars(), BuildOptions{Shapes: shapes, Preprocess: &preprocess.Spec{}})))
}

func TestRewordedEnginesWorkOrAreRefused(t *testing.T) {
	files := sampleFiles(onCPU(t))
	for seed := range 3000 {
		header, data := split(files[seed%len(files)])
		loadAndRun(t, reword(header, uint64(seed)), data)
	}
}

func FuzzLoad(f *testing.F) {
	for _, file := range sampleFiles(onCPU(f)) {
		if header, data := split(file); len(data) < 6<<10 {
			f.Add(header, data, uint64(0))
		}
	}
	f.Fuzz(func(t *testing.T, header, data []byte, seed uint64) {
		_, _ = enginefile.Read(data, new(metadata)) // as a whole file, which tries the preamble
		loadAndRun(t, reword(header, seed), data)
	})
}
