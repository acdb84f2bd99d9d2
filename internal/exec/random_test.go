package exec

import (
	"flag"
	"fmt"
	"testing"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cpu"
	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/cuda"
	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/graph/graphtest"
	"github.com/octane/octane/internal/pass"
	"github.com/octane/octane/internal/tensor"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the first seed of the random graphs")
	graphs    = flag.Uint64("graphs", 0, "how many random graphs each family of kernels runs, in place of the default")
)

// checkRandomGraphs runs every other graph as it is, and the rest simplified. Each family of kernels gets other seeds.
func checkRandomGraphs(t *testing.T, device backend.Device, options backend.Options, family, count int) {
	n := uint64(count)
	if *graphs > 0 {
		n = *graphs
	}
	first := *firstSeed + uint64(family)*n
	for seed := first; seed < first+n; seed++ {
		c, err := graphtest.Random(seed)
		if err == nil && seed%2 == 1 {
			c.Graph, err = pass.Simplify(c.Graph)
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		e, err := New(c.Graph, device, options)
		if err != nil {
			t.Fatal(err)
		}
		var got []*tensor.Tensor
		for range 2 { // the second run finds used scratch memory, and on a GPU replays a graph
			if got, err = e.Run(t.Context(), c.Inputs); err == nil {
				err = c.Check(got)
			}
			if err != nil {
				t.Errorf("seed %d: %v\n%v", seed, err, c.Graph)
				break
			}
		}
		if err := e.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRandomGraphsOnTheCPU(t *testing.T) {
	for i, set := range simd.Available() {
		t.Run(set.Name, func(t *testing.T) {
			checkRandomGraphs(t, cpu.Device(), backend.Options{Kernels: set.Name, Threads: 1 + i%3}, i, 300)
		})
	}
}

func TestRandomGraphsOnTheGPU(t *testing.T) {
	for i, capability := range cudatest.Capabilities {
		t.Run(fmt.Sprint("sm_", capability), func(t *testing.T) {
			checkRandomGraphs(t, cuda.New(cudatest.Device(t, capability), 0, ""), backend.Options{Effort: backend.EffortNone}, i, 30)
		})
	}
}
