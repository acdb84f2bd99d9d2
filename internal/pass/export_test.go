package pass

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/onnx"
	"github.com/octane/octane/internal/ops"
)

// Every model that transformers_export.py writes has two attention layers.
func TestExportedTransformers(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(os.Getenv("OCTANE_TEST_MODELS"), "spellings", "*.onnx"))
	if len(paths) == 0 {
		t.Skip("OCTANE_TEST_MODELS names no folder that testdata/transformers_export.py has filled")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			model, err := onnx.Load(path)
			if err != nil {
				t.Fatal(err)
			}
			g, err := Simplify(model.Graph)
			if err != nil {
				t.Fatal(err)
			}
			count := map[string]int{}
			for _, node := range g.Nodes {
				count[graph.OpName(node.Op)]++
				if _, ok := node.Op.(ops.Attention); ok && !isFollowedByDense(g, node) {
					t.Errorf("views are left between attention and its projection:\n%v", g)
				}
			}
			if count["Attention"] != 2 || count["Normalize"] == 0 || count["Softmax"]+count["Reduce"] > 0 {
				t.Errorf("got %v", count)
			}
			requireAgreement(t, model.Graph, g, 1e-5)
		})
	}
}

func isFollowedByDense(g *graph.Graph, node *graph.Node) bool {
	_, ok := g.Uses()[node.Outputs[0]][0].Op.(ops.Dense)
	return ok
}
