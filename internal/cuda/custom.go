package cuda

import (
	"slices"
	"sync"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
)

// customCodes gives equal kernels one address, so that each is compiled once.
var customCodes sync.Map

// customTactics launches the kernel that a custom operator brings.
func customTactics(step *plan.Step, _ kernel.Target) []kernel.Tactic {
	op, _ := step.Op.(ops.Custom)
	source, ok := op.Definition().(interface {
		Kernel(attributes ops.Attributes, inputs, outputs []graph.Info) *ops.Kernel
	})
	if !ok {
		return nil
	}
	k := source.Kernel(op.Attributes, describeViews(step.In), describeViews(step.Out))
	if k == nil {
		return nil
	}
	// As code for Hopper it would be started early, which it does not expect.
	code := kernel.Code{Name: k.Name, PTX: k.PTX, Threads: k.Threads, Arch: ptx.Pascal}
	known, _ := customCodes.LoadOrStore(code, &code)
	launch := kernel.Launch{Code: known.(*kernel.Code), Grid: k.Blocks, SharedBytes: k.SharedBytes}
	for _, v := range step.Views() {
		launch.Args = append(launch.Args, kernel.MemoryOf(v))
	}
	for _, word := range k.Words {
		launch.Args = append(launch.Args, kernel.Word(word))
	}
	return []kernel.Tactic{{Name: "custom " + k.Name, Launches: func() []kernel.Launch { return []kernel.Launch{launch} }}}
}

func describeViews(views []plan.View) []graph.Info {
	infos := make([]graph.Info, len(views))
	for i, v := range views {
		infos[i] = graph.Info{DType: v.DType, Shape: slices.Clone(v.Shape)}
		if whole := v.Buffer.Const; whole != nil {
			infos[i].Const = whole.Select(v.Layout)
		}
	}
	return infos
}
