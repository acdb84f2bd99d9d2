package serve

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/octane/octane"
	onnx "github.com/octane/octane/internal/onnx/pb"
	"github.com/octane/octane/internal/tensor"
)

func TestBatchSizes(t *testing.T) {
	expect(t, fmt.Sprint(batchSizes(1, 64), batchSizes(3, 20), batchSizes(1, 1)), "[1 2 4 8 16 24 32 48 64] [4 8 16 20] [1]")
}

func TestStagingHandsOutEachRowOnce(t *testing.T) {
	ring := &staging{used: make([]bool, 6)}
	take := func(rows int) (p part) {
		p.at, p.staged = ring.reserve(rows)
		p.rows = rows
		return p
	}
	first, second, refused := take(2), take(3), take(2)
	ring.release(first)
	wrapped, tooMany := take(2), take(7)
	expect(t, fmt.Sprint(stretches([]part{first, second, refused, wrapped, tooMany})), "[{map[] 5 true 0} {map[] 2 false 0} {map[] 2 true 0} {map[] 7 false 0}]")
}

// This runs on the GPU if there is one.
func TestLaneGivesEachPartItsOwnRows(t *testing.T) {
	const many = 10
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": lookup(100)})
	engine := must(openEngine(t.Context(), f.folder+"/m/1/model.onnx", octane.Options{Effort: octane.EffortNone}))
	defer engine.Close()
	ring := must(newStaging(engine, many, 4)) // small, so that it wraps around and runs full
	defer ring.buffers.Close()
	l := must(newLane(t.Context(), engine, ring, 2*many+1))
	defer l.close()
	for _, parts := range [][][]int{
		{{1}}, {{2, 3}, {4}}, {{1, 2, 3}, {99}}, {{5}, {6, 7}}, {{99}}, {{}}, {{1, 2, 3}, {4, 5}, {6}},
		{slices.Repeat([]int{8}, many), slices.Repeat([]int{9}, many)}, {slices.Repeat([]int{3}, 3*many)},
	} {
		var inputs []part
		for _, rows := range parts {
			inputs = append(inputs, ring.put(octane.Tensors{"x": tensor.OfInts(rows...)}))
		}
		outputs, err := l.run(t.Context(), inputs...)
		for _, p := range inputs {
			ring.release(p)
		}
		want := slices.Concat(parts...)
		if slices.Contains(want, 99) {
			expect(t, fmt.Sprint(err), "index 99")
		} else if err != nil || !slices.EqualFunc(outputs["y"].Ints(), want, func(y, x int) bool { return y == 100+x }) {
			t.Errorf("%d rows: got %v, %v", len(want), outputs, err)
		}
	}
}

// A request's body is reused as soon as it is staged, which must not show in any answer.
func TestStagedRequestsKeepTheirOwnInputs(t *testing.T) {
	f := newFixture(t, Options{}, map[string]*onnx.Graph{"m/1": echo(octane.Uint8)})
	load := f.models.open
	f.models.open = func(ctx context.Context, at location) (*model, error) {
		m := must(load(ctx, at))
		m.queue.staging = &staging{tensors: octane.Tensors{"x": must(octane.Zeros(octane.Uint8, octane.Shape{5, 3}))}, used: make([]bool, 5)}
		return m, nil
	}
	f.start()
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 50 {
				data := fmt.Sprintf("%d%02d", client, i)
				expect(t, f.call(t.Context(), inferPath, binaryRequest+data, fmt.Sprint(jsonLengthHeader, ": ", len(binaryRequest))), "}]}"+data)
			}
		})
	}
	clients.Wait()
}
