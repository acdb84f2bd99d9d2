package tensor

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestConversions(t *testing.T) {
	for _, c := range []struct {
		from, to   DType
		give, want float64
	}{
		{Float32, Int8, 200, 127}, {Float32, Int8, -1.9, -1}, {Float32, Uint8, -3, 0}, {Float32, Int32, math.NaN(), 0},
		{Int32, Int8, 200, -56}, {Int8, Uint16, -1, 65535}, {Float32, Bool, 0.1, 1}, {Int32, Bool, 256, 1},
		{Float32, Float16, 2049, 2048}, {Float32, Float16, 2051, 2052}, {Float32, Float16, 65520, math.Inf(1)},
		{Float32, BFloat16, 257, 256}, {Float32, BFloat16, 259, 260}, {Uint64, Float32, 1 << 63, 1 << 63},
	} {
		if got := c.to.Float(c.to.Convert(c.from, c.from.FromFloat(c.give))); got != c.want {
			t.Errorf("%v %v as %v is %v, want %v", c.from, c.give, c.to, got, c.want)
		}
	}
}

func TestBroadcast(t *testing.T) {
	for _, c := range [][3]Shape{
		{{3, 1}, {4}, {3, 4}}, {nil, {2}, {2}}, {{0}, {1}, {0}}, {{Unknown, 1}, {1, Unknown}, {Unknown, Unknown}}, {{Unknown}, {5}, {5}},
	} {
		for _, pair := range [][]Shape{{c[0], c[1]}, {c[1], c[0]}} {
			if got, err := Broadcast(pair...); err != nil || !got.Equal(c[2]) {
				t.Errorf("%v give %v, %v; want %v", pair, got, err, c[2])
			}
		}
	}
	if _, err := Broadcast(Shape{2}, Shape{3}); err == nil {
		t.Error("2 and 3 broadcast")
	}
}

func TestFromBytesRefusesWhatDoesNotFit(t *testing.T) {
	for _, shape := range []Shape{{3}, {Unknown}, {-2, -1}, {1 << 32, 1 << 32, 2}, slices.Repeat(Shape{1}, MaxRank+1)} {
		if _, err := FromBytes(Float32, shape, make([]byte, 8)); err == nil {
			t.Errorf("8 bytes were accepted for %v", shape)
		}
	}
}

func positions(l Layout) (all []int) {
	for _, index := range l.Shape.Indices() {
		all = append(all, l.At(index))
	}
	return all
}

func TestLayoutsKeepTheirElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	source := OfInts(positions(RowMajor(Shape{4 * 4 * 4 * 4}))...)
	for range 2000 {
		l := RowMajor(Shape{4, 4, 4, 4})
		if random.IntN(2) == 0 {
			l = l.Permute(random.Perm(4))
		}
		for axis := range 4 {
			choice := [][3]int{{0, 4, 1}, {0, 4, 1}, {3, 4, -1}, {1, 2, 2}, {2, 1, 1}}[random.IntN(5)]
			l = l.Slice(axis, choice[0], choice[1], choice[2])
		}
		want := positions(l)
		if got := source.Select(l).Ints(); !slices.Equal(got, want) {
			t.Fatalf("%v selects %v, want %v", l, got, want)
		}
		if from, to := l.Span(); from != slices.Min(want) || to != slices.Max(want)+1 {
			t.Fatalf("%v spans %d to %d", l, from, to)
		}
		rows := min(len(want), 1<<random.IntN(5))
		reshaped, ok := l.Reshape(Shape{rows, 1, len(want) / rows})
		if ok && !slices.Equal(positions(reshaped), want) || !ok && l.IsRowMajor() {
			t.Fatalf("%v reshapes to %v, %v", l, reshaped, ok)
		}
	}
}

func TestLargeTransposition(t *testing.T) {
	l := RowMajor(Shape{2, 70, 40})
	if got := OfInts(positions(l)...).Select(l.Permute([]int{0, 2, 1})).Ints(); !slices.Equal(got, positions(l.Permute([]int{0, 2, 1}))) {
		t.Errorf("got %v", got)
	}
}
